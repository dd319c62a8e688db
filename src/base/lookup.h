// Finding what a user typed in a table of names, or saying what would have been found.
#ifndef MIXPREC_SRC_BASE_LOOKUP_H_
#define MIXPREC_SRC_BASE_LOOKUP_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.h"
#include "base/strings.h"
#include "mixprec/detail/hints.h"
#include "mixprec/detail/quote.h"
#include "mixprec/detail/table.h"
#include "mixprec/limits.h"

namespace mixprec::detail {

inline absl::Status CheckNameLength(std::string_view name) {
  if (name.size() <= kMaxNameBytes) return absl::OkStatus();
  return OverLimit("the name {} is too long: the limit is {} bytes", Quote(name), kMaxNameBytes);
}

inline absl::Status Unknown(std::string_view what, std::string_view text,
                            const std::vector<std::string>& valid) {
  const std::string near = NearMiss(Fold(text), valid);
  return Invalid("unknown {} {}{}; expected one of: {}", what, Quote(text),
                 near.empty() ? "" : Format(" (did you mean \"{}\"?)", near),
                 fmt::join(valid, ", "));
}

// A row's name, where a plain string is its own.
inline std::string NameOfRow(const char* name) { return name; }
inline std::string NameOfRow(const std::string& name) { return name; }
template <typename Row>
std::string NameOfRow(const Row& row) {
  return row.name;
}

template <typename Table>
std::vector<std::string> NamesOf(const Table& table) {
  std::vector<std::string> names;
  names.reserve(std::size(table));
  for (const auto& row : table) names.push_back(NameOfRow(row));
  return names;
}

// The names of the rows whose enumerators are in `set`.
template <typename Set, typename Table>
std::vector<std::string> NamesIn(const Set& set, const Table& table) {
  std::vector<std::string> names;
  for (const auto& row : table) {
    if (set.Contains(row.id)) names.emplace_back(row.name);
  }
  return names;
}

// The position of the row called `text`.
template <typename Table>
absl::StatusOr<std::size_t> Find(std::string_view what, std::string_view text, const Table& table) {
  const std::string folded = Fold(text);
  for (std::size_t i = 0; i < std::size(table); ++i) {
    if (NameOfRow(table[i]) == folded) return i;
  }
  return Unknown(what, text, NamesOf(table));
}

// Find, for a table whose row N describes enumerator N.
template <typename Enum, typename Table>
absl::StatusOr<Enum> ParseEnum(std::string_view what, std::string_view text, const Table& table) {
  const absl::StatusOr<std::size_t> index = Find(what, text, table);
  if (!index.ok()) return index.status();
  return static_cast<Enum>(*index);
}

inline const char* BoolName(bool value) { return value ? "true" : "false"; }

inline absl::StatusOr<bool> ParseBool(std::string_view text) {
  const std::string folded = Fold(text);
  if (folded == "true" || folded == "1") return true;
  if (folded == "false" || folded == "0") return false;
  return Unknown("boolean", text, {"true", "false", "1", "0"});
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_LOOKUP_H_
