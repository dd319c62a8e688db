// Emulated products and their errors, on contiguous arrays that the Python side has made.
#include <chrono>

#include "mixprec/analysis/arithmetic.h"
#include "mixprec/numerics/tolerance.h"
#include "numerics/option_names.h"
#include "python/arrays.h"
#include "python/record.h"

namespace mixprec::python {
namespace {

// Runs Python's signal handlers now and then, so that Ctrl-C ends a long call.
MatmulOptions Interruptible(MatmulOptions options) {
  using Clock = std::chrono::steady_clock;
  options.stop = [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(100)) return false;
    const nb::gil_scoped_acquire gil;
    last = Clock::now();
    return PyErr_CheckSignals() != 0;
  };
  return options;
}

// From the address of torch_parallel_for, which is in PyTorch's stable C ABI.
decltype(MatmulOptions::pool) PoolAt(std::uintptr_t address) {
  using Run = std::function<void()>;
  using Body = void (*)(std::int64_t, std::int64_t, void*);
  using ParallelFor = std::int32_t (*)(std::int64_t, std::int64_t, std::int64_t, Body, void*);
  return [address](std::size_t threads, Run run) {
    const Body body = [](auto /*begin*/, auto /*end*/, void* it) { (*static_cast<Run*>(it))(); };
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (reinterpret_cast<ParallelFor>(address)(0, static_cast<std::int64_t>(threads), 1, body,
                                               &run))
      run();
  };
}

// Calls `use` with the algorithm or the dtype that `arithmetic` names.
template <typename Use>
auto WithArithmetic(Text arithmetic, Use use) {
  const Arithmetic how = Get(ParseArithmetic(arithmetic, nullptr));
  if (how.recipe.runs()) Raise("this takes an algorithm or a dtype, and no recipe");
  return how.operands != DType::kNone ? use(how.operands) : use(how.algorithm);
}

DType OperandsOf(Precision algorithm) { return Info(algorithm).operand; }
DType OperandsOf(DType dtype) { return dtype; }

// In either order in memory, since a layer's products take transposes.
using Matrix = nb::ndarray<const float, nb::ndim<2>, nb::any_contig, nb::device::cpu>;

MatrixView<float> ViewOf(const Matrix& m) {
  return {{m.data(), m.size()}, m.shape(0), m.shape(1), m.stride(1) != 1};
}

// The algorithms, and then the recipes that the chip runs.
nb::typed<nb::dict, nb::str, RecipeAccuracy> MeasureAll(const Array<const double>& a,
                                                        const Array<const double>& b,
                                                        const Hardware* chip,
                                                        const Summation& summation,
                                                        const MatmulOptions& given) {
  const MatmulOptions options = Interruptible(given);
  nb::dict results;
  for (const Accuracy& one : Get(WithoutGil(
           [&] { return MeasureAccuracyOn(summation, MatrixOf(a), MatrixOf(b), options); })))
    results[Name(one.algorithm)] = RecipeAccuracy{one.rms_bits, one.worst_bits};
  for (const MeasuredRecipe& one :
       Get(WithoutGil([&] { return MeasureRecipes(chip, MatrixOf(a), MatrixOf(b), options); }))) {
    if (one.obstacle.empty()) results[Name(one.name)] = RecipeAccuracy(one.accuracy);
  }
  return results;
}

}  // namespace

void BindProducts(nb::module_& m) {
  const auto hardware = "hardware"_a.none();
  nb::class_<Summation>(m, "Summation")
      .def(
          "__init__",
          [](Summation* self, const Hardware* chip, DType accumulator, bool fast,
             const std::string& instruction, const std::optional<Text>& rounding) {
            Summation summation{chip != nullptr ? chip->tensor_core : TensorCore::kNone,
                                accumulator, fast, instruction};
            if (rounding) summation.tf32_rounding = Get(detail::ParseRounding(*rounding));
            new (self) Summation(std::move(summation));
          },
          hardware, "accumulator"_a, "fast_accumulation"_a, "instruction"_a,
          "tf32_rounding"_a.none());
  nb::class_<MatmulOptions>(m, "MatmulOptions")
      .def(
          "__init__",
          [](MatmulOptions* self, int threads, Text split, Text rounding, std::uintptr_t pool) {
            new (self) MatmulOptions{
                Get(detail::ParseSplit(split)), {Get(detail::ParseRounding(rounding))}, threads};
            if (pool != 0) self->pool = PoolAt(pool);
          },
          "threads"_a, "split"_a = "xla", "rounding"_a = "even", "pool"_a = 0);

  m.def(
      "mma",
      [](const Array<const float>& a, const Array<const float>& b, const Array<const float>& c,
         DType operands, const Summation& summation, const Array<float>& d) {
        Check(WithoutGil([&] {
          return Mma(MatrixOf(a), MatrixOf(b), SpanOf(c), operands, summation, SpanOf(d),
                     Interruptible({}));
        }));
      },
      "a"_a, "b"_a, "c"_a, "operands"_a, "summation"_a, "d"_a);
  m.def(
      "matmul",
      [](const Array<const float>& a, const Array<const float>& b, Text arithmetic,
         const Summation& summation, const MatmulOptions& options, const Array<float>& product) {
        Check(WithArithmetic(arithmetic, [&](auto how) {
          return WithoutGil([&] {
            return Matmul(MatrixOf(a), MatrixOf(b), how, summation, SpanOf(product),
                          Interruptible(options));
          });
        }));
      },
      "a"_a, "b"_a, "arithmetic"_a, "summation"_a, "options"_a, "product"_a);
  m.def(
      "recipe_arithmetic",
      [](const Policy& policy, const Hardware* chip) {
        return Get(RecipeArithmetic(policy.RequestedRecipe().value, chip));
      },
      "policy"_a, hardware);
  m.def(
      "multiply",
      [](const Matrix& a, const Matrix& b, const Arithmetic& how, const MatmulOptions& options,
         const Array<float>& product) {
        Check(WithoutGil([&] {
          return Multiply(ViewOf(a), ViewOf(b), how, SpanOf(product), Interruptible(options));
        }));
      },
      "a"_a, "b"_a, "arithmetic"_a, "options"_a, "product"_a);
  m.def(
      "narrow_operand",
      [](const Array<const float>& lines, bool is_right, const Arithmetic& how,
         const MatmulOptions& options, const Array<float>& narrowed) {
        const std::size_t inner = lines.shape(lines.ndim() - 1);
        Check(WithoutGil([&] {
          return NarrowOperand(SpanOf(lines), inner, is_right, how, SpanOf(narrowed), options);
        }));
      },
      "lines"_a, "is_right"_a, "arithmetic"_a, "options"_a, "narrowed"_a);

  m.def(
      "describe_summation",
      [](Text arithmetic, const Summation& summation) {
        return WithArithmetic(
            arithmetic, [&](auto how) { return DescribeSummation(summation, OperandsOf(how)); });
      },
      "arithmetic"_a, "summation"_a);
  nb::class_<Tolerance>(m, "Tolerance")
      .def_ro("worst_case", &Tolerance::worst_case)
      .def_ro("relative", &Tolerance::relative)
      .def_ro("noise", &Tolerance::noise);
  m.def(
      "tolerance",
      [](Text arithmetic, std::size_t inner, const Summation& summation, DType result, bool exact) {
        return Get(WithArithmetic(arithmetic, [&](auto how) {
          return ToleranceFor(how, inner, {summation, result, exact});
        }));
      },
      "arithmetic"_a, "inner"_a, "summation"_a, "result"_a, "exact_operands"_a);
  m.def(
      "error_bound",
      [](Text arithmetic, std::size_t inner) {
        return Get(WithArithmetic(arithmetic, [&](auto how) { return ErrorBound(how, inner); }));
      },
      "arithmetic"_a, "inner"_a);
  Record<RecipeAccuracy>(
      m, "Accuracy",
      "-log2 of a product's relative error: in the Frobenius norm, and at its largest.")
      .Field("rms_bits", &RecipeAccuracy::rms_bits)
      .Field("worst_bits", &RecipeAccuracy::worst_bits);
  m.def("accuracy", MeasureAll, "a"_a, "b"_a, hardware, "summation"_a, "options"_a);
}

}  // namespace mixprec::python
