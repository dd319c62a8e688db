#include "numerics/product.h"

#include <vector>

#include "numerics/tiles.h"

namespace mixprec::detail {
namespace {

void CopyTile(const TileMultiplier<float>& from, const Tile& tile, absl::Span<float> to,
              std::size_t columns) {
  Sums<float>{to.data() + tile.row * columns + tile.column, columns, tile}.ForEach(
      [&](float& x, auto i, auto j) { x = from.At(i, j); });
}

// For a result with too few tiles. The threads sum a batch of parts, which are then added in order.
absl::Status ShareOutParts(const Product<float>& product, const Tiling& tiling,
                           absl::Span<float> result, const MatmulOptions& options, Watch& watch) {
  constexpr std::size_t kMostSumsHeld = 1 << 20;
  const std::size_t count = product.PartCount();
  const std::size_t columns = product.rhs.columns;
  const std::size_t batch =
      std::min(count, std::max(tiling.threads(), kMostSumsHeld / result.size()));
  std::vector<float> held(batch * result.size());
  const Sums<float> sums{result.data(), columns, {0, 0, product.lhs.rows, columns}};
  std::fill(result.begin(), result.end(), 0);
  for (std::size_t first = 0; first < count; first += batch) {
    const std::size_t size = std::min(batch, count - first);
    const auto sum_part = [&, multiplier = TileMultiplier<float>(watch)](std::size_t job) mutable {
      const Tile tile = tiling.At(job / size);
      multiplier.ComputePart(product, tile, product.PartAt(first + job % size));
      CopyTile(multiplier, tile, absl::MakeSpan(held).subspan(job % size * result.size()), columns);
    };
    MIXPREC_RETURN_IF_ERROR(
        ForEachJob(tiling.count() * size, tiling.threads(), watch, {}, sum_part));
    for (std::size_t n = 0; n < size; ++n) {
      product.Add(product.PartAt(first + n), &held[n * result.size()], sums);
    }
    if (options.progress)
      options.progress(static_cast<double>(first + size) / static_cast<double>(count));
  }
  product.Finish(sums);
  return absl::OkStatus();
}

}  // namespace

absl::Status Multiply(const Product<float>& product, absl::Span<float> result,
                      const MatmulOptions& options) {
  if (result.empty()) return absl::OkStatus();
  Watch watch(options);
  const std::size_t columns = product.rhs.columns;
  const std::size_t shares = product.PartsStandAlone() ? product.PartCount() : 1;
  const Tiling tiling(product.lhs.rows, columns, product.lhs.columns, shares, options);
  if (tiling.count() < tiling.threads() && shares > 1) {
    return ShareOutParts(product, tiling, result, options, watch);
  }
  const auto multiply = [&, multiplier = TileMultiplier<float>(watch)](std::size_t index) mutable {
    multiplier.Compute(product, tiling.At(index));
    CopyTile(multiplier, tiling.At(index), result, columns);
  };
  return ForEachJob(tiling.count(), tiling.threads(), watch, options.progress, multiply);
}

}  // namespace mixprec::detail
