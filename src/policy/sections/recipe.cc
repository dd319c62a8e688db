// The `recipe` section.
#include <algorithm>

#include "mixprec/names.h"
#include "mixprec/profile.h"
#include "policy/schema.h"
#include "policy/sections/recipe_reader.h"

namespace mixprec::detail {
namespace recipe_section {
namespace {

void Read(const std::vector<Cursor>& parts, Reading& reading) {
  if (const std::optional<Recipe> recipe = ReadRecipe(parts, ResolveRecipe(reading.layer).value)) {
    reading.Put(reading.layer.recipe, *recipe, kRecipeSection.key, parts[0],
                [](const Recipe& one) { return Describe(one); });
  }
}

void Write(const Vocabulary& /*names*/, const Layer& layer, Json& out) {
  if (!layer.recipe.has_value()) return;
  const RecipeName name = NearestName(layer.recipe->value);
  Json object = {{kRecipeNameKey, Name(name)}};
  for (const auto& [key, value] : ChangesBetween(NamedRecipe(name), layer.recipe->value)) {
    Json* place = &object;
    for (const std::string& part : Words(key, '.')) place = &(*place)[part];
    *place = Json::accept(value) ? Json::parse(value) : Json(value);
  }
  out = object.size() == 1 ? object[kRecipeNameKey] : object;
}

Json DescribeFormat(Schema& schema) {
  DTypeSet elements;
  DTypeSet scales;
  for (const ScaleTypeInfo& row : kScaleTypes) {
    elements = elements | row.elements;
    scales.Insert(row.id);
  }
  std::vector<std::string> names;
  for (const RecipeInfo& row : kRecipes) names.emplace_back(row.name);
  for (const RecipeInfo& row : kRecipes) {
    const std::string twin = Format("{}_weights", row.name);
    if (ParseRecipe(twin).ok() && std::count(names.begin(), names.end(), twin) == 0)
      names.push_back(twin);
  }
  const Json name = schema.Define("recipe_name", Schema::OneOf(names));
  const Json scale_dtype = Schema::OneOf(NamesIn(scales, kDTypes));
  const Json rounding = Schema::OneOf(NamesOf(kScaleRoundings));
  Json block = Schema::Array({{"type", "integer"}, {"minimum", 0}});
  block["minItems"] = block["maxItems"] = 2;
  const Json format = Schema::Object(
      {{kElementKey, Schema::OneOf(NamesIn(elements, kDTypes))},
       {kScalingKey, Schema::OneOf(NamesOf(kScalings))},
       {kBlockKey,
        Schema::Described("The rows and columns under one scale. 0 stands for all.", block)},
       {kScaleKey,
        Schema::AnyOf(Schema::AnyOf(scale_dtype, rounding),
                      Schema::Object({{kScaleDTypeKey, scale_dtype}, {kRoundingKey, rounding}}))}});
  const Json operand = schema.Define("operand", Schema::AnyOf(Schema::OneOf({"none"}), format));
  Json keys = {{kRecipeNameKey, name}};
  for (const RoleInfo& role : kRoles) keys[role.name] = operand;
  keys[kFastAccumulationKey] = schema.Boolean();
  for (const LinearProductInfo& product : kLinearProducts) {
    keys[product.name] =
        Schema::AnyOf(name, Schema::Object({{Name(product.left), operand},
                                            {Name(product.right), operand},
                                            {kFastAccumulationKey, schema.Boolean()}}));
  }
  return Schema::Described(
      "How linear layers scale and narrow their operands while autocast is on.",
      Schema::AnyOf(name, Schema::Object(keys)));
}

Sourced<Recipe> Requested(const Listing& listing) {
  if (listing.hardware == nullptr) return ResolveRecipe(listing.layer);
  return ResolveRecipe(listing.layer, DeviceTypeOf(*listing.hardware));
}

// As in a region of the policy's dtype.
RecipeDecision OnChip(const Listing& listing) {
  const DeviceType device = DeviceTypeOf(*listing.hardware);
  return DecideFormats(Requested(listing).value,
                       ResolveDType(listing.layer, device, BuiltInFacts(device)).value,
                       listing.hardware->Units());
}

Recipe Told(const Listing& listing) {
  return listing.hardware != nullptr ? OnChip(listing).recipe : Requested(listing).value;
}

void List(const Listing& listing, std::vector<Answer>& answers) {
  const auto [requested, source] = Requested(listing);
  const Recipe told = Told(listing);
  Answer answer{Answer::Kind::kDetail, {kRecipeSection.key}, Describe(told), source};
  if (listing.hardware != nullptr && !requested.empty()) {
    answer.details = {{"value", Describe(requested)},
                      {"effective", answer.value},
                      {"reason", Reason(OnChip(listing), *listing.hardware)},
                      {"torch_refusal", Describe(OnChip(listing).torch_refusal)}};
  }
  for (const RoleInfo& role : kRoles) {
    const ScaledFormat format = told[role.id];
    if (format.empty()) continue;
    answer.details.emplace_back(Format("{}_{}", role.name, kElementKey), Name(format.element));
    answer.details.emplace_back(Format("{}_{}", role.name, kScalingKey), ScalingText(format));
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
