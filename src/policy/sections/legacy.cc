#include "policy/sections/legacy.h"

#include <utility>

#include "policy/flag_keys.h"
#include "policy/schema.h"
#include "policy/sections/fp32_precision.h"

namespace mixprec::detail {
namespace legacy_section {
namespace {

std::vector<std::string> LevelsOf(LegacyFlag flag) {
  return flag == LegacyFlag::kXlaMatMulPrecision ? JaxConfigValues() : NamesOf(kMatmulLevels);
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
  keys.insert(keys.end(), {kFpmathModeFlag, kJaxFlag});
  return keys;
}

absl::Status Unreadable(const Tree& tree, LegacyFlag flag) {
  MIXPREC_RETURN_IF_ERROR(legacy_section::CheckFlag(flag));
  const auto explain = [&](Node node) {
    const Resolution r = ResolveBuiltInNode(AsFlagsSee(tree), node);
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
  MIXPREC_ASSIGN_OR_RETURN(index, Find("math mode", mode, kFpmathModes));
  source.flag = kFpmathModeFlag;
  LegacyWrite write;
  for (const Node node : kOneDnnBackends) {
    write.nodes[node] = {kFpmathModes[index].value, source};
  }
  return write;
}

absl::StatusOr<LegacyWrite> WriteJaxPrecision(std::string_view value, Source source) {
  MIXPREC_ASSIGN_OR_RETURN(write, WriteFlag({}, LegacyFlag::kXlaMatMulPrecision, value, source));
  for (const PrecisionInfo& row : kPrecisions) {
    if (!IsAlgorithm(row.id) || !SameWord(Trim(value), row.jax_preset)) continue;
    source.flag = kJaxFlag;
    write.nodes = {{kXlaMatmul, {row.id, source}}};
  }
  return write;
}

std::string ReplacementOf(LegacyFlag flag) {
  const auto key = [](Node node) { return BuiltInNames().Name(node) + ".fp32_precision"; };
  const LegacyFlagInfo& info = Info(flag);
  return info.first == info.second ? key(info.first) : key(info.first) + " and " + key(info.second);
}

}  // namespace mixprec::detail
