// mixprec's side of the benchmarks, as a plugin that bench.py opens with dlopen.
#include <atomic>
#include <future>
#include <string>
#include <vector>

#include "bench/timing.h"
#include "mixprec/mixprec.h"
#include "mixprec/numerics/round.h"
#include "numerics/dispatch.h"

namespace mixprec {
namespace {

std::atomic<unsigned char> bare{1};

double TimeQuery(std::size_t n) {
  SetFp32Precision({}, Precision::kTf32).IgnoreError();
  return Time(n, [] { Use(Fp32Precision(Backend::kCuda, Op::kMatmul)); });
}

double TimeDecision(std::size_t n) {
  const AutocastRegion region(DeviceType::kCuda, DType::kBFloat16);
  return Time(n, [mm = *GetOpHandle("mm")] {
    const DeviceType device = Opaque(DeviceType::kCuda);
    const Input inputs[] = {{Opaque(DType::kFloat32), Opaque(device)},
                            {Opaque(DType::kFloat16), Opaque(device)}};
    const Casts casts = Autocast(DeviceType::kCuda, mm, {inputs, 2});
    Use(casts.For(inputs[0]));
    Use(casts.For(inputs[1]));
  });
}

absl::Status Reload(const std::string& json) {
  return UpdateProcessPolicy([&](Policy& policy) { return ApplyJson(policy = Policy(), json); });
}

}  // namespace

MIXPREC_BENCHMARK BareLoad(std::size_t n) {
  bare = Opaque<unsigned char>(2);
  return Time(n, [] { Use(bare.load(std::memory_order_relaxed)); });
}

MIXPREC_BENCHMARK Query(std::size_t n) { return TimeQuery(n); }

MIXPREC_BENCHMARK QueryInScope(std::size_t n) {
  const ScopedOverride scope({Backend::kCuda}, Precision::kIeee);
  return TimeQuery(n);
}

MIXPREC_BENCHMARK QueryBesideScope(std::size_t n) {
  const ScopedOverride scope({Backend::kCuda}, Precision::kIeee);
  return std::async(std::launch::async, TimeQuery, n).get();
}

MIXPREC_BENCHMARK BoundQuery(std::size_t n) {
  return Time(
      n, [gpu = *BindHardware("sm_90")] { Use(gpu.Fp32Precision(Backend::kCuda, Op::kMatmul)); });
}

MIXPREC_BENCHMARK Decision(std::size_t n) { return TimeDecision(n); }

MIXPREC_BENCHMARK DecisionWithScopedRule(std::size_t n) {
  Policy rule;
  rule.SetRule(DeviceType::kCuda, "mm", CastPolicy::kFp32).IgnoreError();
  const ScopedOverride scope(rule);
  return TimeDecision(n);
}

MIXPREC_BENCHMARK Region(std::size_t n) {
  return Time(n, [] { const AutocastRegion region(DeviceType::kCuda, DType::kBFloat16); });
}

MIXPREC_BENCHMARK Scope(std::size_t n) {
  return Time(n, [] { const ScopedOverride scope({}, Precision::kIeee); });
}

MIXPREC_BENCHMARK Sets(std::size_t n) {
  bool on = false;
  return Time(n, [&] {
    on = !on;
    SetFp32Precision({Backend::kCuda}, on ? Precision::kTf32 : Precision::kNone).IgnoreError();
  });
}

// Alternates between two policy files; negative if one is refused.
MIXPREC_BENCHMARK Reloads(std::size_t n, const char* first, const char* second) {
  const std::string texts[] = {first, second};
  std::size_t loaded = 0;
  const double time = Time(n, [&] { loaded += Reload(texts[loaded % 2]).ok() ? 1U : 0U; });
  return loaded == n ? time : -1;
}

// For each value. `isa` is the widest instruction set to use.
MIXPREC_BENCHMARK ToFp8(std::size_t n, const float* values, std::uint8_t* codes, int isa) {
  detail::LimitIsa(static_cast<detail::Isa>(isa));
  return Time(
             1,
             [&] {
               EncodeAll({values, n}, DType::kFloat8E4m3fn, absl::MakeSpan(codes, n)).IgnoreError();
             }) /
         static_cast<double>(n);
}

}  // namespace mixprec
