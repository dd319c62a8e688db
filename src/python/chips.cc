// Chips, and what they make of a recipe.
#include <nanobind/stl/map.h>

#include "mixprec/analysis/report.h"
#include "mixprec/rules/recipe_spelling.h"
#include "python/decisions.h"
#include "python/record.h"

namespace mixprec::python {
namespace {

std::map<std::string, ScaledFormat> FormatsOf(const ExplainedRecipe& self) {
  std::map<std::string, ScaledFormat> formats;
  for (const RoleInfo& role : kRoles) {
    if (!self.decision.Format(role.id).empty()) formats[role.name] = self.decision.Format(role.id);
  }
  return formats;
}

}  // namespace

void BindChips(nb::module_& m) {
  nb::class_<Hardware>(m, "Hardware")
      .def_ro("name", &Hardware::name)
      .def_prop_ro("device", [](const Hardware& self) { return DeviceTypeOf(self); })
      .def_prop_ro("has_tensor_core",
                   [](const Hardware& self) { return self.tensor_core != TensorCore::kNone; })
      .def("to_json", HardwareJson);
  m.def("device_types", AllDeviceTypes);
  m.def("recipe_names", [] { return detail::NamesOf(kRecipes); });

  nb::class_<ProductShape>(m, "ProductShape",
                           "Of one of a layer's products, given the sizes of its forward product.")
      .def(
          "__init__",
          [](ProductShape* self, std::size_t rows, std::size_t inner, std::size_t columns,
             LinearProduct product) {
            new (self) ProductShape(ProductShape{rows, inner, columns}.Of(product));
          },
          "rows"_a, "inner"_a, "columns"_a, "product"_a = "forward");

  Record<ScaledFormat>(m, "OperandFormat", "How a recipe stores one operand.")
      .Field("element", &ScaledFormat::element)
      .Field("scaling", [](const ScaledFormat& self) { return detail::ScalingText(self); })
      .Field(
          "block", [](const ScaledFormat& self) { return std::pair(self.block_rows, self.block); },
          "A group's size across the inner dimension, and along it. 0 is the whole matrix.")
      .Field("scale", &ScaledFormat::scale, "The dtype of a group's scale.")
      .def_prop_ro(
          "rounding", [](const ScaledFormat& self) { return Name(self.rounding); },
          "How a scale gets its value.")
      .def_prop_ro("bits", [](const ScaledFormat& self) { return Info(self.element).bits; })
      .def_prop_ro("is_integer", &ScaledFormat::is_integer)
      .def_prop_ro("has_scale_codes", &ScaledFormat::has_scale_codes)
      .def_prop_ro("has_tensor_scale",
                   [](const ScaledFormat& self) {
                     return self.scale == Info(Scaling::kNvfp4).scale ||
                            (self.block == 0 && self.block_rows == 0);
                   })
      .def(
          "__init__",
          [](ScaledFormat* self, DType element, Scaling scaling, bool power_of_two,
             std::optional<std::pair<int, int>> block, std::optional<DType> scale) {
            new (self) ScaledFormat(element, scaling);
            self->scale = scale.value_or(self->scale);
            if (power_of_two) self->rounding = ScaleRounding::kPowerOfTwo;
            if (block) std::tie(self->block_rows, self->block) = *block;
          },
          "element"_a, "scaling"_a, "power_of_two"_a, "block"_a.none(), "scale"_a.none());

  using Self = const ExplainedRecipe&;
  Record<ExplainedRecipe>(m, "RecipeDecision",
                          "Whether a chip runs the policy's recipe on one product, and how.")
      .Field("requested", [](Self self) { return Describe(self.decision.requested); })
      .Field("formats", FormatsOf,
             "Those of input, weight and grad that are narrowed. It is empty if the recipe does "
             "not run.")
      .Field(
          "fast_accumulation",
          [](Self self) { return self.decision.recipe[self.decision.product].fast_accumulation; })
      .Field(
          "dtype", [](Self self) { return OrNone(self.decision.dtype); },
          "The region's: for the bias and the result, and for operands that are not narrowed.")
      .Field("reason", &ExplainedRecipe::reason, "Why the recipe does not run, or empty.")
      .def_prop_ro("runs", [](Self self) { return self.decision.runs(); })
      .def_prop_ro(
          "torch_refusal", [](Self self) { return Describe(self.decision.torch_refusal); },
          "Why torch._scaled_mm refuses what the chip runs, or empty.");
}

}  // namespace mixprec::python
