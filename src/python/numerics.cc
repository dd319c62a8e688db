// The numerics, on contiguous arrays that the Python side has made.
#include <nanobind/ndarray.h>

#include "numerics/option_names.h"
#include "python/binding.h"

namespace mixprec::python {
namespace {

template <typename T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

template <typename T>
absl::Span<T> SpanOf(const Array<T>& array) {
  return {array.data(), array.size()};
}

template <typename T>
MatrixView<T> MatrixOf(const Array<const T>& array) {
  return {SpanOf(array), array.shape(0), array.shape(1)};
}

RoundOptions RoundingOf(Text rounding, bool saturate) {
  return {Get(detail::ParseRounding(rounding)), saturate};
}

MatmulOptions OptionsOf(Text split, Text rounding, int threads) {
  return {Get(detail::ParseSplit(split)), RoundingOf(rounding, false), threads};
}

// Calls `use` with the algorithm or the dtype that `arithmetic` names.
template <typename Use>
auto WithArithmetic(Text arithmetic, Use use) {
  if (const absl::StatusOr<Precision> algorithm = ParsePrecision(arithmetic); algorithm.ok())
    return use(*algorithm);
  const absl::StatusOr<DType> dtype = ParseDType(arithmetic);
  if (!dtype.ok())
    Raise("Error", fmt::format("unknown arithmetic {}; expected an algorithm such as tf32, or a "
                               "dtype such as bfloat16",
                               detail::Quote(arithmetic)));
  return *dtype == DType::kFloat32 ? use(Precision::kIeee) : use(*dtype);
}

template <typename Code>
void BindCodes(nb::module_& m) {
  m.def(
      "encode",
      [](const Array<const float>& values, Text dtype, const Array<Code>& codes, Text rounding,
         bool saturate) {
        Check(EncodeAll(SpanOf(values), Get(ParseDType(dtype)), SpanOf(codes),
                        RoundingOf(rounding, saturate)));
      },
      nb::arg(), nb::arg(), nb::arg().noconvert(), nb::arg(), nb::arg());
  m.def(
      "decode",
      [](const Array<const Code>& codes, Text dtype, const Array<float>& values) {
        Check(DecodeAll(SpanOf(codes), Get(ParseDType(dtype)), SpanOf(values)));
      },
      nb::arg().noconvert(), nb::arg(), nb::arg());
}

}  // namespace

void BindNumerics(nb::module_& m) {
  m.def("dtype_limits", [](Text name) {
    const DTypeInfo& t = Info(Get(ParseDType(name)));
    if (!IsFloat(t.id)) Raise("Error", fmt::format("{} is not a floating-point dtype", t.name));
    return nb::make_tuple(t.name, t.bits, t.exponent_bits, t.mantissa_bits, t.Max(), t.MinNormal(),
                          t.MinSubnormal(), t.Epsilon());
  });
  m.def("round", [](const Array<const float>& values, Text dtype, const Array<float>& rounded,
                    Text rounding, bool saturate) {
    Check(RoundAll(SpanOf(values), Get(ParseDType(dtype)), SpanOf(rounded),
                   RoundingOf(rounding, saturate)));
  });
  BindCodes<std::uint8_t>(m);
  BindCodes<std::uint16_t>(m);
  m.def("matmul", [](const Array<const float>& a, const Array<const float>& b, Text arithmetic,
                     const Array<float>& product, Text split, Text rounding, int threads) {
    const MatmulOptions options = OptionsOf(split, rounding, threads);
    Check(WithArithmetic(arithmetic, [&](auto how) {
      return Warning(
          [&] { return Matmul(MatrixOf(a), MatrixOf(b), how, SpanOf(product), options); });
    }));
  });
  m.def("error_bound", [](Text arithmetic, std::size_t inner) {
    return Get(WithArithmetic(arithmetic, [&](auto how) { return ErrorBound(how, inner); }));
  });
  m.def("accuracy", [](const Array<const double>& a, const Array<const double>& b, Text split,
                       Text rounding, int threads) {
    const MatmulOptions options = OptionsOf(split, rounding, threads);
    nb::list results;
    for (const Accuracy& one :
         Get(Warning([&] { return MeasureAccuracy(MatrixOf(a), MatrixOf(b), options); }))) {
      results.append(nb::make_tuple(Name(one.algorithm), one.rms_bits, one.worst_bits));
    }
    return results;
  });
}

}  // namespace mixprec::python
