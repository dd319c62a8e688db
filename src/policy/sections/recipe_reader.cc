#include "policy/sections/recipe_reader.h"

#include "absl/strings/numbers.h"
#include "mixprec/names.h"
#include "mixprec/rules/recipe_problems.h"

namespace mixprec::detail {
namespace recipe_reader {
namespace {

// One key's value. With dotted keys it can come in several parts, each a word or an object.
struct Value {
  Value(const std::vector<Cursor>& parts, const std::vector<std::string>& keys) {
    KeyClaims claims;
    for (const Cursor& part : parts) {
      if (!part.IsObject()) {
        if (claims.Claim("", part)) word = part;
        continue;
      }
      for (const Cursor& at : part.Members()) {
        const auto index = at.Take(Find("key", at.key(), keys));
        if (index.has_value() && !at.IsNull()) members[keys[*index]].push_back(at);
      }
    }
  }

  // The member that has one value, or null.
  const Cursor* Single(const char* key) {
    KeyClaims claims;
    for (const Cursor& at : members[key]) claims.Claim(key, at);
    return members[key].empty() ? nullptr : members[key].data();
  }

  template <typename Parser, typename Field>
  void Read(const char* key, Parser parser, Field& field) {
    if (const Cursor* at = Single(key)) field = at->Parse(parser).value_or(field);
  }

  std::optional<Cursor> word;
  Parts members;
};

absl::StatusOr<ScaleRounding> ParseRounding(std::string_view text) {
  return ParseEnum<ScaleRounding>("rounding", text, kScaleRoundings);
}

void ReadBlock(const Cursor& at, ScaledFormat& format) {
  std::vector<std::string> sizes;
  if (at.IsArray()) {
    for (const Cursor& item : at.Items()) sizes.push_back(item.Text().value_or(""));
  } else if (const std::optional<std::string> text = at.Text()) {
    sizes = Words(StripSuffix(StripPrefix(Trim(*text), "["), "]"), ',');  // As --set gives it.
  }
  const auto read = [&](std::size_t i, int& size) {
    return absl::SimpleAtoi(ToAbsl(StripSuffix(Trim(sizes[i]), ".0")), &size);
  };
  if (sizes.size() != 2 || !read(0, format.block_rows) || !read(1, format.block))
    at.Fail(Invalid(
        "expected the rows and the columns under one scale, as in [1, 32]; 0 stands for all"));
}

void ReadScale(const std::vector<Cursor>& parts, ScaledFormat& format) {
  Value value(parts, {kScaleDTypeKey, kRoundingKey});
  if (value.word)
    value
        .members[ParseRounding(value.word->Text().value_or("")).ok() ? kRoundingKey
                                                                     : kScaleDTypeKey]
        .push_back(*value.word);
  value.Read(kScaleDTypeKey, ParseDType, format.scale);
  const ScaleTypeInfo* type = ScaleTypeOf(format.scale);
  if (type != nullptr && !type->roundings.Contains(format.rounding)) format.rounding = type->usual;
  value.Read(kRoundingKey, ParseRounding, format.rounding);
}

// Makes the same changes to each of `formats`.
void ReadOperand(const std::vector<Cursor>& parts, const std::vector<ScaledFormat*>& formats) {
  if (parts.empty()) return;
  const std::size_t errors = parts[0].errors();
  Value value(parts, {kElementKey, kScalingKey, kBlockKey, kScaleKey});
  if (value.word && Fold(value.word->Text().value_or("none")) != "none")
    value.word->Fail(
        Invalid(R"(expected "none", or an object such as {{"element": "float8_e4m3fn"}})"));
  for (ScaledFormat* format : formats) {
    if (parts[0].errors() != errors) return;
    if (value.word) *format = {};
    value.Read(kElementKey, ParseDType, format->element);
    if (const Cursor* at = value.Single(kScalingKey)) {
      if (const auto preset = at->Parse(ParseScaling)) *format = {format->element, *preset};
    }
    if (const Cursor* at = value.Single(kBlockKey)) ReadBlock(*at, *format);
    ReadScale(value.members[kScaleKey], *format);
  }
}

// The changes to the operands and sums of these products.
void ReadChanges(Value& value, const std::vector<LinearProduct>& products, Recipe& recipe) {
  for (const RoleInfo& role : kRoles) {
    std::vector<ScaledFormat*> formats;
    for (const LinearProduct product : products) {
      if (Info(product).left == role.id) formats.push_back(&recipe[product].left);
      if (Info(product).right == role.id) formats.push_back(&recipe[product].right);
    }
    ReadOperand(value.members[role.name], formats);
  }
  const Cursor* at = value.Single(kFastAccumulationKey);
  const std::optional<bool> fast = at != nullptr ? at->Parse(ParseBool) : std::nullopt;
  for (const LinearProduct product : products)
    recipe[product].fast_accumulation = fast.value_or(recipe[product].fast_accumulation);
}

}  // namespace
}  // namespace recipe_reader

std::optional<Recipe> ReadRecipe(const std::vector<Cursor>& parts, Recipe recipe) {
  using recipe_reader::Value;
  if (parts.empty()) return std::nullopt;
  const Cursor& at = parts[0];
  const std::size_t errors = at.errors();
  std::vector<std::string> keys = {kRecipeNameKey};
  for (const RoleInfo& role : kRoles) keys.emplace_back(role.name);
  keys.emplace_back(kFastAccumulationKey);
  for (const LinearProductInfo& product : kLinearProducts) keys.emplace_back(product.name);
  Value value(parts, keys);
  const bool has_changes = value.members.size() > value.members.count(kRecipeNameKey);
  if (value.word) value.members[kRecipeNameKey].push_back(*value.word);
  if (value.members.empty()) return std::nullopt;
  value.Read(kRecipeNameKey, ParseRecipe, recipe);
  if (recipe.empty() && has_changes && at.errors() == errors)
    at.Fail(Invalid(R"(there is no recipe to change; start from one, as in "name": "fp8")"));

  std::vector<LinearProduct> narrowed;
  for (const LinearProductInfo& product : kLinearProducts) {
    if (!recipe[product.id].empty()) narrowed.push_back(product.id);
  }
  ReadChanges(value, narrowed, recipe);
  for (const LinearProductInfo& product : kLinearProducts) {
    Value own(value.members[product.name],
              {Name(product.left), Name(product.right), kFastAccumulationKey});
    if (own.word) recipe[product.id] = own.word->Parse(ParseRecipe).value_or(recipe)[product.id];
    ReadChanges(own, {product.id}, recipe);
  }
  if (at.errors() != errors || !at.Check(FromProblem(ProblemWithRecipe(recipe))))
    return std::nullopt;
  return recipe;
}

}  // namespace mixprec::detail
