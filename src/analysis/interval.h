// How far the mean error of some batches may be from that of all such data.
#ifndef MIXPREC_SRC_ANALYSIS_INTERVAL_H_
#define MIXPREC_SRC_ANALYSIS_INTERVAL_H_

#include <cmath>
#include <cstddef>
#include <iterator>
#include <numeric>
#include <vector>

namespace mixprec::detail {

inline double MeanOf(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// The standard deviation that a sample suggests. It is 0 for one value.
inline double DeviationOf(const std::vector<double>& values) {
  const double mean = MeanOf(values);
  if (!std::isfinite(mean)) return HUGE_VAL;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return values.size() < 2 ? 0 : std::sqrt(squares / static_cast<double>(values.size() - 1));
}

// Student's t for a two-sided 95% interval. `freedom` is at least 1.
inline double StudentsT(std::size_t freedom) {
  constexpr double kFirst[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447};
  const auto n = static_cast<double>(freedom);
  return freedom <= std::size(kFirst) ? kFirst[freedom - 1] : 1.96 + 2.37 / n + 3.2 / (n * n);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_INTERVAL_H_
