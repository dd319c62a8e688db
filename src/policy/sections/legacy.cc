#include "policy/sections/legacy.h"

#include <utility>

#include "policy/flag_keys.h"
#include "policy/schema.h"
#include "policy/sections/fp32_precision.h"

namespace mixprec::detail {
namespace legacy_section {
namespace {

static_assert(std::size(kLegacyFlags) <= 8 && std::size(kPrecisions) <= 16, "see PackFlagValues");

// Two more keys, with the exact meanings of oneDNN's and JAX's variables.
constexpr const char* kFpmathModeFlag = "onednn.default_fpmath_mode";
constexpr const char* kJaxFlag = "jax.default_matmul_precision";
constexpr Node kOneDnnBackends[] = {{Backend::kMkldnn}, {Backend::kXpu}};
constexpr Node kXlaMatmul{Backend::kXla, Op::kMatmul};

constexpr std::string_view kPresetsWithoutValue =
    "ANY_F8_ANY_F8_F32 ANY_F8_ANY_F8_F32_FAST_ACCUM ANY_F8_ANY_F8_ANY ANY_F8_ANY_F8_ANY_FAST_ACCUM "
    "F16_F16_F16 F16_F16_F32 BF16_BF16_BF16 F8E4M3FN_F8E4M3FN_F32_X3 F8E4M3FN_F8E4M3FN_F32_X4 "
    "F64_F64_F64";

struct FpmathMode {
  const char* name;
  Precision value;
};
constexpr FpmathMode kFpmathModes[] = {
    {"strict", Precision::kIeee}, {"tf32", Precision::kTf32}, {"f16", Precision::kTf32},
    {"bf16", Precision::kBf16},   {"any", Precision::kBf16},
};

std::vector<std::string> LevelsOf(LegacyFlag flag) {
  return flag == LegacyFlag::kXlaMatMulPrecision ? JaxConfigValues() : NamesOf(kMatmulLevels);
}

bool MkldnnFollows(const Tree& tree) {
  const Sourced<Precision>* mkldnn = FindOrNull(tree, kMkldnnMatmul);
  return mkldnn != nullptr && FollowsCublasFlag(mkldnn->value, !mkldnn->source.flag.empty());
}

bool HasJaxPreset(const Tree& tree) {
  return ValueOr(tree, kXlaMatmul, Precision::kNone).source.flag == kJaxFlag;
}

// The tree as the flags see it.
Tree Visible(Tree tree) {
  SiftMap(tree, [](const Source& source) { return source.flag != kFpmathModeFlag; });
  if (HasJaxPreset(tree)) tree.try_emplace({Backend::kXla, Op::kConv}, tree.at(kXlaMatmul));
  return tree;
}

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  for (const auto& [found, at] : FindFlags(parts, LegacyKeys())) {
    const Tree& tree = reading.layer.fp32;
    const bool own = reading.beneath == nullptr || tree.count(kMkldnnMatmul) != 0;
    const auto write = at.Parse([&, index = found](std::string_view value) {
      if (index == std::size(kLegacyFlags)) return WriteFpmathMode(value, reading.source);
      if (index > std::size(kLegacyFlags)) return WriteJaxPrecision(value, reading.source);
      return WriteFlag(own ? tree : reading.beneath->fp32, kLegacyFlags[index].id, value,
                       reading.source);
    });
    if (!write.has_value()) continue;
    if (!write->warning.empty()) at.Note(Diagnostic::Kind::kWarning, write->warning);
    for (const auto& [node, setting] : write->nodes) PutNode(node, setting, at, reading);
  }
}

void Write(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  for (const auto& [flag, value] : SplitOffFlags(layer.fp32).flags) out[flag] = value;
}

Json DescribeFormat(Schema& schema) {
  Json flags;
  for (const LegacyFlagInfo& flag : kLegacyFlags) {
    flags[flag.name] = flag.is_boolean ? schema.Boolean() : Schema::OneOf(LevelsOf(flag.id));
  }
  flags[kFpmathModeFlag] = Schema::OneOf(NamesOf(kFpmathModes));
  flags[kJaxFlag] = Schema::OneOf(JaxConfigValues());
  return Schema::Described("Older flags. They apply before fp32_precision.", Schema::Object(flags));
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  const Tree& tree = listing.layer.fp32;
  const std::uint64_t packed = PackFlagValues(tree);
  for (const LegacyFlagInfo& flag : kLegacyFlags) {
    const auto value = ValueToRead(flag.id, ValuesOf(packed, flag.id));
    Answer answer{
        Answer::Kind::kView, {kLegacySection.key, flag.name}, std::string(value.value_or(""))};
    if (!value.has_value()) answer.details = {{"error", MessageOf(Unreadable(tree, flag.id))}};
    answers.push_back(std::move(answer));
  }
}

// The tree's section does the rest.
std::uint64_t HashNothing(const Listing& /*listing*/) { return 0; }

absl::Status CheckFlag(LegacyFlag flag) {
  if (Info(flag).id == flag) return absl::OkStatus();
  return Invalid("no legacy flag has the number {}", Index(flag));
}

}  // namespace
}  // namespace legacy_section

const Section kLegacySection = {"legacy",
                                false,
                                legacy_section::Read,
                                legacy_section::Write,
                                legacy_section::DescribeFormat,
                                legacy_section::List,
                                legacy_section::HashNothing};

std::vector<std::string> LegacyKeys() {
  std::vector<std::string> keys = NamesOf(kLegacyFlags);
  keys.insert(keys.end(), {legacy_section::kFpmathModeFlag, legacy_section::kJaxFlag});
  return keys;
}

std::uint64_t PackFlagValues(const Tree& tree) {
  const Tree visible = legacy_section::Visible(tree);
  const auto number = [&](Node node) { return Index(ResolveBuiltInNode(visible, node).value); };
  std::uint64_t all = 0;
  for (const LegacyFlagInfo& flag : kLegacyFlags) {
    all |= std::uint64_t{number(flag.first) | number(flag.second) << 4U} << (8 * Index(flag.id));
  }
  return all;
}

absl::Status Unreadable(const Tree& tree, LegacyFlag flag) {
  MIXPREC_RETURN_IF_ERROR(legacy_section::CheckFlag(flag));
  const auto explain = [&](Node node) {
    const Resolution r = ResolveBuiltInNode(legacy_section::Visible(tree), node);
    return Format("{} is {} ({}{})", BuiltInNames().Name(node), Name(r.value),
                  r.from == node ? "" : Format("from {}, ", BuiltInNames().Name(r.from)),
                  Describe(r.source));
  };
  return absl::FailedPreconditionError(
      Format("no value of {} describes this policy: {} but {}; read {} instead", Name(flag),
             explain(Info(flag).first), explain(Info(flag).second), ReplacementOf(flag)));
}

absl::StatusOr<LegacyWrite> WriteFlag(const Tree& tree, LegacyFlag flag, std::string_view value,
                                      Source source) {
  MIXPREC_RETURN_IF_ERROR(legacy_section::CheckFlag(flag));
  LegacyWrite write;
  if (const std::optional<FlagValues> values = ValuesToWrite(flag, Trim(value))) {
    source.flag = Name(flag);
    write.nodes[Info(flag).first] = {values->first, source};
    write.nodes[Info(flag).second] = {values->second, source};
    CoupleMatmulFlags(tree, write.nodes);
    return write;
  }
  if (Info(flag).is_boolean) return ParseBool(value).status();
  const std::vector<std::string> levels = legacy_section::LevelsOf(flag);
  for (const std::string& level : levels) {
    if (!SameWord(level, Trim(value))) continue;
    write.warning =
        Format("the preset {} has no float32 precision value, and is ignored", Quote(value));
    return write;
  }
  return Unknown("level", value, levels);
}

absl::StatusOr<LegacyWrite> WriteFpmathMode(std::string_view mode, Source source) {
  using legacy_section::kFpmathModes;
  MIXPREC_ASSIGN_OR_RETURN(index, Find("math mode", mode, kFpmathModes));
  source.flag = legacy_section::kFpmathModeFlag;
  LegacyWrite write;
  for (const Node node : legacy_section::kOneDnnBackends) {
    write.nodes[node] = {kFpmathModes[index].value, source};
  }
  return write;
}

absl::StatusOr<LegacyWrite> WriteJaxPrecision(std::string_view value, Source source) {
  MIXPREC_ASSIGN_OR_RETURN(write, WriteFlag({}, LegacyFlag::kXlaMatMulPrecision, value, source));
  for (const PrecisionInfo& row : kPrecisions) {
    if (!IsAlgorithm(row.id) || !SameWord(Trim(value), row.jax_preset)) continue;
    source.flag = legacy_section::kJaxFlag;
    write.nodes = {{legacy_section::kXlaMatmul, {row.id, source}}};
  }
  return write;
}

void CoupleMatmulFlags(const Tree& under, Tree& over) {
  const Sourced<Precision>* cuda = FindOrNull(over, kCudaMatmul);
  if (cuda == nullptr || cuda->source.flag != Name(LegacyFlag::kCublasAllowTf32)) return;
  const bool sets_mkldnn =
      ResolveBuiltInNode(over, kMkldnnMatmul).source.kind != Source::Kind::kDefault;
  if (!sets_mkldnn && legacy_section::MkldnnFollows(under)) over[kMkldnnMatmul] = *cuda;
}

FlagsAndRest SplitOffFlags(const Tree& tree) {
  FlagsAndRest split{{}, tree};
  if (legacy_section::MkldnnFollows(tree)) {
    constexpr LegacyFlag kLevel = LegacyFlag::kFloat32MatmulPrecision;
    split.flags[Name(kLevel)] =
        ValueToRead(kLevel, {Precision::kTf32, tree.at(kMkldnnMatmul).value}).value_or("");
    split.rest.erase(kMkldnnMatmul);
    // The level also sets cuda.matmul to tf32. Any other value, or `none`, must then undo that.
    if (split.rest[kCudaMatmul].value == Precision::kTf32) split.rest.erase(kCudaMatmul);
  }
  for (const Node node : legacy_section::kOneDnnBackends) {
    const Sourced<Precision> own = ValueOr(tree, node, Precision::kNone);
    if (own.source.flag != legacy_section::kFpmathModeFlag) continue;
    split.flags[own.source.flag] = own.value == Precision::kIeee ? "strict" : Name(own.value);
    split.rest.erase(node);
    // The mode sets both backends, so one that has no value must undo that.
    for (const Node other : legacy_section::kOneDnnBackends) {
      if (tree.count(other) == 0) split.rest.try_emplace(other);
    }
  }
  if (legacy_section::HasJaxPreset(tree)) {
    split.flags[legacy_section::kJaxFlag] =
        Info(tree.at(legacy_section::kXlaMatmul).value).jax_preset;
    split.rest.erase(legacy_section::kXlaMatmul);
  }
  return split;
}

std::vector<std::string> JaxConfigValues() {
  std::vector<std::string> values = NamesOf(kXlaLevels);
  for (const XlaLevel& level : kXlaLevels) values.emplace_back(level.config_alias);
  for (const PrecisionInfo& row : kPrecisions) {
    if (IsAlgorithm(row.id)) values.emplace_back(row.jax_preset);
  }
  for (const std::string& preset : Words(legacy_section::kPresetsWithoutValue))
    values.push_back(preset);
  return values;
}

std::string ReplacementOf(LegacyFlag flag) {
  const auto key = [](Node node) { return BuiltInNames().Name(node) + ".fp32_precision"; };
  const LegacyFlagInfo& info = Info(flag);
  return info.first == info.second ? key(info.first) : key(info.first) + " and " + key(info.second);
}

}  // namespace mixprec::detail
