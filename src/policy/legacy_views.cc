#include "policy/legacy_views.h"

#include <utility>

#include "status_macros.h"
#include "text.h"

namespace mixprec::detail {
namespace {

struct MatmulLevel {
  const char* name;
  Precision cuda;
  Precision mkldnn;
};
constexpr MatmulLevel kMatmulLevels[] = {
    {"highest", Precision::kIeee, Precision::kIeee},
    {"high", Precision::kTf32, Precision::kTf32},
    {"medium", Precision::kTf32, Precision::kBf16},
};

struct XlaLevel {
  const char* name;
  const char* config_alias;
  const char* call_alias;  // JAX takes these as arguments but not in its config.
  Precision value;
  PrecisionSet also_read_for;
};
constexpr XlaLevel kXlaLevels[] = {
    {"default", "bfloat16", "fastest", Precision::kXlaDefault, {Precision::kBf16}},
    {"high",
     "tensorfloat32",
     "bfloat16_3x",
     Precision::kXlaHigh,
     {Precision::kTf32, Precision::kBf16x3}},
    {"highest", "float32", "highest", Precision::kIeee, {}},
};

constexpr std::string_view kPresetsWithoutValue =
    "ANY_F8_ANY_F8_F32 ANY_F8_ANY_F8_F32_FAST_ACCUM ANY_F8_ANY_F8_ANY ANY_F8_ANY_F8_ANY_FAST_ACCUM "
    "F16_F16_F16 F16_F16_F32 BF16_BF16_BF16 F64_F64_F64";

struct FpmathMode {
  const char* name;
  Precision value;
};
constexpr FpmathMode kFpmathModes[] = {
    {"strict", Precision::kIeee}, {"tf32", Precision::kTf32}, {"f16", Precision::kTf32},
    {"bf16", Precision::kBf16},   {"any", Precision::kBf16},
};

const char* XlaLevelOf(Precision value) {
  for (const XlaLevel& level : kXlaLevels) {
    if (value == level.value || level.also_read_for.Contains(value)) return level.name;
  }
  return "highest";
}

// kNone for a preset that the tree cannot express.
absl::StatusOr<Precision> ParseXlaLevel(std::string_view text) {
  const std::string name = Fold(text);
  for (const XlaLevel& level : kXlaLevels) {
    if (name == level.name || name == level.config_alias || name == level.call_alias) {
      return level.value;
    }
  }
  for (const PrecisionInfo& row : kPrecisions) {
    if (IsAlgorithm(row.id) && name == Fold(row.jax_preset)) return row.id;
  }
  for (const std::string_view preset : Words(kPresetsWithoutValue)) {
    if (name == Fold(preset)) return Precision::kNone;
  }
  return Unknown("level", text, JaxConfigValues());
}

absl::StatusOr<std::pair<Precision, Precision>> ValuesToWrite(LegacyFlag flag,
                                                              std::string_view text) {
  if (flag == LegacyFlag::kFloat32MatmulPrecision) {
    MIXPREC_ASSIGN_OR_RETURN(index, Find("level", text, kMatmulLevels));
    return std::pair(kMatmulLevels[index].cuda, kMatmulLevels[index].mkldnn);
  }
  if (flag == LegacyFlag::kXlaMatMulPrecision) {
    MIXPREC_ASSIGN_OR_RETURN(level, ParseXlaLevel(text));
    return std::pair(level, level);
  }
  MIXPREC_ASSIGN_OR_RETURN(allow, ParseBool(text));
  const Precision value = allow ? Precision::kTf32 : Precision::kIeee;
  return std::pair(value, value);
}

// Null if no value of the flag describes the pair.
const char* ValueToRead(LegacyFlag flag, Precision first, Precision second) {
  if (flag == LegacyFlag::kFloat32MatmulPrecision) {
    if (first == Precision::kTf32) return second == Precision::kBf16 ? "medium" : "high";
    return NoneAsIeee(second) == Precision::kIeee ? "highest" : nullptr;
  }
  const auto read = [flag](Precision value) {
    return Info(flag).is_boolean ? BoolName(value == Precision::kTf32) : XlaLevelOf(value);
  };
  return std::string_view(read(first)) == read(second) ? read(first) : nullptr;
}

absl::Status CheckFlag(LegacyFlag flag) {
  if (Info(flag).id == flag) return absl::OkStatus();
  return Invalid("no legacy flag has the number {}", Index(flag));
}

}  // namespace

absl::StatusOr<std::string> ReadFlag(const Tree& tree, LegacyFlag flag) {
  MIXPREC_RETURN_IF_ERROR(CheckFlag(flag));
  Tree visible;
  for (const auto& entry : tree) {
    if (entry.second.source.flag != kFpmathModeFlag) visible.insert(entry);
  }
  const Vocabulary& vocabulary = Vocabulary::BuiltIn();
  const LegacyFlagInfo& info = Info(flag);
  const Resolution first = Resolve(vocabulary, visible, info.first);
  const Resolution second = Resolve(vocabulary, visible, info.second);
  if (const char* value = ValueToRead(flag, first.value, second.value)) return value;
  const auto explain = [&](Node node, const Resolution& r) {
    return fmt::format("{} is {} ({}{})", vocabulary.Name(node), Name(r.value),
                       r.from == node ? "" : fmt::format("from {}, ", vocabulary.Name(r.from)),
                       Describe(r.source));
  };
  return absl::FailedPreconditionError(
      fmt::format("no value of {} describes this policy: {} but {}; read {} instead", info.name,
                  explain(info.first, first), explain(info.second, second), ReplacementOf(flag)));
}

absl::StatusOr<LegacyWrite> WriteFlag(const Tree& tree, LegacyFlag flag, std::string_view value,
                                      Source source) {
  MIXPREC_RETURN_IF_ERROR(CheckFlag(flag));
  MIXPREC_ASSIGN_OR_RETURN(values, ValuesToWrite(flag, value));
  LegacyWrite write;
  if (values.first == Precision::kNone) {
    write.warning =
        fmt::format("the preset {} has no float32 precision value, and is ignored", Quote(value));
    return write;
  }
  source.flag = Name(flag);
  write.nodes[Info(flag).first] = {values.first, source};
  write.nodes[Info(flag).second] = {values.second, source};
  CoupleMatmulFlags(tree, write.nodes);
  return write;
}

absl::StatusOr<LegacyWrite> WriteFpmathMode(std::string_view mode, Source source) {
  MIXPREC_ASSIGN_OR_RETURN(index, Find("math mode", mode, kFpmathModes));
  source.flag = kFpmathModeFlag;
  return LegacyWrite{{{Node{Backend::kMkldnn}, {kFpmathModes[index].value, source}}}, ""};
}

void CoupleMatmulFlags(const Tree& under, Tree& over) {
  const Sourced<Precision>* cuda = FindOrNull(over, kCudaMatmul);
  if (cuda == nullptr || cuda->source.flag != Name(LegacyFlag::kCublasAllowTf32)) return;
  const bool sets_mkldnn =
      Resolve(Vocabulary::BuiltIn(), over, kMkldnnMatmul).source.kind != Source::Kind::kDefault;
  if (!sets_mkldnn && CouplingLevel(under) != nullptr) over[kMkldnnMatmul] = *cuda;
}

const char* CouplingLevel(const Tree& tree) {
  const Sourced<Precision>* mkldnn = FindOrNull(tree, kMkldnnMatmul);
  if (mkldnn == nullptr || mkldnn->source.flag.empty() || mkldnn->value == Precision::kIeee) {
    return nullptr;
  }
  return ValueToRead(LegacyFlag::kFloat32MatmulPrecision, Precision::kTf32, mkldnn->value);
}

std::vector<std::string> JaxConfigValues() {
  std::vector<std::string> values = NamesOf(kXlaLevels);
  for (const XlaLevel& level : kXlaLevels) values.emplace_back(level.config_alias);
  for (const PrecisionInfo& row : kPrecisions) {
    if (IsAlgorithm(row.id)) values.emplace_back(row.jax_preset);
  }
  for (const std::string_view preset : Words(kPresetsWithoutValue)) values.emplace_back(preset);
  return values;
}

std::string ReplacementOf(LegacyFlag flag) {
  const auto key = [](Node node) { return Vocabulary::BuiltIn().Name(node) + ".fp32_precision"; };
  const LegacyFlagInfo& info = Info(flag);
  return info.first == info.second ? key(info.first) : key(info.first) + " and " + key(info.second);
}

}  // namespace mixprec::detail
