// The C ABI's numerics.
#include "c_api/boundary.h"
#include "mixprec/analysis/arithmetic.h"
#include "mixprec/c_analysis.h"
#include "mixprec/numerics/tolerance.h"

namespace mixprec::c_api {
namespace {

absl::StatusOr<RoundOptions> ToRounding(mixprec_rounding rounding, int saturate) {
  MIXPREC_ASSIGN_OR_RETURN(known,
                           ToEnum<Rounding>("rounding", rounding, MIXPREC_ROUND_TOWARD_ZERO + 1));
  return RoundOptions{known, saturate != 0};
}

absl::StatusOr<Scaling> ToScaling(mixprec_scaling scaling) {
  return ToEnum<Scaling>("scaling", scaling, std::size(kScalings));
}

absl::StatusOr<QuantizedBuffers> BuffersOf(const mixprec_quantized& given, const float* values) {
  MIXPREC_ASSIGN_OR_RETURN(element, ToDType(given.element));
  MIXPREC_ASSIGN_OR_RETURN(scaling, ToScaling(given.scaling));
  const std::size_t count = given.rows * given.columns;
  const ScaledFormat format(element, scaling);
  const std::size_t groups = GridOf(format, given.rows, given.columns).size();
  if ((count != 0 && (values == nullptr || given.codes == nullptr)) ||
      (groups != 0 && given.scales == nullptr))
    return detail::Invalid("the values, the codes or the scales are null");
  QuantizedBuffers buffers{format, given.rows, given.columns, {given.codes, count}, {}, {}};
  if (Info(scaling).scale == DType::kFloat32) {
    buffers.scales = {static_cast<float*>(given.scales), groups};
  } else {
    buffers.scale_codes = {static_cast<std::uint8_t*>(given.scales), groups};
  }
  return buffers;
}

MatrixView<float> ViewOf(mixprec_matrix m) {
  return {{m.values, m.rows * m.columns}, m.rows, m.columns, m.column_major != 0};
}

absl::Status MultiplyInto(mixprec_matrix lhs, mixprec_matrix rhs, const Arithmetic& how,
                          int threads, float* product) {
  MatmulOptions options;
  options.threads = threads;
  return Multiply(ViewOf(lhs), ViewOf(rhs), how, {product, lhs.rows * rhs.columns}, options);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

mixprec_status mixprec_round(const float* values, size_t count, mixprec_dtype dtype,
                             mixprec_rounding rounding, int saturate, float* rounded) {
  return Call({IfAny(count, values), IfAny(count, rounded)}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDType(dtype));
    MIXPREC_ASSIGN_OR_RETURN(how, ToRounding(rounding, saturate));
    return RoundAll({values, count}, known, {rounded, count}, how);
  });
}

mixprec_status mixprec_encode(const float* values, size_t count, mixprec_dtype dtype,
                              mixprec_rounding rounding, int saturate, void* codes) {
  return Call({IfAny(count, values), IfAny(count, codes)}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDType(dtype));
    MIXPREC_ASSIGN_OR_RETURN(how, ToRounding(rounding, saturate));
    if (Info(known).bits <= 8)
      return EncodeAll({values, count}, known,
                       absl::MakeSpan(static_cast<std::uint8_t*>(codes), count), how);
    return EncodeAll({values, count}, known,
                     absl::MakeSpan(static_cast<std::uint16_t*>(codes), count), how);
  });
}

mixprec_status mixprec_decode(const void* codes, size_t count, mixprec_dtype dtype, float* values) {
  return Call({IfAny(count, values), IfAny(count, codes)}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToDType(dtype));
    if (Info(known).bits <= 8)
      return DecodeAll(absl::MakeSpan(static_cast<const std::uint8_t*>(codes), count), known,
                       {values, count});
    return DecodeAll(absl::MakeSpan(static_cast<const std::uint16_t*>(codes), count), known,
                     {values, count});
  });
}

mixprec_status mixprec_scale_count(mixprec_scaling scaling, size_t rows, size_t columns,
                                   size_t* count) {
  return Call({count}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(known, ToScaling(scaling));
    return Give(GridOf({DType::kNone, known}, rows, columns).size(), count);
  });
}

mixprec_status mixprec_quantize(const float* values, int power_of_two,
                                mixprec_quantized* quantized) {
  return Call({quantized}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(out, BuffersOf(*quantized, values));
    if (power_of_two != 0) out.format.rounding = ScaleRounding::kPowerOfTwo;
    return Give(Quantize({values, out.codes.size()}, out), &quantized->tensor_scale);
  });
}

mixprec_status mixprec_dequantize(const mixprec_quantized* quantized, float* values) {
  return Call({quantized}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(in, BuffersOf(*quantized, values));
    return Dequantize({in.format, in.rows, in.columns, in.codes, in.scales, in.scale_codes},
                      quantized->tensor_scale, {values, in.codes.size()});
  });
}

mixprec_status mixprec_matmul(mixprec_matrix lhs, mixprec_matrix rhs, const char* arithmetic,
                              const mixprec_hardware* hardware, int32_t threads, float* product) {
  return Call({arithmetic, IfAny(lhs.rows * lhs.columns, lhs.values),
               IfAny(rhs.rows * rhs.columns, rhs.values), IfAny(lhs.rows * rhs.columns, product)},
              [&] {
                MIXPREC_ASSIGN_OR_RETURN(how, ParseArithmetic(arithmetic, ChipOf(hardware)));
                return MultiplyInto(lhs, rhs, how, threads, product);
              });
}

mixprec_status mixprec_linear_product(mixprec_matrix lhs, mixprec_matrix rhs, mixprec_product which,
                                      const mixprec_policy* policy,
                                      const mixprec_hardware* hardware, int32_t threads,
                                      float* product) {
  return Call(
      {policy, hardware, IfAny(lhs.rows * lhs.columns, lhs.values),
       IfAny(rhs.rows * rhs.columns, rhs.values), IfAny(lhs.rows * rhs.columns, product)},
      [&] {
        MIXPREC_ASSIGN_OR_RETURN(
            known, ToEnum<LinearProduct>("product", which, std::size(kLinearProducts)));
        MIXPREC_ASSIGN_OR_RETURN(model, Resolve(policy->value, {{}, hardware->profile}, {}));
        const ModulePlan& plan = model.unruled;
        return MultiplyInto(
            lhs, rhs,
            plan.ArithmeticFor(plan.region, {{lhs.rows, lhs.columns, rhs.columns, known}}), threads,
            product);
      });
}

mixprec_status mixprec_mma(mixprec_matrix a, mixprec_matrix b, const float* c,
                           mixprec_dtype operands, mixprec_dtype accumulator,
                           const mixprec_hardware* hardware, float* d) {
  return Call({hardware, IfAny(a.rows * a.columns, a.values), IfAny(b.rows * b.columns, b.values),
               IfAny(a.rows, c), IfAny(a.rows, d)},
              [&] {
                MIXPREC_ASSIGN_OR_RETURN(narrow, ToDType(operands));
                MIXPREC_ASSIGN_OR_RETURN(sums, ToDType(accumulator));
                return Mma(ViewOf(a), ViewOf(b), {c, a.rows}, narrow,
                           {TensorCoreOf(hardware->profile), sums}, {d, a.rows});
              });
}

mixprec_status mixprec_describe_summation(const mixprec_hardware* hardware, mixprec_dtype operands,
                                          char** phrase) {
  return Call({hardware, phrase}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(narrow, ToDType(operands));
    return Give(DescribeSummation({TensorCoreOf(hardware->profile)}, narrow), phrase);
  });
}

mixprec_status mixprec_measure_accuracy(const double* lhs, const double* rhs, mixprec_shape shape,
                                        const mixprec_hardware* hardware, int32_t threads,
                                        mixprec_accuracy_sink sink, void* user) {
  const MatrixView<double> left{{lhs, shape.rows * shape.inner}, shape.rows, shape.inner};
  const MatrixView<double> right{{rhs, shape.inner * shape.columns}, shape.inner, shape.columns};
  return Call({IfAny(left.values.size(), lhs), IfAny(right.values.size(), rhs)}, [&] {
    if (sink == nullptr) return detail::Invalid("the sink is null");
    MatmulOptions options;
    options.threads = threads;
    const Summation summation{hardware != nullptr ? TensorCoreOf(hardware->profile)
                                                  : TensorCore::kNone};
    MIXPREC_ASSIGN_OR_RETURN(algorithms, MeasureAccuracyOn(summation, left, right, options));
    MIXPREC_ASSIGN_OR_RETURN(recipes, MeasureRecipes(ChipOf(hardware), left, right, options));
    for (const Accuracy& one : algorithms)
      sink(Name(one.algorithm), one.rms_bits, one.worst_bits, user);
    for (const auto& [name, accuracy, obstacle] : recipes) {
      if (obstacle.empty()) sink(Name(name), accuracy.rms_bits, accuracy.worst_bits, user);
    }
    return absl::OkStatus();
  });
}

mixprec_status mixprec_tolerance_for(const char* arithmetic, size_t inner_dimension,
                                     const mixprec_hardware* hardware, mixprec_dtype result,
                                     mixprec_tolerance* tolerance) {
  return Call({arithmetic, tolerance}, [&] {
    MIXPREC_ASSIGN_OR_RETURN(how, ParseArithmetic(arithmetic, ChipOf(hardware)));
    MIXPREC_ASSIGN_OR_RETURN(rounded_to, ToDType(result));
    if (how.recipe.runs())
      return detail::Invalid("a recipe has no tolerance, since its error depends on the data");
    const ToleranceOptions options{SummationOf(how), rounded_to};
    MIXPREC_ASSIGN_OR_RETURN(found, how.operands != DType::kNone
                                        ? ToleranceFor(how.operands, inner_dimension, options)
                                        : ToleranceFor(how.algorithm, inner_dimension, options));
    return Give(mixprec_tolerance{found.worst_case, found.relative, found.noise}, tolerance);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace mixprec::c_api
