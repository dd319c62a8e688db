// Recipes: deciding them, quantising for them, and the products of a simulated layer.
#include "mixprec/analysis/arithmetic.h"
#include "mixprec/analysis/skip_lists.h"
#include "python/arrays.h"

namespace mixprec::python {
namespace {

using Shape = std::tuple<std::size_t, std::size_t, std::size_t>;

ProductShape ShapeOf(const Shape& shape) {
  return {std::get<0>(shape), std::get<1>(shape), std::get<2>(shape)};
}

LinearProduct ParseProduct(Text name) {
  return Get(detail::ParseEnum<LinearProduct>("product", name, kLinearProducts));
}

ScaledFormat FormatOf(Text element, Text scaling) {
  return {Get(ParseDType(element)), Get(ParseScaling(scaling))};
}

// The fields of Python's RecipeDecision. With `region`, autocast is on in that dtype.
nb::tuple DecideOn(Policy policy, Text chip, const Shape& shape, Text product,
                   const std::optional<Text>& region) {
  const Hardware hardware = Get(FindHardware(chip));
  const DeviceType device = DeviceTypeOf(hardware);
  policy = policy.ForHardware(hardware.name);
  if (region.has_value()) {
    Check(policy.SetAutocastEnabled(device, true));
    Check(policy.SetAutocastDType(device, DTypeOrNone(region)));
  }
  const RecipeDecision decision =
      EffectiveRecipe(policy, hardware, device, ShapeOf(shape).Of(ParseProduct(product)));
  nb::dict formats;
  for (const RoleInfo& role : kRoles) {
    const ScalingInfo* scaling = decision.ScalingOf(role.id);
    if (scaling == nullptr) continue;
    formats[role.name] =
        nb::make_tuple(Name(decision.Element(role.id)), scaling->name,
                       nb::make_tuple(scaling->block_rows, scaling->block), Name(scaling->scale));
  }
  return nb::make_tuple(Describe(decision.requested), formats, decision.recipe.fast_accumulation,
                        NameOrNone(decision.dtype), Reason(decision, hardware));
}

// The scales come as an array of one type, beside an empty one of the other.
template <typename Byte, typename Float>
QuantizedSpans<Byte, Float> SpansOf(Text element, Text scaling, const Array<Byte>& codes,
                                    const Array<Float>& scales, const Array<Byte>& scale_codes) {
  return {FormatOf(element, scaling), codes.shape(0), codes.shape(1), SpanOf(codes), SpanOf(scales),
          SpanOf(scale_codes)};
}

// In either order in memory, since a layer's products take transposes.
using Matrix = nb::ndarray<const float, nb::ndim<2>, nb::any_contig, nb::device::cpu>;

MatrixView<float> ViewOf(const Matrix& m) {
  return {{m.data(), m.size()}, m.shape(0), m.shape(1), m.stride(1) != 1};
}

void MultiplyInto(const Arithmetic& how, const Matrix& a, const Matrix& b, int threads,
                  const Array<float>& product) {
  MatmulOptions options;
  options.threads = threads;
  Check(Warning([&] { return Multiply(ViewOf(a), ViewOf(b), how, SpanOf(product), options); }));
}

Arithmetic ArithmeticOfRecipe(const Policy& policy, const std::optional<Text>& chip) {
  const std::optional<Hardware> hardware = ChipOrNone(chip);
  return Get(RecipeArithmetic(policy.RequestedRecipe().value, hardware ? &*hardware : nullptr));
}

}  // namespace

void BindRecipes(nb::module_& m) {
  const auto none = nb::arg().none();
  m.def("recipe_names", [] { return detail::NamesOf(kRecipes); });
  m.def("requested_recipe",
        [](const Policy& policy) { return Describe(policy.RequestedRecipe().value); });
  m.def("decide_recipe", DecideOn, nb::arg(), nb::arg(), nb::arg(), nb::arg(), none);
  m.def("device_type_of", [](Text chip) { return Name(DeviceTypeOf(Get(FindHardware(chip)))); });
  m.def("scale_grid", [](Text name, std::size_t rows, std::size_t columns) {
    const Scaling scaling = Get(ParseScaling(name));
    const ScaleGrid grid = GridOf(scaling, rows, columns);
    return nb::make_tuple(grid.rows, grid.columns, Info(scaling).scale == DType::kFloat32,
                          Info(scaling).block_rows == 1);
  });
  m.def("quantize", [](const Array<const float>& values, Text element, Text scaling,
                       const Array<std::uint8_t>& codes, const Array<float>& scales,
                       const Array<std::uint8_t>& scale_codes, bool power_of_two) {
    const QuantizedBuffers out = SpansOf(element, scaling, codes, scales, scale_codes);
    return Get(Warning([&] { return Quantize(SpanOf(values), out, {power_of_two}); }));
  });
  m.def("dequantize", [](const Array<float>& values, Text element, Text scaling,
                         const Array<const std::uint8_t>& codes, const Array<const float>& scales,
                         const Array<const std::uint8_t>& scale_codes, float tensor_scale) {
    Check(Dequantize(SpansOf(element, scaling, codes, scales, scale_codes), tensor_scale,
                     SpanOf(values)));
  });

  nb::class_<Arithmetic>(m, "Arithmetic")
      .def("name", &Arithmetic::Name)
      // Why a recipe that was asked for does not run, or "".
      .def("obstacle",
           [](const Arithmetic& self, Text chip) {
             const bool was_asked = self.recipe.obstacle > Obstacle::kAutocastOff;
             return was_asked ? Reason(self.recipe, Get(FindHardware(chip))) : "";
           })
      .def("multiply", MultiplyInto);
  m.def("recipe_arithmetic", ArithmeticOfRecipe, nb::arg(), none);
  m.def("layer_arithmetic", [](const Policy& policy, Text chip, Text operands, bool takes_recipe,
                               const Shape& shape, Text product) {
    return ArithmeticFor(
        policy, Get(FindHardware(chip)),
        {Get(ParseDType(operands)), takes_recipe, ShapeOf(shape), ParseProduct(product)});
  });
  m.def(
      "recipe_accuracy",
      [](const Array<const double>& a, const Array<const double>& b,
         const std::optional<Text>& chip, int threads) {
        const std::optional<Hardware> hardware = ChipOrNone(chip);
        MatmulOptions options;
        options.threads = threads;
        nb::list results;
        for (const MeasuredRecipe& one : Get(Warning([&] {
               return MeasureRecipes(hardware ? &*hardware : nullptr, MatrixOf(a), MatrixOf(b),
                                     options);
             }))) {
          if (one.obstacle.empty())
            results.append(
                nb::make_tuple(Name(one.name), one.accuracy.rms_bits, one.accuracy.worst_bits));
        }
        return results;
      },
      nb::arg(), nb::arg(), none, nb::arg());

  m.def("import_skip_lists",
        [](const nb::bytes& source, bool is_path, const std::vector<std::string>& names) {
          const std::string text(source.c_str(), source.size());
          const ImportedRules rules =
              Get(is_path ? ImportSkipListsFromFile(text, names) : ImportSkipLists(text, names));
          return std::pair(rules.policy, rules.not_carried);
        });
}

}  // namespace mixprec::python
