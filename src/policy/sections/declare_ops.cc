#include "policy/sections/declare_ops.h"

#include <map>

#include "mixprec/names.h"
#include "policy/schema.h"
#include "vocabulary/declaring.h"
#include "vocabulary/op_names.h"

namespace mixprec::detail {
namespace declared_ops {
namespace {

enum class Key : std::uint8_t { kClass, kLike, kRange, kKeptInputs, kResult, kMaskInputs };
constexpr const char* kKeys[] = {"class", "like", "range", "kept_inputs", "result", "mask_inputs"};
const char* Spell(Key key) { return kKeys[Index(key)]; }

// A lone value stands for a list of one.
std::vector<Cursor> ListAt(const std::optional<Cursor>& at) {
  if (!at.has_value()) return {};
  return at->IsArray() ? at->Items() : std::vector{*at};
}

absl::StatusOr<std::uint32_t> ParseInputBit(std::string_view text) {
  std::uint64_t position = 0;
  if (ToNumber(StripSuffix(Trim(text), ".0"), position) && position < OpFacts::kMaxKeptInputs)
    return std::uint32_t{1} << position;
  return Invalid("found {}; expected an input's position, from 0 to {}", Quote(text),
                 OpFacts::kMaxKeptInputs - 1);
}

std::uint32_t InputBitsAt(const std::optional<Cursor>& at) {
  std::uint32_t bits = 0;
  for (const Cursor& item : ListAt(at)) bits |= item.Parse(ParseInputBit).value_or(0);
  return bits;
}

void ReadOp(const Cursor& at, const Source& source, KnownOps& known) {
  const std::size_t errors = at.errors();
  const Fields<Key, std::size(kKeys)> fields(at, kKeys);
  if (!fields[Key::kClass].has_value() && at.errors() == errors)
    at.Fail(Invalid("an op needs \"class\", one of: {}", fmt::join(kOpClasses, ", ")));
  const auto op_class = fields.Parse(Key::kClass, [](std::string_view text) {
    return ParseEnum<OpClass>("class", text, kOpClasses);
  });
  const auto range = fields.Parse(Key::kRange, [](std::string_view text) {
    return ParseEnum<RangeEffect>("range", text, kRangeEffects);
  });
  const auto result = fields.Parse(Key::kResult, ParseDType);
  if (result.has_value()) fields[Key::kResult]->Fail(CheckResultDType(*result));
  const std::uint32_t kept = InputBitsAt(fields[Key::kKeptInputs]);
  const std::uint32_t masks = InputBitsAt(fields[Key::kMaskInputs]);
  std::vector<std::string> like;
  for (const Cursor& item : ListAt(fields[Key::kLike])) {
    const std::optional<std::string> other = item.Parse(LikeKey);
    if (!other.has_value()) continue;
    like.push_back(*other);
    // The other declarations may be yet to come, so only the built-in names are looked at.
    const std::string doubt =
        item.Hears(Diagnostic::Kind::kWarning) ? DoubtAboutOp({}, *other) : "";
    if (!doubt.empty()) item.Note(Diagnostic::Kind::kWarning, doubt);
  }
  if (at.errors() != errors || !op_class.has_value()) return;
  at.Fail(DeclareOp(known, at.key(),
                    {*op_class, Join(like, ","), range.value_or(RangeEffect::kPlain), kept,
                     result.value_or(DType::kNone), masks},
                    source));
}

Json FactsJson(const OpFacts& facts) {
  Json out = {{Spell(Key::kClass), kOpClasses[Index(facts.op_class)]}};
  if (!facts.like.empty()) out[Spell(Key::kLike)] = Words(facts.like, ',');
  if (facts.range != RangeEffect::kPlain)
    out[Spell(Key::kRange)] = kRangeEffects[Index(facts.range)];
  for (std::size_t i = 0; i < OpFacts::kMaxKeptInputs; ++i) {
    if (facts.Keeps(i)) out[Spell(Key::kKeptInputs)].push_back(i);
    if (facts.TakesMask(i)) out[Spell(Key::kMaskInputs)].push_back(i);
  }
  if (facts.result != DType::kNone) out[Spell(Key::kResult)] = Name(facts.result);
  return out;
}

}  // namespace
}  // namespace declared_ops

void ReadDeclaredOps(const Cursor& object, const Source& source, KeyClaims& claims,
                     KnownOps& known) {
  for (const Cursor& at : object.WholeMembers()) {
    if (at.GaveUp()) return;
    const std::optional<std::string> key = at.Take(DeclaredOpKey(at.key()));
    if (key.has_value() && claims.Claim("ops." + *key, at)) declared_ops::ReadOp(at, source, known);
  }
}

Json DeclaredOpsJson(const KnownOps& known) {
  std::map<std::string, Json> sorted;
  for (const auto& [name, op] : known.declared())
    sorted[name] = declared_ops::FactsJson(op.value.facts());
  // From a range, since inserting by key searches the whole object each time.
  return sorted.empty() ? Json() : Json(Json::object_t(sorted.begin(), sorted.end()));
}

Json DescribeDeclaredOps() {
  using declared_ops::Key;
  using declared_ops::Spell;
  const auto one_or_list = [](const Json& item) {
    return Schema::AnyOf(item, Schema::Array(item));
  };
  const Json position = {
      {"type", "integer"}, {"minimum", 0}, {"maximum", OpFacts::kMaxKeptInputs - 1}};
  const Json op =
      Schema::Object({{Spell(Key::kClass), Schema::OneOf(NamesOf(kOpClasses))},
                      {Spell(Key::kLike), one_or_list(Schema::OfType("string"))},
                      {Spell(Key::kRange), Schema::OneOf(NamesOf(kRangeEffects))},
                      {Spell(Key::kKeptInputs), one_or_list(position)},
                      {Spell(Key::kMaskInputs), one_or_list(position)},
                      {Spell(Key::kResult), Schema::OneOf(RegionDTypeNames(DeviceType::kOther))}});
  return Schema::Object({}, Schema::With(op, "required", Json::array({Spell(Key::kClass)})));
}

}  // namespace mixprec::detail
