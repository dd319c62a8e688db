// The `accumulation` section.
#include "mixprec/names.h"
#include "policy/flag_keys.h"
#include "policy/schema.h"

namespace mixprec::detail {
namespace accumulation_section {
namespace {

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  std::vector<Cursor> objects;
  for (const Cursor& part : parts) {
    if (part.IsObject() || part.IsNull()) {
      objects.push_back(part);
    } else if (!part.IsArray() &&
               ParseDType(part.Text().value_or("")).value_or(DType::kNone) == DType::kFloat32) {
      for (const Accumulation flag : kNarrowSums)
        reading.Put(reading.layer.allows, flag, {false, reading.source}, Name(flag), part,
                    BoolName);
    } else {
      part.Fail(Invalid(R"(found {}; expected "float32", or an object with switches)",
                        Escape(part.Compact().substr(0, kMaxNameBytes))));
    }
  }
  for (const auto& [index, at] : FindFlags(objects, NamesOf(kAccumulations))) {
    const AccumulationInfo& flag = kAccumulations[index];
    if (const auto allowed = at.Parse(ParseBool)) {
      reading.Put(reading.layer.allows, flag.id, {*allowed, reading.source}, flag.name, at,
                  BoolName);
    }
  }
}

void Write(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  for (const auto& [flag, setting] : layer.allows) out[Name(flag)] = setting.value;
  const auto is_off = [&](Accumulation flag) { return !ValueOr(layer.allows, flag, true).value; };
  if (layer.allows.size() == std::size(kNarrowSums) &&
      std::all_of(std::begin(kNarrowSums), std::end(kNarrowSums), is_off))
    out = Name(DType::kFloat32);
}

Json DescribeFormat(Schema& schema) {
  Json flags;
  for (const AccumulationInfo& flag : kAccumulations) flags[flag.name] = schema.Boolean();
  return Schema::Described(
      "Whether sums of 16-bit products may lose precision.",
      Schema::AnyOf(Schema::OneOf({Name(DType::kFloat32)}), Schema::Object(flags)));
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
