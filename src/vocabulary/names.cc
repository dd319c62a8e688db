// The parsers that need only the built-in tables.
#include "mixprec/names.h"

#include <utility>

#include "base/lookup.h"

namespace mixprec {
namespace {

constexpr std::string_view kDTypePrefixes[] = {"torch.", "np.", "numpy.", "jnp.", "ml_dtypes."};

// No short name stands for an fp8 format: "e4m3" means different ones to different vendors.
constexpr std::pair<std::string_view, DType> kDTypeAliases[] = {
    {"fp64", DType::kFloat64}, {"fp32", DType::kFloat32},       {"fp16", DType::kFloat16},
    {"half", DType::kFloat16}, {"tensorfloat32", DType::kTf32}, {"long", DType::kInt64},
};

std::vector<std::string> DTypeNames(bool floats_only) {
  std::vector<std::string> names;
  for (const DTypeInfo& row : kDTypes) {
    if (floats_only ? IsFloat(row.id) : row.id != DType::kNone) names.emplace_back(row.name);
  }
  return names;
}

DType LookUpDType(std::string_view text) {
  const std::string folded = detail::Fold(text);
  std::string_view name = folded;
  for (const std::string_view prefix : kDTypePrefixes) detail::ConsumePrefix(name, prefix);
  for (const auto& [alias, dtype] : kDTypeAliases) {
    if (name == alias) return dtype;
  }
  for (const DTypeInfo& row : kDTypes) {
    for (const char* spelling : {row.name, row.torch, row.xla, row.mlir, row.onnx}) {
      if (name == detail::Fold(spelling)) return row.id;  // "" meets the row of kNone first.
    }
  }
  return DType::kNone;
}

}  // namespace

absl::StatusOr<Precision> ParsePrecision(std::string_view text) {
  if (detail::Fold(text) == TorchName(Precision::kBf16x9)) return Precision::kBf16x9;
  return detail::ParseEnum<Precision>("precision", text, kPrecisions);
}

absl::StatusOr<DType> ParseDType(std::string_view text) {
  if (const DType dtype = LookUpDType(text); dtype != DType::kNone) return dtype;
  return detail::Unknown("dtype", text, DTypeNames(false));
}

absl::StatusOr<Scaling> ParseScaling(std::string_view text) {
  return detail::ParseEnum<Scaling>("scaling", text, kScalings);
}

absl::StatusOr<Recipe> ParseRecipe(std::string_view text) {
  // The libraries' recipes have twins too, which are not worth a row each.
  for (const RecipeInfo& row : kRecipes) {
    if (row.recipe[LinearProduct::kForward].narrows_both() &&
        detail::Fold(text) == std::string(row.name) + "_weights")
      return detail::recipes::WeightsAlone(row.recipe[Role::kWeight]);
  }
  MIXPREC_ASSIGN_OR_RETURN(name, detail::ParseEnum<RecipeName>("recipe", text, kRecipes));
  return NamedRecipe(name);
}

absl::StatusOr<OpRule> ParseOpRule(std::string_view text) {
  for (const auto& row : detail::kCastPolicies) {
    if (detail::Fold(text) == row.name) return OpRule(row.id);
  }
  if (const DType dtype = LookUpDType(text); IsFloat(dtype)) return OpRule(dtype);
  std::vector<std::string> valid = detail::NamesOf(detail::kCastPolicies);
  for (std::string& name : DTypeNames(true)) valid.push_back(std::move(name));
  return detail::Unknown("cast policy or dtype", text, valid);
}

}  // namespace mixprec
