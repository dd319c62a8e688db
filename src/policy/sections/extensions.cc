// Keys that start with `x-`. They mean nothing to mixprec, and each keeps its value whole.
#include "policy/schema.h"

namespace mixprec::detail {
namespace extensions_section {
namespace {

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  for (const Cursor& at : parts) {
    const std::string key = "x" + std::string(Trim(at.key()).substr(1));
    if (Escape(key) != key) {
      at.Fail(Invalid("the key has a character that cannot be printed"));
    } else if (reading.claims.Claim(key, at)) {
      reading.Put(reading.layer.extensions, key, {at.Compact(), reading.source}, key, at,
                  [](const std::string& json) { return json; });
    }
  }
}

void Write(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  for (const auto& [key, setting] : layer.extensions) out[key] = Json::parse(setting.value);
}

Json DescribeFormat(Schema& /*schema*/) {
  return {{"description", "Any value, for a runtime or a tool to read."}};
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  for (const auto& [key, setting] : listing.layer.extensions)
    answers.push_back({Answer::Kind::kDetail, {key}, setting.value, setting.source});
}

std::uint64_t Hash(const Listing& listing) {
  std::uint64_t hash = 0;
  for (const auto& [key, setting] : listing.layer.extensions) hash += HashLine(key, setting.value);
  return hash;
}

}  // namespace
}  // namespace extensions_section

const Section kExtensionsSection = {"x-",
                                    true,
                                    extensions_section::Read,
                                    extensions_section::Write,
                                    extensions_section::DescribeFormat,
                                    extensions_section::List,
                                    extensions_section::Hash};

}  // namespace mixprec::detail
