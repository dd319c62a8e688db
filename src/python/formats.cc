// Rounding and quantising, on contiguous arrays that the Python side has made.
#include "mixprec/numerics/quantize.h"
#include "numerics/float_mode.h"
#include "numerics/option_names.h"
#include "python/arrays.h"
#include "python/record.h"

namespace mixprec::python {
namespace {

template <typename Code>
void BindCodes(nb::module_& m) {
  m.def(
      "encode",
      [](const Array<const float>& values, DType dtype, const RoundOptions& options,
         const Array<Code>& codes) {
        Check(WithoutGil([&] { return EncodeAll(SpanOf(values), dtype, SpanOf(codes), options); }));
      },
      "values"_a, "dtype"_a, "options"_a, "codes"_a.noconvert());
  m.def(
      "decode",
      [](const Array<const Code>& codes, DType dtype, const Array<float>& values) {
        Check(WithoutGil([&] { return DecodeAll(SpanOf(codes), dtype, SpanOf(values)); }));
      },
      "codes"_a.noconvert(), "dtype"_a, "values"_a);
}

// The scales come as an array of one type, beside an empty one of the other.
template <typename Byte, typename Float>
QuantizedSpans<Byte, Float> SpansOf(ScaledFormat format, const Array<Byte>& codes,
                                    const Array<Float>& scales, const Array<Byte>& scale_codes) {
  return {format,        codes.shape(0), codes.shape(1),
          SpanOf(codes), SpanOf(scales), SpanOf(scale_codes)};
}

}  // namespace

void BindFormats(nb::module_& m) {
  m.def(
      "in_default_float_mode",
      [](const nb::typed<nb::callable, nb::any()>& call) {
        const detail::DefaultFloatMode mode;
        return call();
      },
      "call"_a);

  Record<DTypeInfo>(m, "Limits", "A floating-point format's size and range.")
      .Field("name", &DTypeInfo::name)
      .Field("bits", &DTypeInfo::bits)
      .Field("exponent_bits", &DTypeInfo::exponent_bits)
      .Field("mantissa_bits", &DTypeInfo::mantissa_bits)
      .Field("max", &DTypeInfo::Max)
      .Field("min_normal", &DTypeInfo::MinNormal)
      .Field("min_subnormal", &DTypeInfo::MinSubnormal)
      .Field("epsilon", &DTypeInfo::Epsilon);
  m.def(
      "limits",
      [](DType dtype) {
        if (!IsFloat(dtype)) Raise(Format("{} is not a floating-point dtype", Name(dtype)));
        return Info(dtype);
      },
      "dtype"_a);

  nb::class_<RoundOptions>(m, "RoundOptions")
      .def(
          "__init__",
          [](RoundOptions* self, Text rounding, bool saturate) {
            new (self) RoundOptions{Get(detail::ParseRounding(rounding)), saturate};
          },
          "rounding"_a = "even", "saturate"_a = false);
  m.def(
      "round",
      [](const Array<const float>& values, DType dtype, const RoundOptions& options,
         const Array<float>& rounded) {
        Check(
            WithoutGil([&] { return RoundAll(SpanOf(values), dtype, SpanOf(rounded), options); }));
      },
      "values"_a, "dtype"_a, "options"_a, "rounded"_a);
  BindCodes<std::uint8_t>(m);
  BindCodes<std::uint16_t>(m);

  nb::class_<ScaleGrid>(m, "ScaleGrid")
      .def_ro("rows", &ScaleGrid::rows)
      .def_ro("columns", &ScaleGrid::columns);
  m.def("grid_of", GridOf, "format"_a, "rows"_a, "columns"_a);
  m.def(
      "quantize",
      [](const Array<const float>& values, ScaledFormat format, const Array<std::uint8_t>& codes,
         const Array<float>& scales, const Array<std::uint8_t>& scale_codes) {
        return Get(WithoutGil(
            [&] { return Quantize(SpanOf(values), SpansOf(format, codes, scales, scale_codes)); }));
      },
      "values"_a, "format"_a, "codes"_a, "scales"_a, "scale_codes"_a);
  m.def(
      "dequantize",
      [](const Array<float>& values, ScaledFormat format, const Array<const std::uint8_t>& codes,
         const Array<const float>& scales, const Array<const std::uint8_t>& scale_codes,
         float tensor_scale) {
        Check(WithoutGil([&] {
          return Dequantize(SpansOf(format, codes, scales, scale_codes), tensor_scale,
                            SpanOf(values));
        }));
      },
      "values"_a, "format"_a, "codes"_a, "scales"_a, "scale_codes"_a, "tensor_scale"_a);
}

}  // namespace mixprec::python
