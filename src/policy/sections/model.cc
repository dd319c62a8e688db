// The top-level `dtype`, and `storage`.
#include "mixprec/names.h"
#include "policy/schema.h"

namespace mixprec::detail {
namespace model_section {
namespace {

const char* Spell(DType dtype) { return Name(dtype); }

template <typename Parser>
std::optional<DType> ReadOne(const std::vector<Cursor>& parts, Parser parser) {
  KeyClaims claims;
  std::optional<DType> dtype;
  for (const Cursor& at : parts) {
    if (claims.Claim("", at)) dtype = at.Parse(parser);
  }
  return dtype;
}

// It comes before the document's other sections, so that they can change what it implies.
void ReadDType(const std::vector<Cursor>& parts, Reading& reading) {
  const std::optional<DType> dtype = ReadOne(parts, ParseModelDType);
  if (!dtype.has_value()) return;
  std::optional<Sourced<DType>> before;
  if (ModelDType(reading.layer).value != DType::kNone) before = ModelDType(reading.layer);
  reading.Put(before, *dtype, kDTypeSection.key, parts[0], Spell);
  SetModelDType(reading.layer, *dtype, reading.source);
}

void ReadStorage(const std::vector<Cursor>& parts, Reading& reading) {
  const std::optional<DType> dtype = ReadOne(parts, [](std::string_view text) {
    return Fold(text) == Name(DType::kNone) ? DType::kNone : ParseModelDType(text);
  });
  if (dtype.has_value())
    reading.Put(reading.layer.storage, *dtype, kStorageSection.key, parts[0], Spell);
}

void WriteDType(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  if (ModelDType(layer).value != DType::kNone) out = Name(ModelDType(layer).value);
}

void WriteStorage(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  if (layer.storage.has_value()) out = Name(layer.storage->value);
}

Json DescribeDType(Schema& /*schema*/) {
  return Schema::Described(
      "The model runs in this dtype on every device. A device's own autocast settings win.",
      Schema::OneOf(RegionDTypeNames(DeviceType::kOther)));
}

Json DescribeStorage(Schema& /*schema*/) {
  std::vector<std::string> values = RegionDTypeNames(DeviceType::kOther);
  values.emplace_back(Name(DType::kNone));
  return Schema::Described("The dtype of parameters and buffers. With none, they stay as they are.",
                           Schema::OneOf(values));
}

template <const Section& kSection, Sourced<DType> (*kRead)(const Layer&)>
void List(const Listing& listing, std::vector<Answer>& answers) {
  const auto [dtype, source] = kRead(listing.layer);
  answers.push_back({Answer::Kind::kDetail, {kSection.key}, Name(dtype), source});
}

template <const Section& kSection, Sourced<DType> (*kRead)(const Layer&)>
std::uint64_t Hash(const Listing& listing) {
  const DType dtype = kRead(listing.layer).value;
  return dtype != DType::kNone ? HashLine(kSection.key, Name(dtype)) : 0;
}

}  // namespace
}  // namespace model_section

// A module rule's `dtype` has a meaning of its own, and modules.cc reads it.
const Section kDTypeSection = {"dtype",
                               false,
                               model_section::ReadDType,
                               model_section::WriteDType,
                               model_section::DescribeDType,
                               model_section::List<kDTypeSection, ModelDType>,
                               model_section::Hash<kDTypeSection, ModelDType>};

const Section kStorageSection = {"storage",
                                 true,
                                 model_section::ReadStorage,
                                 model_section::WriteStorage,
                                 model_section::DescribeStorage,
                                 model_section::List<kStorageSection, ResolveStorage>,
                                 model_section::Hash<kStorageSection, ResolveStorage>};

}  // namespace mixprec::detail
