// Tensor cores on vectors. Each lane has one column of the result. A sum that meets an infinity, a
// NaN or an extreme exponent is marked as wild, and is done again by wide_unit.cc.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "numerics/dispatch.h"
#include "numerics/lanes.h"
#include "numerics/panels.h"
#include "numerics/scalar_unit.h"

namespace mixprec::detail {
namespace {

// While each block's largest product is within 2^+-kTameProduct, and the sum starts within
// 2^+-kTameSum, no float here overflows, and none that matters underflows.
constexpr int kTameProduct = 64;
constexpr int kTameSum = 96;
constexpr int kLeastExponent = -100;
// What stands for the exponent of zero, and of a value that is not finite.
constexpr int kZeroMark = -1000;
constexpr int kSpecialMark = 4000;

// As 16 bits. Two such fit in a lane, so that one instruction adds the exponents of two vectors.
inline std::uint32_t ShortExponent(float x, int least, int bias) {
  const std::uint32_t size = BitsOf(x) & 0x7FFFFFFFU;
  int exponent = std::max(static_cast<int>(size >> 23U) - 127, least);
  // Only a tiny scale takes the exponent below float32's normal ones.
  exponent = size >= 0x7F800000U || exponent < -126 ? kSpecialMark : exponent;
  exponent = size == 0 ? kZeroMark : exponent;
  return static_cast<std::uint32_t>(exponent + bias) & 0xFFFFU;
}

// What a narrow scale adds to the least exponent of its elements.
inline int ShiftOf(float power) { return static_cast<int>(BitsOf(power) >> 23U) - 127; }

// The operands of one strip. Each row of `b` has two vectors, and then their exponents.
struct Strip {
  const float* a;
  const std::uint32_t* a_exponents;
  const std::uint32_t* b;
  std::size_t depth;
};

// kRows x two vectors of sums. kGroup products share an exponent.
template <std::size_t kBytes, MmaPath kPath, std::size_t kGroup, bool kFloat16>
class StripAdder {
  using L = Lanes<kBytes>;
  using Floats = typename L::Floats;
  using Bits = typename L::Bits;
  using Shorts = typename VectorTypes<kBytes>::Shorts;
  using ShortBits = typename VectorTypes<kBytes>::ShortBits;

 public:
  static constexpr std::size_t kLanes = kBytes / sizeof(float);
  static constexpr std::size_t kRows = kBytes == 64 ? 4 : 2;

  [[gnu::always_inline]] StripAdder(const Unit& unit, const Strip& strip)
      : strip_(strip),
        bits_(static_cast<std::uint32_t>(unit.model->fraction_bits)),
        result_mask_(~0U << static_cast<unsigned>(23 - unit.model->result_bits)),
        least_(static_cast<std::int16_t>(127 + std::max(unit.Floor(), kLeastExponent))) {
    for (ShortBits& one : lowest_) one = ~ShortBits{};
  }

  // Writes the new sums, with NaN for a wild one. Rows are `width` apart.
  [[gnu::always_inline]] void Add(const float* sums, std::size_t width, float* out) {
    Floats c[kRows][2];
    Bits wild[kRows][2];
    ForEach([&](auto i, auto v) {
      c[i][v] = Load<Floats>(sums + i * width + v * kLanes);
      const Bits size = L::template As<Bits>(c[i][v]) & ~L::kSign;
      wild[i][v] =
          ((127 + kTameSum) * L::kOne - size) | ((size - (127 - kTameSum) * L::kOne) & (0U - size));
    });
    constexpr bool kHasHalves = kPath == MmaPath::kViaFloat16 || kPath == MmaPath::kAmdFp8;
    for (std::size_t k = 0; k < strip_.depth; k += kHasHalves ? 2 * kGroup : kGroup) {
      if constexpr (kPath == MmaPath::kNvidia) {
        AddAsNvidia(k, c, wild);
      } else if constexpr (kPath == MmaPath::kViaFloat16) {
        Floats own[kRows][2] = {};
        AddAsNvidia(k, own, wild);
        AddAsNvidia(k + kGroup, own, wild);
        ForEach([&](auto i, auto v) { c[i][v] = Result(own[i][v] + c[i][v], wild[i][v]); });
      } else {
        AddAsAmd(k, c);
      }
    }
    ForEach([&](auto i, auto v) {
      const Bits high = Half(L::template As<Bits>(highest_[i]), v);
      const Bits low = Half(L::template As<Bits>(lowest_[i]), v);
      wild[i][v] |= (127 + kTameProduct - high) | (low - (127 - kTameProduct - kZeroMark / 2));
      const Bits marked = L::template As<Bits>(c[i][v]) | L::IfNegative(wild[i][v]);
      std::memcpy(out + i * width + v * kLanes, &marked, kBytes);
    });
  }

 private:
  template <typename Vector>
  [[gnu::always_inline]] static Vector Load(const void* from) {
    Vector vector;
    std::memcpy(&vector, from, kBytes);
    return vector;
  }

  template <typename Visit>
  [[gnu::always_inline]] static void ForEach(Visit visit) {
#pragma GCC unroll 8
    for (std::size_t n = 0; n < 2 * kRows; ++n) visit(n / 2, n % 2);
  }

  [[gnu::always_inline]] static Bits Half(Bits pairs, std::size_t v) {
    return v == 0 ? pairs & 0xFFFF : pairs >> 16U;
  }

  // In the accumulator's dtype. Overflow sets the sign bit of `wild`.
  [[gnu::always_inline]] static Floats Result(Floats x, Bits& wild) {
    if constexpr (kFloat16) {
      x = L::ToFloat16(x);
      wild |= (127 + 15) * L::kOne - L::Exponent(x);
    }
    return x;
  }

  // The largest exponent among the products from `start`.
  [[gnu::always_inline]] void FindExponents(std::size_t start, Bits (&exponents)[kRows][2]) {
    Shorts largest[kRows];
#pragma GCC unroll 32
    for (std::size_t k = 0; k < kGroup; ++k) {
      const auto of_b = Load<Shorts>(strip_.b + ((start + k) * 3 + 2) * kLanes);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kRows; ++i) {
        const Bits of_a = Bits{} + strip_.a_exponents[i * strip_.depth + start + k];
        const Shorts sum = L::template As<Shorts>(of_a) + of_b;
        largest[i] = k == 0 ? sum : L::Max(largest[i], sum);
      }
    }
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kRows; ++i) {
      highest_[i] = L::Max(highest_[i], largest[i]);
      // A block of zeros wraps around to a large number.
      lowest_[i] = L::Min(lowest_[i], L::template As<ShortBits>(largest[i] - kZeroMark / 2));
      const auto raised = L::template As<Bits>(L::Max(largest[i], Shorts{} + least_));
      exponents[i][0] = raised << 23U;
      exponents[i][1] = raised >> 16U << 23U;
    }
  }

  // Adds `kCount` products, each cut to a multiple of 2^(exponent - bits), in those units.
  template <std::size_t kCount>
  [[gnu::always_inline]] void AddCut(std::size_t start, const Bits (&exponents)[kRows][2],
                                     Bits (&sums)[kRows][2]) const {
    Floats scales[kRows][2];
    ForEach([&](auto i, auto v) { scales[i][v] = L::Scale(exponents[i][v], bits_); });
#pragma GCC unroll 1
    for (std::size_t k = start; k < start + kCount; ++k) {
      ForEach([&](auto i, auto v) {
        const auto b = Load<Floats>(strip_.b + (k * 3 + v) * kLanes);
        sums[i][v] += L::Truncated(strip_.a[i * strip_.depth + k] * b * scales[i][v]);
      });
    }
  }

  [[gnu::always_inline]] void AddAsNvidia(std::size_t k, Floats (&c)[kRows][2],
                                          Bits (&wild)[kRows][2]) {
    Bits exponents[kRows][2];
    Bits first[kRows][2];
    Bits second[kRows][2] = {};
    FindExponents(k, exponents);
    ForEach([&](auto i, auto v) {
      Bits of_c = L::Exponent(c[i][v]);
      if constexpr (kFloat16) of_c = L::Max(of_c, L::IfNegative(0U - of_c) & (127 - 14) * L::kOne);
      exponents[i][v] = L::Max(exponents[i][v], of_c);
      first[i][v] = L::Truncated(c[i][v] * L::Scale(exponents[i][v], bits_));
    });
    constexpr bool kMayWrap = kGroup > 8;
    AddCut<kMayWrap ? kGroup / 2 : kGroup>(k, exponents, first);
    if constexpr (kMayWrap) AddCut<kGroup / 2>(k + kGroup / 2, exponents, second);
    ForEach([&](auto i, auto v) {
      Bits sum = L::template CutSum<kMayWrap, kFloat16>(first[i][v], second[i][v]);
      if constexpr (!kFloat16) sum &= result_mask_;
      c[i][v] =
          Result(L::template As<Floats>(sum) * L::Unscale(exponents[i][v], bits_), wild[i][v]);
    });
  }

  [[gnu::always_inline]] void AddAsAmd(std::size_t k, Floats (&c)[kRows][2]) {
    constexpr bool kIsFp8 = kPath == MmaPath::kAmdFp8;
    Bits exponents[kRows][2];
    Bits sums[kRows][2] = {};
    FindExponents(k, exponents);
    AddCut<kGroup>(k, exponents, sums);
    if constexpr (kIsFp8) {
      Bits odd_exponents[kRows][2];
      Bits odd[kRows][2] = {};
      FindExponents(k + kGroup, odd_exponents);
      AddCut<kGroup>(k + kGroup, odd_exponents, odd);
      ForEach([&](auto i, auto v) {
        const Bits larger = L::Max(exponents[i][v], odd_exponents[i][v]);
        sums[i][v] = L::ShiftedDown(sums[i][v], (larger - exponents[i][v]) >> 23U) +
                     L::ShiftedDown(odd[i][v], (larger - odd_exponents[i][v]) >> 23U);
        exponents[i][v] = larger;
      });
    }
    ForEach([&](auto i, auto v) {
      c[i][v] = L::template AddAsAmd<kIsFp8>(sums[i][v], exponents[i][v], c[i][v]);
    });
  }

  Strip strip_;
  std::uint32_t bits_;
  std::uint32_t result_mask_;
  std::int16_t least_;
  // The range of the blocks' exponents so far.
  Shorts highest_[kRows] = {};
  ShortBits lowest_[kRows];
};

template <MmaPath kPath, std::size_t kGroup, bool kFloat16>
void AddPanels(const Unit& unit, const Panels<float>& panels, std::uint32_t* scratch,
               float* fresh) {
  Vectorized([unit, p = panels, scratch, fresh](auto bytes) {
    using Adder = StripAdder<bytes, kPath, kGroup, kFloat16>;
    constexpr std::size_t kLanes = Adder::kLanes;
    std::uint32_t* b = scratch;
    std::uint32_t* a_exponents = scratch + p.depth * 3 * kLanes;
    const int least_a = unit.least_exponent[0];
    const int least_b = unit.least_exponent[1];
    const std::size_t count = p.height * p.depth;
    const std::size_t run = p.left_powers != nullptr ? kScaleRun : count;
    for (std::size_t start = 0; start < count; start += run) {
      const int least =
          least_a + (p.left_powers != nullptr ? ShiftOf(p.left_powers[start / run]) : 0);
#pragma omp simd
      for (std::size_t n = start; n < start + run; ++n)
        a_exponents[n] = ShortExponent(p.left[n], least, 127) * 0x10001U;
    }
    float unscaled[2 * kLanes];
    std::fill_n(unscaled, 2 * kLanes, 1);
    for (std::size_t j = 0; j < p.columns; j += 2 * kLanes) {
      for (std::size_t k = 0; k < p.depth; ++k) {
        const float* row = p.right + k * p.width + j;
        const float* powers =
            p.right_powers != nullptr ? p.right_powers + k / kScaleRun * p.width + j : unscaled;
        const auto exponent = [&](std::size_t n) {
          return ShortExponent(row[n], least_b + ShiftOf(powers[n]), 0);
        };
        std::memcpy(b + k * 3 * kLanes, row, 2 * bytes);
#pragma omp simd
        for (std::size_t n = 0; n < kLanes; ++n)
          b[(k * 3 + 2) * kLanes + n] = exponent(n) | exponent(kLanes + n) << 16U;
      }
      for (std::size_t i = 0; i < p.rows; i += Adder::kRows) {
        Adder(unit, {p.left + i * p.depth, a_exponents + i * p.depth, b, p.depth})
            .Add(p.sums + i * p.width + j, p.width, fresh + i * p.width + j);
      }
    }
  });
}

using Kernel = void (*)(const Unit&, const Panels<float>&, std::uint32_t*, float*);

// Only the shapes of the table's rows are compiled.
template <std::size_t kRow = 0>
Kernel AdderFor(const Unit& unit) {
  constexpr MmaModel kModel = kMmaModels[kRow];
  constexpr auto kGroup =
      static_cast<std::size_t>(kModel.path == MmaPath::kAmdFp8 ? kModel.block / 2 : kModel.block);
  if constexpr (kRow + 1 < std::size(kMmaModels)) {
    if (unit.model != &kMmaModels[kRow]) return AdderFor<kRow + 1>(unit);
  }
  if constexpr (kModel.path == MmaPath::kNvidia || kModel.path == MmaPath::kViaFloat16) {
    if (unit.AddsInFloat16()) return AddPanels<kModel.path, kGroup, true>;
  }
  return AddPanels<kModel.path, kGroup, false>;
}

// A guess from the first rows. Such products are all wild, and CPUs take long over subnormal
// floats.
bool SeemsTiny(const Panels<float>& p) {
  const auto largest = [](const float* x, std::size_t count) {
    std::uint32_t size = 0;
    for (std::size_t i = 0; i < count; ++i) size = std::max(size, BitsOf(x[i]) & 0x7FFFFFFFU);
    return double{FloatOf(size)};
  };
  const double product = largest(p.left, p.depth) * largest(p.right, p.columns);
  return product > 0 && product < std::ldexp(1, -kTameProduct);
}

}  // namespace

void AddByUnit(const Unit& unit, const Panels<float>& panels, UnitScratch& scratch) {
  constexpr std::size_t kMostLanes = 16;
  std::vector<std::uint32_t>& exponents = scratch.exponents;
  exponents.resize(panels.depth * (3 * kMostLanes + panels.height) + kMostLanes);
  // From the start of a cache line.
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(exponents.data()) % 64 / 4;
  scratch.fresh.resize(panels.height * panels.width);
  if (SeemsTiny(panels)) {
    std::fill(scratch.fresh.begin(), scratch.fresh.end(), NanOf(unit));
  } else {
    AdderFor(unit)(unit, panels, exponents.data() + skipped, scratch.fresh.data());
  }
  AddByWideUnit(unit, panels, scratch);
  for (std::size_t i = 0; i < panels.rows; ++i)
    std::copy_n(&scratch.fresh[i * panels.width], panels.columns, panels.sums + i * panels.width);
}

}  // namespace mixprec::detail
