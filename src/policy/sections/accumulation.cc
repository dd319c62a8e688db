// The `accumulation` section.
#include "policy/flag_keys.h"
#include "policy/schema.h"

namespace mixprec::detail {
namespace accumulation_section {
namespace {

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  for (const auto& [index, at] : FindFlags(parts, NamesOf(kAccumulations))) {
    const AccumulationInfo& flag = kAccumulations[index];
    if (const auto allowed = at.Parse(ParseBool)) {
      reading.Put(reading.layer.allows, flag.id, {*allowed, reading.source}, flag.name, at,
                  BoolName);
    }
  }
}

void Write(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  for (const auto& [flag, setting] : layer.allows) out[Name(flag)] = setting.value;
}

Json DescribeFormat(Schema& schema) {
  Json flags;
  for (const AccumulationInfo& flag : kAccumulations) flags[flag.name] = schema.Boolean();
  return Schema::Described("Whether sums of 16-bit products may lose precision.",
                           Schema::Object(flags));
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  for (const AccumulationInfo& flag : kAccumulations) {
    const auto [allowed, source] = ResolveAllows(listing.layer, flag.id);
    answers.push_back(
        {Answer::Kind::kMain, {kAccumulationSection.key, flag.name}, BoolName(allowed), source});
  }
}

std::uint64_t Hash(const Listing& listing) {
  std::uint64_t hash = 0;
  for (const AccumulationInfo& flag : kAccumulations) {
    const bool allowed = ResolveAllows(listing.layer, flag.id).value;
    if (allowed != flag.allowed_by_default) hash += HashLine(flag.name, BoolName(allowed));
  }
  return hash;
}

}  // namespace
}  // namespace accumulation_section

const Section kAccumulationSection = {"accumulation",
                                      true,
                                      accumulation_section::Read,
                                      accumulation_section::Write,
                                      accumulation_section::DescribeFormat,
                                      accumulation_section::List,
                                      accumulation_section::Hash};

}  // namespace mixprec::detail
