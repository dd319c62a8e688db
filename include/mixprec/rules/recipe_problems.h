// Why a format or a recipe makes no sense on any chip. Each function gives "" for a good one.
#ifndef MIXPREC_RULES_RECIPE_PROBLEMS_H_
#define MIXPREC_RULES_RECIPE_PROBLEMS_H_

#include <string>
#include <vector>

#include "mixprec/detail/text.h"
#include "mixprec/rules/recipe_spelling.h"

namespace mixprec::detail {

inline std::string ProblemWithFormat(ScaledFormat format) {
  const ScaleTypeInfo* scale = ScaleTypeOf(format.scale);
  if (scale == nullptr) {
    std::vector<std::string> valid;
    for (const ScaleTypeInfo& row : kScaleTypes) valid.emplace_back(Name(row.id));
    return Concat("no scale has the dtype ", Name(format.scale),
                  "; expected one of: ", Join(valid, ", "));
  }
  if (!scale->roundings.Contains(format.rounding))
    return Concat("the rounding ", Name(format.rounding), " does not fit ", Name(format.scale),
                  " scales; their usual one is ", Name(scale->usual));
  if (format.block_rows < 0 || format.block < 0)
    return Concat("the block ", BlockText(format), " has a negative size; 0 stands for all");
  if (scale->elements.Contains(format.element)) return "";
  std::vector<std::string> elements;
  for (const DTypeInfo& row : kDTypes) {
    if (scale->elements.Contains(row.id)) elements.emplace_back(row.name);
  }
  return Concat("the scaling ", ScalingText(format), " does not fit ", Name(format.element),
                "; expected one of these elements: ", Join(elements, ", "));
}

inline std::string ProblemWithProduct(const Recipe& recipe, const LinearProductInfo& product) {
  for (const Role role : {product.left, product.right}) {
    const ScaledFormat format = recipe.Operand(role, product.id);
    const std::string problem = format != ScaledFormat() ? ProblemWithFormat(format) : "";
    if (!problem.empty()) return Concat(Name(role), ": ", problem);
  }
  const ProductRecipe& own = recipe[product.id];
  if (Combine(own.left, own.right)) return "";
  if (own.left.is_integer() || own.right.is_integer())
    return "a product of integers takes int8 on both sides, under row or tensor scales; to narrow "
           "only the weight, start from int8_weights or int4_weights";
  return Concat("no chip multiplies the ", Name(product.left), " under ", ScalingText(own.left),
                " scales by the ", Name(product.right), " under ", ScalingText(own.right),
                " scales; their scales must have one dtype, their blocks must be equally long, and "
                "only one can be square");
}

inline std::string ProblemWithRecipe(const Recipe& recipe) {
  for (const LinearProductInfo& product : kLinearProducts) {
    if (std::string problem = ProblemWithProduct(recipe, product); !problem.empty()) return problem;
  }
  // No chip has the fp8 formats of two vendors. OCP's stand for any chip's own.
  const DTypeInfo* vendors = nullptr;
  for (const ProductRecipe& product : recipe.products) {
    for (const DType element : {product.left.element, product.right.element}) {
      if (!product.narrows_both() || mma_operands::kFp864.Contains(element) || !IsFloat(element))
        continue;
      if (vendors != nullptr && vendors->encoding != Info(element).encoding)
        return Concat("no chip multiplies ", vendors->name, " by ", Name(element));
      vendors = &Info(element);
    }
  }
  return "";
}

}  // namespace mixprec::detail

#endif  // MIXPREC_RULES_RECIPE_PROBLEMS_H_
