// The errors for formats that make no sense, which policies and the numerics share.
#ifndef MIXPREC_SRC_BASE_RECIPE_CHECKS_H_
#define MIXPREC_SRC_BASE_RECIPE_CHECKS_H_

#include "base/lookup.h"
#include "mixprec/rules/recipe_spelling.h"

namespace mixprec::detail {

inline absl::Status CheckFormat(ScaledFormat format) {
  const ScaleTypeInfo* scale = ScaleTypeOf(format.scale);
  if (scale == nullptr) {
    std::vector<std::string> valid;
    for (const ScaleTypeInfo& row : kScaleTypes) valid.emplace_back(Name(row.id));
    return Invalid("no scale has the dtype {}; expected one of: {}", Name(format.scale),
                   fmt::join(valid, ", "));
  }
  if (!scale->roundings.Contains(format.rounding))
    return Invalid("the rounding {} does not fit {} scales; their usual one is {}",
                   Name(format.rounding), Name(format.scale), Name(scale->usual));
  if (format.block_rows < 0 || format.block < 0)
    return Invalid("the block {} has a negative size; 0 stands for all", BlockText(format));
  if (scale->elements.Contains(format.element)) return absl::OkStatus();
  return Invalid("the scaling {} does not fit {}; expected one of these elements: {}",
                 ScalingText(format), Name(format.element),
                 fmt::join(NamesIn(scale->elements, kDTypes), ", "));
}

inline absl::Status CheckProduct(const Recipe& recipe, const LinearProductInfo& product) {
  for (const Role role : {product.left, product.right}) {
    const ScaledFormat format = recipe.Operand(role, product.id);
    if (format != ScaledFormat())
      MIXPREC_RETURN_IF_ERROR(Prefixed(Name(role), CheckFormat(format)));
  }
  const ProductRecipe& own = recipe[product.id];
  if (Combine(own.left, own.right)) return absl::OkStatus();
  return Invalid(
      "no chip multiplies the {} under {} scales by the {} under {} scales; their scales must have "
      "one "
      "dtype, their blocks must be equally long, and only one can be square",
      Name(product.left), ScalingText(own.left), Name(product.right), ScalingText(own.right));
}

inline absl::Status CheckRecipe(const Recipe& recipe) {
  for (const LinearProductInfo& product : kLinearProducts)
    MIXPREC_RETURN_IF_ERROR(CheckProduct(recipe, product));
  // No chip has the fp8 formats of two vendors. OCP's stand for any chip's own.
  const DTypeInfo* vendors = nullptr;
  for (const ProductRecipe& product : recipe.products) {
    for (const DType element : {product.left.element, product.right.element}) {
      if (!product.narrows_both() || mma_operands::kFp864.Contains(element)) continue;
      if (vendors != nullptr && vendors->encoding != Info(element).encoding)
        return Invalid("no chip multiplies {} by {}", vendors->name, Name(element));
      vendors = &Info(element);
    }
  }
  return absl::OkStatus();
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_RECIPE_CHECKS_H_
