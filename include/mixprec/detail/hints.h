// Spelling hints.
#ifndef MIXPREC_DETAIL_HINTS_H_
#define MIXPREC_DETAIL_HINTS_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/detail/text.h"

namespace mixprec::detail {

// Insertions, deletions, substitutions and swaps from `a` to `b`; above `limit` if it takes more.
inline std::size_t EditDistance(std::string_view a, std::string_view b, std::size_t limit) {
  while (!a.empty() && !b.empty() && a[0] == b[0]) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  const auto [shorter, longer] = std::minmax({a.size(), b.size()});
  if (shorter == 0 || longer - shorter > limit) return longer;
  if (limit == 0) return 1;
  const auto after = [&](std::size_t i, std::size_t j) {
    return 1 + EditDistance(a.substr(i), b.substr(j), limit - 1);
  };
  const bool swapped = shorter > 1 && a[0] == b[1] && a[1] == b[0];
  return std::min({after(1, 0), after(0, 1), swapped ? after(2, 2) : after(1, 1), after(1, 1)});
}

// The candidate that `text` most likely misspells; empty if none is near.
template <typename Names>
std::string NearMiss(std::string_view text, const Names& candidates) {
  std::size_t limit = text.size() > 4 ? 2 : 1;
  std::string nearest;
  for (const std::string_view candidate : candidates) {
    const std::size_t distance = EditDistance(text, candidate, limit);
    if (distance > limit) continue;
    nearest = candidate;
    if (distance == 0) break;
    limit = distance - 1;
  }
  return nearest;
}

template <typename Names>
std::string NearMissInAnyCase(std::string_view text, const Names& candidates) {
  std::vector<std::string> folded;
  folded.reserve(candidates.size());
  for (const std::string_view candidate : candidates) folded.push_back(Fold(candidate));
  const std::string nearest = NearMiss(Fold(text), folded);
  for (const std::string_view candidate : candidates) {
    if (Fold(candidate) == nearest) return std::string(candidate);
  }
  return "";
}

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_HINTS_H_
