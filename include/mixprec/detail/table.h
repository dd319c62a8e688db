// Helpers for the fact tables, whose row N describes enumerator N.
#ifndef MIXPREC_DETAIL_TABLE_H_
#define MIXPREC_DETAIL_TABLE_H_

#include <cstddef>

namespace mixprec::detail {

template <typename Enum>
constexpr std::size_t Index(Enum value) {
  return static_cast<std::size_t>(value);
}

// The row of `id`, or the first row for a number that is no enumerator.
template <typename Row, std::size_t N, typename Enum>
constexpr const Row& RowOf(const Row (&table)[N], Enum id) {
  return table[Index(id) < N ? Index(id) : 0];
}

template <typename Row, std::size_t N>
constexpr bool InEnumOrder(const Row (&table)[N]) {
  for (std::size_t i = 0; i < N; ++i) {
    if (Index(table[i].id) != i) return false;
  }
  return true;
}

template <typename Map, typename Key>
const typename Map::mapped_type* FindOrNull(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? &found->second : nullptr;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_TABLE_H_
