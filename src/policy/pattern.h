// Module paths, and the patterns that select them.
#ifndef MIXPREC_SRC_POLICY_PATTERN_H_
#define MIXPREC_SRC_POLICY_PATTERN_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mixprec::detail {

// A path as patterns see it: without wrappers, and with a dot before each segment. The root is "".
std::string DottedPath(std::string_view path);

class Pattern {
 public:
  static absl::StatusOr<Pattern> Parse(std::string_view text);

  // Takes time in proportion to the two lengths multiplied, at worst.
  [[nodiscard]] bool Matches(std::string_view dotted_path) const;

  [[nodiscard]] const std::string& text() const { return text_; }
  // The same for patterns that differ only in separators, wrappers or spaces.
  [[nodiscard]] const std::string& canonical() const { return canonical_; }
  // Runs of whole segments, dotted, that every matching path has.
  [[nodiscard]] const std::vector<std::string>& literal_runs() const { return literal_runs_; }

  struct Token {
    enum class Kind : std::uint8_t { kText, kStar, kAnySegments, kRange, kChoice };
    Kind kind;
    std::string text{};  // For a range, its first number as it was written.
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    std::vector<std::vector<Token>> choices{};
  };

 private:
  // Without a suggestion in its errors.
  static absl::StatusOr<Pattern> ParseExactly(std::string_view text);

  std::string text_;
  std::string canonical_;
  std::vector<std::string> literal_runs_;
  std::vector<Token> tokens_;
  std::string longest_text_;  // Of any token. Most paths fail on this alone.
  bool at_root_ = false;
  bool starts_with_wrapper_ = false;  // As in "module.fc", copied from a wrapped model.
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_PATTERN_H_
