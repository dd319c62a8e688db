#include "numerics/divided.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "numerics/groups.h"
#include "numerics/scale_rules.h"

namespace mixprec::detail {
namespace {

// The magnitude that a group's largest value is scaled to. Integers have one more negative code
// than positive ones, and it lies halfway.
float MostOf(DType element) {
  return IsFloat(element) ? static_cast<float>(Info(element).Max())
                          : static_cast<float>((1 << Info(element).bits) - 1) / 2;
}

void RoundTo(DType dtype, absl::Span<float> values) {
  if (dtype != DType::kFloat32) RoundAll(values, dtype, values).IgnoreError();
}

void FindScales(absl::Span<float> values, const QuantizedBuffers& out) {
  const ScaledFormat format = out.format;
  std::vector<std::uint32_t> largest(out.scales.size());
  ForEachGroupRun(out, values.data(), [&](absl::Span<float> run, std::size_t group) {
    std::uint32_t most = largest[group];
    for (const float x : run) most = std::max(most, BitsOf(x) & 0x7FFFFFFFU);
    largest[group] = most;
  });
  for (std::size_t i = 0; i < largest.size(); ++i) {
    const float scale = FloatOf(largest[i]) / MostOf(format.element);
    const bool rounds_up = format.rounding == ScaleRounding::kPowerOfTwo;
    out.scales[i] = rounds_up ? FloatOf((BitsOf(scale) + 0x7FFFFFU) & kInfinityBits) : scale;
    if (largest[i] >= kInfinityBits) out.scales[i] = kNan;
  }
  RoundTo(format.scale, out.scales);
  std::replace(out.scales.begin(), out.scales.end(), 0.0F,
               static_cast<float>(Info(format.scale).Epsilon()));
}

}  // namespace

void QuantizeDivided(absl::Span<const float> values, const QuantizedBuffers& out) {
  const ScaledFormat format = out.format;
  std::vector<float> room(values.begin(), values.end());
  const absl::Span<float> scaled = absl::MakeSpan(room);
  RoundTo(format.scale, scaled);
  FindScales(scaled, out);
  ForEachRun(out, scaled.data(), [](absl::Span<float> run, float scale) {
    for (float& x : run) x /= scale;
    if (std::isnan(scale)) std::fill(run.begin(), run.end(), 0.0F);
  });
  RoundTo(format.scale, scaled);
  if (!format.is_integer())
    return EncodeAll(scaled, format.element, out.codes, {Rounding::kNearestEven, true})
        .IgnoreError();
  // A sum with this has no fraction, so its last bits are the nearest integer's.
  constexpr float kWhole = 0x1.8p23F;
  const float most = MostOf(format.element) - 0.5F;
  for (std::size_t i = 0; i < scaled.size(); ++i)
    out.codes[i] =
        static_cast<std::uint8_t>(BitsOf(std::clamp(scaled[i], -most - 1, most) + kWhole));
}

absl::Status DecodeElements(absl::Span<const std::uint8_t> codes, ScaledFormat format,
                            absl::Span<float> values) {
  if (!format.is_integer()) return DecodeAll(codes, format.element, values);
  std::transform(codes.begin(), codes.end(), values.begin(), [](std::uint8_t code) {
    return static_cast<float>(static_cast<std::int8_t>(code));
  });
  return absl::OkStatus();
}

}  // namespace mixprec::detail
