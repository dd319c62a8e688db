// Each benchmark is an exported `double Name(std::size_t n)` that gives nanoseconds for one call.
#ifndef MIXPREC_TESTS_BENCH_TIMING_H_
#define MIXPREC_TESTS_BENCH_TIMING_H_

#include <chrono>
#include <cstddef>

#define MIXPREC_BENCHMARK extern "C" __attribute__((visibility("default"))) double

// Makes the compiler produce `value` and forget all that it knew about memory, so that nothing is
// hoisted out of a loop.
template <typename T>
void Use(T value) {
  __asm__ volatile("" : : "r"(value) : "memory");
}

// Hides a value from the optimiser.
template <typename T>
T Opaque(T value) {
  __asm__ volatile("" : "+r"(value));
  return value;
}

// `call` is a copy, so that what it has captured can stay in registers.
template <typename Call>  // NOLINTNEXTLINE(performance-unnecessary-value-param)
[[gnu::flatten]] double Time(std::size_t n, Call call) {
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < n; ++i) call();
  const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
  return taken.count() / static_cast<double>(n);
}

// For a call that costs less than the loop's own count and branch would.
template <typename Call>
double TimeUnrolled(std::size_t n, Call call) {
  constexpr std::size_t kCopies = 16;
  const auto copies = [&] {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < kCopies; ++i) call();
  };
  return Time(n / kCopies, copies) / kCopies;
}

#endif  // MIXPREC_TESTS_BENCH_TIMING_H_
