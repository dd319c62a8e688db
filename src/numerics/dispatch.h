// Compiles a loop once for each instruction set, and picks one at run time.
#ifndef MIXPREC_SRC_NUMERICS_DISPATCH_H_
#define MIXPREC_SRC_NUMERICS_DISPATCH_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "mixprec/detail/macros.h"

namespace mixprec::detail {

enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512 };

// The best that the CPU has, up to the limit.
MIXPREC_API Isa ActiveIsa();
// Lets tests and benchmarks reach the narrower versions.
MIXPREC_API void LimitIsa(Isa limit);

template <std::size_t kBytes>
using VectorBytes = std::integral_constant<std::size_t, kBytes>;

template <typename Loop>
[[gnu::flatten]] void RunBaseline(Loop loop) {
  loop(VectorBytes<16>());
}
#if defined(__x86_64__)
template <typename Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] void RunAvx2(Loop loop) {
  loop(VectorBytes<32>());
}
template <typename Loop>
[[gnu::target("avx2,fma,avx512f,avx512bw,avx512vl"), gnu::flatten]] void RunAvx512(Loop loop) {
  loop(VectorBytes<64>());
}
#endif

// Calls `loop(VectorBytes<N>())`. It should capture by value, or the compiler must assume that its
// stores change the captures. Not `flatten` itself: clang would then inline the wider versions
// here, and compile them for the baseline.
template <typename Loop>
void Vectorized(Loop loop) {
#if defined(__x86_64__)
  if (ActiveIsa() == Isa::kAvx512) return RunAvx512(loop);
  if (ActiveIsa() == Isa::kAvx2) return RunAvx2(loop);
#endif
  RunBaseline(loop);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_DISPATCH_H_
