// The numerics, on contiguous arrays that the Python side has made.
#include "mixprec/analysis/arithmetic.h"
#include "mixprec/numerics/tolerance.h"
#include "numerics/option_names.h"
#include "python/arrays.h"

namespace mixprec::python {
namespace {

RoundOptions RoundingOf(Text rounding, bool saturate) {
  return {Get(detail::ParseRounding(rounding)), saturate};
}

// The chip, the accumulator, fast accumulation and the instruction.
using NamedSummation = std::tuple<std::optional<std::string>, std::string, bool, std::string>;
// The split, the rounding if one was asked for, and the threads.
using NamedOptions = std::tuple<std::string, std::optional<std::string>, int>;

Summation SummationOf(const NamedSummation& named,
                      const std::optional<std::string>& rounding = {}) {
  const auto& [chip, accumulator, fast, instruction] = named;
  Summation summation{chip ? TensorCoreOf(Get(FindHardware(*chip))) : TensorCore::kNone,
                      Get(ParseDType(accumulator)), fast, instruction};
  if (rounding) summation.tf32_rounding = Get(detail::ParseRounding(*rounding));
  return summation;
}

MatmulOptions OptionsOf(const NamedOptions& named) {
  const auto& [split, rounding, threads] = named;
  return {Get(detail::ParseSplit(split)), RoundingOf(rounding.value_or("even"), false), threads};
}

DType OperandsOf(Precision algorithm) { return Info(algorithm).operand; }
DType OperandsOf(DType dtype) { return dtype; }

// Calls `use` with the algorithm or the dtype that `arithmetic` names.
template <typename Use>
auto WithArithmetic(Text arithmetic, Use use) {
  const Arithmetic how = Get(ParseArithmetic(arithmetic, nullptr));
  if (how.recipe.runs()) Raise("Error", "this takes an algorithm or a dtype, and no recipe");
  return how.operands != DType::kNone ? use(how.operands) : use(how.algorithm);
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
  m.def("mma",
        [](const Array<const float>& a, const Array<const float>& b, const Array<const float>& c,
           Text operands, const NamedSummation& summation, const Array<float>& d) {
          Check(Mma(MatrixOf(a), MatrixOf(b), SpanOf(c), Get(ParseDType(operands)),
                    SummationOf(summation), SpanOf(d)));
        });
  m.def("matmul", [](const Array<const float>& a, const Array<const float>& b, Text arithmetic,
                     const NamedSummation& named, const NamedOptions& named_options,
                     const Array<float>& product) {
    const Summation summation = SummationOf(named, std::get<1>(named_options));
    const MatmulOptions options = OptionsOf(named_options);
    Check(WithArithmetic(arithmetic, [&](auto how) {
      return Warning([&] {
        return Matmul(MatrixOf(a), MatrixOf(b), how, summation, SpanOf(product), options);
      });
    }));
  });
  m.def("describe_summation", [](Text arithmetic, const NamedSummation& named) {
    return WithArithmetic(arithmetic, [&](auto how) {
      return DescribeSummation(SummationOf(named), OperandsOf(how));
    });
  });
  m.def("tolerance", [](Text arithmetic, std::size_t inner, const NamedSummation& named,
                        Text result, bool exact) {
    const ToleranceOptions options{SummationOf(named), Get(ParseDType(result)), exact};
    const Tolerance t = Get(
        WithArithmetic(arithmetic, [&](auto how) { return ToleranceFor(how, inner, options); }));
    return nb::make_tuple(t.worst_case, t.relative, t.noise);
  });
  m.def("error_bound", [](Text arithmetic, std::size_t inner) {
    return Get(WithArithmetic(arithmetic, [&](auto how) { return ErrorBound(how, inner); }));
  });
  m.def("accuracy", [](const Array<const double>& a, const Array<const double>& b,
                       const NamedSummation& named, const NamedOptions& named_options) {
    const Summation summation = SummationOf(named, std::get<1>(named_options));
    const MatmulOptions options = OptionsOf(named_options);
    nb::list results;
    for (const Accuracy& one : Get(Warning(
             [&] { return MeasureAccuracyOn(summation, MatrixOf(a), MatrixOf(b), options); }))) {
      results.append(nb::make_tuple(Name(one.algorithm), one.rms_bits, one.worst_bits));
    }
    return results;
  });
}

}  // namespace mixprec::python
