// The `recipe` section.
#include "base/recipe_checks.h"
#include "mixprec/names.h"
#include "mixprec/profile.h"
#include "policy/schema.h"
#include "vocabulary/recipe_names.h"

namespace mixprec::detail {
namespace recipe_section {
namespace {

// A recipe is one setting, so all of its parts in a document are gathered first.
struct Gathered {
  std::optional<Cursor> name;
  std::vector<Cursor> changes;
};

Gathered Gather(const std::vector<Cursor>& parts) {
  std::vector<std::string> keys = NamesOf(kRoles);
  keys.insert(keys.begin(), kRecipeNameKey);
  keys.emplace_back(kFastAccumulationKey);
  Gathered gathered;
  KeyClaims claims;
  for (const Cursor& part : parts) {
    if (!part.IsObject()) {
      if (claims.Claim(kRecipeNameKey, part)) gathered.name = part;
      continue;
    }
    for (const Cursor& at : part.Members()) {
      const auto index = at.Take(Find("key", at.key(), keys));
      if (index == 0U && claims.Claim(kRecipeNameKey, at)) gathered.name = at;
      if (index > 0U && !at.IsNull()) gathered.changes.push_back(at);
    }
  }
  return gathered;
}

void Change(const Cursor& change, KeyClaims& claims, Recipe& recipe) {
  const absl::StatusOr<Role> role = ParseEnum<Role>("role", change.key(), kRoles);
  if (!role.ok()) {
    if (claims.Claim(kFastAccumulationKey, change))
      recipe.fast_accumulation = change.Parse(ParseBool).value_or(false);
    return;
  }
  constexpr const char* kKeys[] = {kElementKey, kScalingKey};
  auto& [element, scaling] = recipe[*role];
  for (const Cursor& at : change.Members()) {
    const auto index = at.Take(Find("key", at.key(), kKeys));
    if (!index || !claims.Claim(fmt::format("{}.{}", Name(*role), kKeys[*index]), at)) continue;
    if (*index == 0) element = at.Parse(ParseDType).value_or(element);
    if (*index == 1) scaling = at.Parse(ParseScaling).value_or(scaling);
  }
}

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  const auto [name, changes] = Gather(parts);
  if (!name.has_value() && changes.empty()) return;
  const Cursor& at = parts[0];
  const std::size_t errors = at.errors();
  // Without a name, the changes are to the recipe of an earlier file or call.
  Recipe recipe =
      name ? name->Parse(ParseRecipe).value_or(Recipe()) : ResolveRecipe(reading.layer).value;
  if (recipe.empty() && !changes.empty() && at.errors() == errors) {
    at.Fail(Invalid(R"(there is no recipe to change; start from one, as in "name": "fp8")"));
  }
  KeyClaims claims;
  for (const Cursor& change : changes) Change(change, claims, recipe);
  if (at.errors() != errors || !at.Check(CheckRecipe(recipe))) return;
  const Sourced<Recipe> setting{recipe, reading.source};
  if (!reading.layer.recipe.has_value()) reading.layer.recipe = setting;
  Reading::Replace(*reading.layer.recipe, setting, kRecipeSection.key, at,
                   [](const Recipe& one) { return Describe(one); });
}

void Write(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  if (!layer.recipe.has_value()) return;
  const Recipe& recipe = layer.recipe->value;
  Json object = {{kRecipeNameKey, Name(NearestName(recipe))}};
  for (const auto& [role, key, value] : FormatChanges(recipe)) object[role][key] = value;
  if (recipe.fast_accumulation) object[kFastAccumulationKey] = true;
  out = object.size() == 1 ? object[kRecipeNameKey] : object;
}

Json DescribeFormat(Schema& schema) {
  DTypeSet elements;
  for (const ScalingInfo& row : kScalings) elements = elements | row.elements;
  const Json name = schema.Define("recipe_name", Schema::OneOf(NamesOf(kRecipes)));
  const Json format = schema.Define(
      "scaled_format", Schema::Object({{kElementKey, Schema::OneOf(NamesIn(elements, kDTypes))},
                                       {kScalingKey, Schema::OneOf(NamesOf(kScalings))}}));
  Json keys = {{kRecipeNameKey, name}};
  for (const RoleInfo& role : kRoles) keys[role.name] = format;
  keys[kFastAccumulationKey] = schema.Boolean();
  return Schema::Described(
      "How linear layers scale and narrow their operands while autocast is on.",
      Schema::AnyOf(name, Schema::Object(keys)));
}

// In any region, and for shapes that fit.
RecipeDecision OnChip(const Listing& listing) {
  return DecideRecipe(ResolveRecipe(listing.layer).value, DType::kFloat32,
                      listing.hardware->Units());
}

Recipe Told(const Listing& listing) {
  return listing.hardware != nullptr ? OnChip(listing).recipe : ResolveRecipe(listing.layer).value;
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  const auto [requested, source] = ResolveRecipe(listing.layer);
  const Recipe told = Told(listing);
  Answer answer{Answer::Kind::kDetail, {kRecipeSection.key}, Describe(told), source};
  if (listing.hardware != nullptr && !requested.empty()) {
    answer.details = {{"value", Describe(requested)},
                      {"effective", answer.value},
                      {"reason", Reason(OnChip(listing), *listing.hardware)}};
  }
  for (const RoleInfo& role : kRoles) {
    if (told.empty()) break;
    const auto [element, scaling] = told[role.id];
    answer.details.emplace_back(fmt::format("{}_{}", role.name, kElementKey), Name(element));
    answer.details.emplace_back(fmt::format("{}_{}", role.name, kScalingKey), Name(scaling));
  }
  answers.push_back(std::move(answer));
}

std::uint64_t Hash(const Listing& listing) {
  const Recipe told = Told(listing);
  return told.empty() ? 0 : HashLine(kRecipeSection.key, Describe(told));
}

}  // namespace
}  // namespace recipe_section

const Section kRecipeSection = {"recipe",
                                true,
                                recipe_section::Read,
                                recipe_section::Write,
                                recipe_section::DescribeFormat,
                                recipe_section::List,
                                recipe_section::Hash};

}  // namespace mixprec::detail
