#include "numerics/dispatch.h"

#include <algorithm>
#include <atomic>

namespace mixprec::detail {
namespace {

std::atomic<Isa> isa_limit{Isa::kAvx512};

Isa DetectIsa() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return Isa::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::kAvx2;
#endif
  return Isa::kBaseline;
}

}  // namespace

Isa ActiveIsa() {
  static const Isa kBest = DetectIsa();
  return std::min(kBest, isa_limit.load(std::memory_order_relaxed));
}

void LimitIsa(Isa limit) { isa_limit.store(limit, std::memory_order_relaxed); }

}  // namespace mixprec::detail
