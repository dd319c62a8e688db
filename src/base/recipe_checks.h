// The errors for formats that make no sense, which policies and the numerics share.
#ifndef MIXPREC_SRC_BASE_RECIPE_CHECKS_H_
#define MIXPREC_SRC_BASE_RECIPE_CHECKS_H_

#include "base/lookup.h"
#include "mixprec/recipe.h"

namespace mixprec::detail {

inline absl::Status CheckFormat(ScaledFormat format) {
  const ScalingInfo& scaling = Info(format.scaling);
  if (scaling.id != format.scaling)
    return Invalid("no scaling has the number {}", Index(format.scaling));
  if (Fits(format)) return absl::OkStatus();
  return Invalid("the scaling {} does not fit {}; expected one of these elements: {}", scaling.name,
                 Name(format.element), fmt::join(NamesIn(scaling.elements, kDTypes), ", "));
}

inline absl::Status CheckProduct(const Recipe& recipe, const LinearProductInfo& product) {
  for (const Role role : {product.left, product.right}) {
    MIXPREC_RETURN_IF_ERROR(Prefixed(Name(role), CheckFormat(recipe[role])));
  }
  if (Combine(recipe[product.left], recipe[product.right])) return absl::OkStatus();
  return Invalid(
      "no chip multiplies the {} under {} scales by the {} under {} scales; their blocks must be "
      "equally long, and only one can be square",
      Name(product.left), Name(recipe[product.left].scaling), Name(product.right),
      Name(recipe[product.right].scaling));
}

inline absl::Status CheckRecipe(const Recipe& recipe) {
  if (recipe == Recipe()) return absl::OkStatus();
  for (const LinearProductInfo& product : kLinearProducts)
    MIXPREC_RETURN_IF_ERROR(CheckProduct(recipe, product));
  // No chip has the fp8 formats of two vendors. OCP's stand for any chip's own.
  const DTypeInfo* vendors = nullptr;
  for (const ScaledFormat format : recipe.formats) {
    const DTypeInfo& own = Info(format.element);
    if (mma_operands::kFp864.Contains(own.id)) continue;
    if (vendors != nullptr && vendors->encoding != own.encoding)
      return Invalid("no chip multiplies {} by {}", vendors->name, own.name);
    vendors = &own;
  }
  return absl::OkStatus();
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_RECIPE_CHECKS_H_
