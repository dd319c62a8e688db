#include "numerics/dispatch.h"

#include <algorithm>
#include <atomic>

#include "base/cpu.h"

namespace mixprec::detail {
namespace {

std::atomic<Isa> isa_limit{Isa::kAvx512};

Isa DetectIsa() {
  const X86Features has = DetectX86();
  if (has.avx512) return Isa::kAvx512;
  return has.avx2 ? Isa::kAvx2 : Isa::kBaseline;
}

}  // namespace

Isa ActiveIsa() {
  static const Isa kBest = DetectIsa();
  return std::min(kBest, isa_limit.load(std::memory_order_relaxed));
}

void LimitIsa(Isa limit) { isa_limit.store(limit, std::memory_order_relaxed); }

}  // namespace mixprec::detail
