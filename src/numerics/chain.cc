// The chain of fused multiply-adds.
#include <algorithm>
#include <cmath>

#include "numerics/dispatch.h"
#include "numerics/panels.h"

namespace mixprec::detail {
namespace {

template <std::size_t kColumns, typename T>
[[gnu::always_inline]] inline void ChainStrip(const T* a, const T* b, T* c, std::size_t depth,
                                              std::size_t width) {
  T sums[kStripRows][kColumns];
  for (std::size_t i = 0; i < kStripRows; ++i) std::copy_n(c + i * width, kColumns, sums[i]);
  for (std::size_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kStripRows; ++i) {
#pragma omp simd
      for (std::size_t j = 0; j < kColumns; ++j) {
        sums[i][j] = std::fma(a[i * depth + k], b[k * width + j], sums[i][j]);
      }
    }
  }
  for (std::size_t i = 0; i < kStripRows; ++i) std::copy_n(sums[i], kColumns, c + i * width);
}

template <typename T>
void Chain(const Panels<T>& panels) {
  Vectorized([p = panels](auto bytes) {
    constexpr std::size_t kColumns = (bytes == 64 ? kStripBytes : 2 * bytes) / sizeof(T);
    for (std::size_t j = 0; j < p.columns; j += kColumns) {
      for (std::size_t i = 0; i < p.rows; i += kStripRows) {
        ChainStrip<kColumns>(p.left + i * p.depth, p.right + j, p.sums + i * p.width + j, p.depth,
                             p.width);
      }
    }
  });
}

}  // namespace

void AddByChain(const Panels<float>& panels) { Chain(panels); }
void AddByChain(const Panels<double>& panels) { Chain(panels); }

}  // namespace mixprec::detail
