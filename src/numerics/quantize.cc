#include "mixprec/numerics/quantize.h"

#include <algorithm>
#include <cmath>

#include "mixprec/rules/recipe_problems.h"
#include "numerics/dispatch.h"
#include "numerics/divided.h"
#include "numerics/float_mode.h"
#include "numerics/groups.h"
#include "numerics/scale_rules.h"
#include "numerics/work.h"

namespace mixprec {
namespace detail {
namespace {

// So many values at a time, so that their second reading comes from the cache.
constexpr std::size_t kStretch = 2048;

[[gnu::always_inline]] inline std::uint32_t Largest(const float* x, std::size_t count) {
  std::int32_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (std::size_t i = 0; i < count; ++i) {
    const auto size = static_cast<std::int32_t>(BitsOf(x[i]) & 0x7FFFFFFF);
    largest = size > largest ? size : largest;
  }
  return static_cast<std::uint32_t>(largest);
}

[[gnu::always_inline]] inline void Scale(const float* x, std::size_t count, float multiplier,
                                         float* out) {
  const std::uint32_t mask = std::isnan(multiplier) ? 0 : ~0U;
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) out[i] = FloatOf(BitsOf(x[i] * multiplier) & mask);
}

[[gnu::always_inline]] inline void Cast(const Codec& codec, const float* x, std::size_t count,
                                        std::uint8_t* codes) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i)
    codes[i] = static_cast<std::uint8_t>(codec.Encode(BitsOf(x[i])));
}

// Calls `visit(block, start, size)`. Whole blocks have a size that the compiler knows.
template <std::size_t kBlock, typename Visit>
[[gnu::always_inline]] inline void ForEachBlock(std::size_t count, Visit visit) {
  const std::size_t whole = count / kBlock;
  for (std::size_t block = 0; block < whole; ++block) visit(block, block * kBlock, kBlock);
  if (count % kBlock != 0) visit(whole, whole * kBlock, count % kBlock);
}

struct Job {
  const float* values;
  std::size_t rows;
  std::size_t columns;
  Codec codec;
  std::uint8_t* codes;
};

// One scale for each `height` x `length` values.
template <typename Rule, typename Stored>
void QuantizeAnyBlocks(const Job& shared, ScaleGrid grid, std::size_t height, std::size_t length,
                       Rule rule, Stored* scales) {
  Vectorized([shared, grid, height, length, rule, scales](auto /*bytes*/) {
    const Job job = shared;
    for (std::size_t group = 0; group < grid.size(); ++group) {
      const std::size_t top = group / grid.columns * height;
      const std::size_t bottom = std::min(top + height, job.rows);
      const std::size_t left = group % grid.columns * length;
      const std::size_t right = std::min(left + length, job.columns);
      std::uint32_t largest = 0;
      for (std::size_t row = top; row < bottom; ++row)
        largest = std::max(largest, Largest(job.values + row * job.columns + left, right - left));
      const auto [multiplier, stored] = rule(largest);
      scales[group] = stored;
      for (std::size_t row = top; row < bottom; ++row) {
        for (std::size_t start = left; start < right; start += kStretch) {
          const std::size_t count = std::min(kStretch, right - start);
          float scaled[kStretch];
          Scale(job.values + row * job.columns + start, count, multiplier, scaled);
          Cast(job.codec, scaled, count, job.codes + row * job.columns + start);
        }
      }
    }
  });
}

// The same, faster, for blocks whose length the compiler knows.
template <std::size_t kBlock, typename Rule, typename Stored>
void QuantizeBlocks(Job shared, std::size_t height, Rule rule, Stored* scales) {
  if (height == 1 && shared.columns % kBlock == 0) shared.columns *= std::exchange(shared.rows, 1);
  Vectorized([shared, height, rule, scales](auto /*bytes*/) {
    const Job job = shared;
    Stored* next = scales;
    for (std::size_t top = 0; top < job.rows; top += height) {
      const std::size_t bottom = std::min(top + height, job.rows);
      for (std::size_t left = 0; left < job.columns; left += kStretch) {
        const std::size_t count = std::min(kStretch, job.columns - left);
        const std::size_t blocks = DivideUp(count, kBlock);
        std::uint32_t largest[kStretch / kBlock] = {};
        for (std::size_t row = top; row < bottom; ++row) {
          const float* x = job.values + row * job.columns + left;
          ForEachBlock<kBlock>(count, [&](auto block, auto start, auto size) {
            largest[block] = std::max(largest[block], Largest(x + start, size));
          });
        }
        float multipliers[kStretch / kBlock];
#pragma omp simd
        for (std::size_t block = 0; block < blocks; ++block) {
          multipliers[block] = rule(largest[block]).multiplier;
          next[block] = rule(largest[block]).stored;
        }
        next += blocks;
        for (std::size_t row = top; row < bottom; ++row) {
          const std::size_t first = row * job.columns + left;
          float scaled[kStretch];
          ForEachBlock<kBlock>(count, [&](auto block, auto start, auto size) {
            Scale(job.values + first + start, size, multipliers[block], scaled + start);
          });
          Cast(job.codec, scaled, count, job.codes + first);
        }
      }
    }
  });
}

template <Scaling kUsual, typename Rule, typename Stored>
void QuantizeUnder(Job job, ScaledFormat format, Rule rule, Stored* scales) {
  constexpr auto kBlock = static_cast<std::size_t>(Info(kUsual).block);
  const ScaleGrid grid = GridOf(format, job.rows, job.columns);
  if (format.block_rows == 0 && format.block == 0) job.columns *= std::exchange(job.rows, 1);
  const std::size_t height =
      format.block_rows != 0 ? static_cast<std::size_t>(format.block_rows) : job.rows;
  const std::size_t length =
      format.block != 0 ? static_cast<std::size_t>(format.block) : job.columns;
  if (length == kBlock && height != 0) return QuantizeBlocks<kBlock>(job, height, rule, scales);
  QuantizeAnyBlocks(job, grid, height, length, rule, scales);
}

template <typename Spans>
absl::Status CheckSpans(const Spans& spans, std::size_t values) {
  MIXPREC_RETURN_IF_ERROR(FromProblem(ProblemWithFormat(spans.format)));
  MIXPREC_RETURN_IF_ERROR(CheckSize("matrix", values, spans.rows, spans.columns));
  MIXPREC_RETURN_IF_ERROR(
      CheckSize("array of codes", spans.codes.size(), spans.rows, spans.columns));
  const ScaleGrid grid = GridOf(spans.format, spans.rows, spans.columns);
  return !spans.format.has_scale_codes()
             ? CheckSize("array of scales", spans.scales.size(), grid.rows, grid.columns)
             : CheckSize("array of scale codes", spans.scale_codes.size(), grid.rows, grid.columns);
}

}  // namespace
}  // namespace detail

ScaleGrid GridOf(ScaledFormat format, std::size_t rows, std::size_t columns) {
  const auto groups = [](std::size_t size, int block) {
    return block == 0 ? 1 : detail::DivideUp(size, static_cast<std::size_t>(block));
  };
  return {groups(rows, format.block_rows), groups(columns, format.block)};
}

std::uint32_t detail::LargestOfTensor(absl::Span<const float> values, ScaledFormat format) {
  std::uint32_t largest = 0;
  if (format.scale == Nvfp4Rule::kScale)
    Vectorized([&](auto /*bytes*/) { largest = Largest(values.data(), values.size()); });
  return largest;
}

absl::StatusOr<float> Quantize(absl::Span<const float> values, const QuantizedBuffers& out) {
  return detail::QuantizePart(values, detail::LargestOfTensor(values, out.format), out);
}

absl::StatusOr<float> detail::QuantizePart(absl::Span<const float> values, std::uint32_t largest,
                                           const QuantizedBuffers& out) {
  MIXPREC_RETURN_IF_ERROR(detail::CheckSpans(out, values.size()));
  const detail::DefaultFloatMode mode;
  const ScaledFormat format = out.format;
  if (IsDivided(format)) {
    QuantizeDivided(values, out);
    return 1.0F;
  }
  const detail::Job job{values.data(), out.rows, out.columns,
                        detail::CodecFor(format.element, {Rounding::kNearestEven, true}),
                        out.codes.data()};
  if (format.scale == detail::Nvfp4Rule::kScale) {
    const detail::Nvfp4Rule rule(largest);
    detail::QuantizeUnder<Scaling::kNvfp4>(job, format, rule, out.scale_codes.data());
    return rule.tensor_scale;
  }
  if (format.scale == DType::kFloat32) {
    const detail::FloatRule rule{
        static_cast<float>(Info(format.element).Max()),
        format.rounding == ScaleRounding::kPowerOfTwo ? detail::kInfinityBits : ~0U};
    detail::QuantizeUnder<Scaling::kBlock128>(job, format, rule, out.scales.data());
  } else {
    detail::QuantizeUnder<Scaling::kMxRceil>(job, format, detail::MxRule(format),
                                             out.scale_codes.data());
  }
  return 1.0F;
}

absl::Status Dequantize(const QuantizedView& quantized, float tensor_scale,
                        absl::Span<float> values) {
  MIXPREC_RETURN_IF_ERROR(detail::CheckSpans(quantized, values.size()));
  const detail::DefaultFloatMode mode;
  MIXPREC_RETURN_IF_ERROR(detail::DecodeElements(quantized.codes, quantized.format, values));
  detail::ForEachRun(quantized, values.data(), [&](absl::Span<float> run, float scale) {
    for (float& x : run) x = x * scale * tensor_scale;
  });
  return absl::OkStatus();
}

}  // namespace mixprec
