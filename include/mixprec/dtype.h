// Element types: one row of defining parameters each, from which the limits are derived.
#ifndef MIXPREC_DTYPE_H_
#define MIXPREC_DTYPE_H_

#include <cstdint>

#include "mixprec/detail/table.h"
#include "mixprec/enum_set.h"

namespace mixprec {

// These numbers are shared with the C ABI: append, never renumber.
enum class DType : std::uint8_t {
  kNone = 0,  // No dtype, or one that mixprec does not know. Never cast.
  kFloat64 = 1,
  kFloat32 = 2,
  kTf32 = 3,
  kFloat16 = 4,
  kBFloat16 = 5,
  kFloat8E3m4 = 6,
  kFloat8E4m3 = 7,
  kFloat8E4m3fn = 8,
  kFloat8E4m3fnuz = 9,
  kFloat8E4m3b11fnuz = 10,
  kFloat8E5m2 = 11,
  kFloat8E5m2fnuz = 12,
  kFloat8E8m0fnu = 13,
  kFloat6E2m3fn = 14,
  kFloat6E3m2fn = 15,
  kFloat4E2m1fn = 16,
  kBool = 17,
  kInt8 = 18,
  kInt16 = 19,
  kInt32 = 20,
  kInt64 = 21,
  kUInt8 = 22,
  kUInt16 = 23,
  kUInt32 = 24,
  kUInt64 = 25,
  kComplex32 = 26,
  kComplex64 = 27,
  kComplex128 = 28,
  kInt4 = 29,
};
using DTypeSet = EnumSet<DType>;

// What a floating-point format does with its extreme codes.
enum class Encoding : std::uint8_t {
  kNotFloat = 0,
  kIeee = 1,    // The top exponent holds the infinities and NaNs.
  kFn = 2,      // No infinity; the all-ones code is NaN.
  kFnuz = 3,    // No infinity; the code of -0 is NaN.
  kFinite = 4,  // Every code is a number.
  kScale = 5,   // Powers of two alone: no sign and no zero; the all-ones code is NaN.
};

// The limits are meaningful for floating-point rows only.
struct DTypeInfo {
  DType id;
  const char* name;
  int bits;
  int exponent_bits;
  int mantissa_bits;  // Stored, so without the leading one.
  int bias;
  Encoding encoding;
  // Other projects' names; "" where there is none. `numpy` includes ml_dtypes.
  const char* torch;
  const char* xla;
  const char* mlir;
  const char* onnx;
  const char* numpy;

  [[nodiscard]] constexpr bool HasInfinity() const { return encoding == Encoding::kIeee; }
  [[nodiscard]] constexpr bool HasNan() const { return encoding != Encoding::kFinite; }
  [[nodiscard]] constexpr bool HasSign() const { return encoding != Encoding::kScale; }
  [[nodiscard]] constexpr bool HasNegativeZero() const {
    return HasSign() && encoding != Encoding::kFnuz;
  }

  // The code of the largest finite value.
  [[nodiscard]] constexpr std::uint64_t MaxCode() const {
    const std::uint64_t ones = (std::uint64_t{1} << (exponent_bits + mantissa_bits)) - 1;
    if (HasInfinity()) return ones - (std::uint64_t{1} << mantissa_bits);
    return encoding == Encoding::kFn || encoding == Encoding::kScale ? ones - 1 : ones;
  }
  [[nodiscard]] constexpr double Max() const {
    const std::uint64_t fraction = MaxCode() & ((std::uint64_t{1} << mantissa_bits) - 1);
    return (1 + static_cast<double>(fraction) * Epsilon()) *
           Pow2(static_cast<int>(MaxCode() >> mantissa_bits) - bias);
  }
  [[nodiscard]] constexpr double Lowest() const { return HasSign() ? -Max() : MinNormal(); }
  [[nodiscard]] constexpr double MinNormal() const { return Pow2(HasSign() ? 1 - bias : -bias); }
  [[nodiscard]] constexpr double MinSubnormal() const { return MinNormal() * Epsilon(); }
  // The distance from 1 to the next value.
  [[nodiscard]] constexpr double Epsilon() const { return Pow2(-mantissa_bits); }

 private:
  static constexpr double Pow2(int exponent) {
    double result = 1;
    for (; exponent > 0; --exponent) result *= 2;
    for (; exponent < 0; ++exponent) result /= 2;
    return result;
  }
};

// clang-format off
inline constexpr DTypeInfo kDTypes[] = {
  // id                       name                bits  e   m  bias  encoding             torch               xla              mlir             onnx              numpy
  {DType::kNone,              "none",                0,  0,  0,    0, Encoding::kNotFloat, "",                 "",              "",              "",               ""},
  {DType::kFloat64,           "float64",            64, 11, 52, 1023, Encoding::kIeee,     "float64",          "f64",           "f64",           "DOUBLE",         "float64"},
  {DType::kFloat32,           "float32",            32,  8, 23,  127, Encoding::kIeee,     "float32",          "f32",           "f32",           "FLOAT",          "float32"},
  {DType::kTf32,              "tf32",               19,  8, 10,  127, Encoding::kIeee,     "",                 "",              "tf32",          "",               ""},
  {DType::kFloat16,           "float16",            16,  5, 10,   15, Encoding::kIeee,     "float16",          "f16",           "f16",           "FLOAT16",        "float16"},
  {DType::kBFloat16,          "bfloat16",           16,  8,  7,  127, Encoding::kIeee,     "bfloat16",         "bf16",          "bf16",          "BFLOAT16",       "bfloat16"},
  {DType::kFloat8E3m4,        "float8_e3m4",         8,  3,  4,    3, Encoding::kIeee,     "",                 "f8e3m4",        "f8E3M4",        "",               "float8_e3m4"},
  {DType::kFloat8E4m3,        "float8_e4m3",         8,  4,  3,    7, Encoding::kIeee,     "",                 "f8e4m3",        "f8E4M3",        "",               "float8_e4m3"},
  {DType::kFloat8E4m3fn,      "float8_e4m3fn",       8,  4,  3,    7, Encoding::kFn,       "float8_e4m3fn",    "f8e4m3fn",      "f8E4M3FN",      "FLOAT8E4M3FN",   "float8_e4m3fn"},
  {DType::kFloat8E4m3fnuz,    "float8_e4m3fnuz",     8,  4,  3,    8, Encoding::kFnuz,     "float8_e4m3fnuz",  "f8e4m3fnuz",    "f8E4M3FNUZ",    "FLOAT8E4M3FNUZ", "float8_e4m3fnuz"},
  {DType::kFloat8E4m3b11fnuz, "float8_e4m3b11fnuz",  8,  4,  3,   11, Encoding::kFnuz,     "",                 "f8e4m3b11fnuz", "f8E4M3B11FNUZ", "",               "float8_e4m3b11fnuz"},
  {DType::kFloat8E5m2,        "float8_e5m2",         8,  5,  2,   15, Encoding::kIeee,     "float8_e5m2",      "f8e5m2",        "f8E5M2",        "FLOAT8E5M2",     "float8_e5m2"},
  {DType::kFloat8E5m2fnuz,    "float8_e5m2fnuz",     8,  5,  2,   16, Encoding::kFnuz,     "float8_e5m2fnuz",  "f8e5m2fnuz",    "f8E5M2FNUZ",    "FLOAT8E5M2FNUZ", "float8_e5m2fnuz"},
  {DType::kFloat8E8m0fnu,     "float8_e8m0fnu",      8,  8,  0,  127, Encoding::kScale,    "float8_e8m0fnu",   "f8e8m0fnu",     "f8E8M0FNU",     "FLOAT8E8M0",     "float8_e8m0fnu"},
  {DType::kFloat6E2m3fn,      "float6_e2m3fn",       6,  2,  3,    1, Encoding::kFinite,   "",                 "f6e2m3fn",      "f6E2M3FN",      "",               "float6_e2m3fn"},
  {DType::kFloat6E3m2fn,      "float6_e3m2fn",       6,  3,  2,    3, Encoding::kFinite,   "",                 "f6e3m2fn",      "f6E3M2FN",      "",               "float6_e3m2fn"},
  {DType::kFloat4E2m1fn,      "float4_e2m1fn",       4,  2,  1,    1, Encoding::kFinite,   "float4_e2m1fn_x2", "f4e2m1fn",      "f4E2M1FN",      "FLOAT4E2M1",     "float4_e2m1fn"},
  {DType::kBool,              "bool",                8,  0,  0,    0, Encoding::kNotFloat, "bool",             "pred",          "i1",            "BOOL",           "bool"},
  {DType::kInt8,              "int8",                8,  0,  0,    0, Encoding::kNotFloat, "int8",             "s8",            "i8",            "INT8",           "int8"},
  {DType::kInt16,             "int16",              16,  0,  0,    0, Encoding::kNotFloat, "int16",            "s16",           "i16",           "INT16",          "int16"},
  {DType::kInt32,             "int32",              32,  0,  0,    0, Encoding::kNotFloat, "int32",            "s32",           "i32",           "INT32",          "int32"},
  {DType::kInt64,             "int64",              64,  0,  0,    0, Encoding::kNotFloat, "int64",            "s64",           "i64",           "INT64",          "int64"},
  {DType::kUInt8,             "uint8",               8,  0,  0,    0, Encoding::kNotFloat, "uint8",            "u8",            "ui8",           "UINT8",          "uint8"},
  {DType::kUInt16,            "uint16",             16,  0,  0,    0, Encoding::kNotFloat, "uint16",           "u16",           "ui16",          "UINT16",         "uint16"},
  {DType::kUInt32,            "uint32",             32,  0,  0,    0, Encoding::kNotFloat, "uint32",           "u32",           "ui32",          "UINT32",         "uint32"},
  {DType::kUInt64,            "uint64",             64,  0,  0,    0, Encoding::kNotFloat, "uint64",           "u64",           "ui64",          "UINT64",         "uint64"},
  {DType::kComplex32,         "complex32",          32,  0,  0,    0, Encoding::kNotFloat, "complex32",        "",              "complex<f16>",  "",               ""},
  {DType::kComplex64,         "complex64",          64,  0,  0,    0, Encoding::kNotFloat, "complex64",        "c64",           "complex<f32>",  "COMPLEX64",      "complex64"},
  {DType::kComplex128,        "complex128",        128,  0,  0,    0, Encoding::kNotFloat, "complex128",       "c128",          "complex<f64>",  "COMPLEX128",     "complex128"},
  {DType::kInt4,              "int4",                4,  0,  0,    0, Encoding::kNotFloat, "int4",             "s4",            "i4",            "INT4",           "int4"},
};
// clang-format on
static_assert(detail::InEnumOrder(kDTypes));

constexpr const DTypeInfo& Info(DType dtype) { return detail::RowOf(kDTypes, dtype); }
constexpr const char* Name(DType dtype) { return Info(dtype).name; }

namespace detail {
inline constexpr DTypeSet kFloats = [] {
  DTypeSet floats;
  for (const DTypeInfo& row : kDTypes) {
    if (row.encoding != Encoding::kNotFloat) floats.Insert(row.id);
  }
  return floats;
}();
}  // namespace detail

// True for the real floating-point types; complex types are not among them.
constexpr bool IsFloat(DType dtype) { return detail::kFloats.Contains(dtype); }

// True if `wide` has every value of `narrow`, counting infinities, NaN and -0.
constexpr bool Holds(DType wide, DType narrow) {
  if (!IsFloat(wide) || !IsFloat(narrow)) return wide == narrow;
  const DTypeInfo& w = Info(wide);
  const DTypeInfo& n = Info(narrow);
  return w.mantissa_bits >= n.mantissa_bits && w.Max() >= n.Max() &&
         w.MinSubnormal() <= n.MinSubnormal() && (w.HasInfinity() || !n.HasInfinity()) &&
         (w.HasNan() || !n.HasNan()) && (w.HasSign() || !n.HasSign()) &&
         (w.HasNegativeZero() || !n.HasNegativeZero());
}

}  // namespace mixprec

#endif  // MIXPREC_DTYPE_H_
