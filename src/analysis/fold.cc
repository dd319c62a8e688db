// From the names of modules to the patterns that a person would write for them.
#include <algorithm>
#include <map>
#include <utility>

#include "analysis/ladder.h"
#include "analysis/name_tree.h"
#include "base/lookup.h"
#include "mixprec/modules.h"

namespace mixprec {
namespace {

using Segments = std::vector<std::string>;

// A character that a pattern cannot spell becomes a wildcard.
Segments SegmentsOf(const std::string& name) {
  std::string text;
  for (const char c : NormalizeModulePath(name)) {
    const bool is_plain = std::string_view("*{},^$\\()|:?+ ").find(c) == std::string_view::npos &&
                          static_cast<unsigned char>(c) >= ' ';
    if (is_plain || text.empty() || text.back() != '*') text += is_plain ? c : '*';
  }
  return detail::Words(text, '.');
}

std::string PatternOf(const Segments& segments, bool at_root) {
  return segments.empty() ? "**" : Format("{}{}", at_root ? "^" : "", fmt::join(segments, "."));
}

// Merges the patterns that differ only in the segment at `position`.
void MergeAt(std::vector<Segments>& patterns, std::size_t position, bool numbers) {
  constexpr std::size_t kMostWords = 12;  // Longer lists are hard to read.
  std::map<Segments, std::vector<Segments>> choices;
  std::vector<Segments> merged;
  for (Segments& pattern : patterns) {
    if (position >= pattern.size() || pattern[position][0] == '{' ||
        (pattern[position].find_first_not_of("0123456789") == std::string::npos) != numbers) {
      merged.push_back(pattern);
    } else {
      std::string choice = std::exchange(pattern[position], "");
      std::vector<Segments>& lists = choices[pattern];
      if (lists.empty() || (!numbers && lists.back().size() == kMostWords)) lists.emplace_back();
      lists.back().push_back(std::move(choice));
    }
  }
  for (const auto& [rest, lists] : choices) {
    for (const Segments& list : lists)
      merged.emplace_back(rest)[position] = detail::BracesFor(list);
  }
  patterns = merged;
}

std::vector<bool> Matched(const std::string& pattern, const std::vector<std::string>& names) {
  std::vector<bool> matched(names.size());
  for (std::size_t i = 0; i < names.size(); ++i)
    matched[i] = PatternMatches(pattern, names[i]).value_or(false);
  return matched;
}

// The shortest spelling that matches the same names.
std::string Shortened(Segments pattern, const std::vector<std::string>& names) {
  const std::vector<bool> meant = Matched(PatternOf(pattern, true), names);
  for (std::string& segment : pattern) {
    if (segment[0] != '{') continue;
    const std::string choices = std::exchange(segment, "*");
    if (Matched(PatternOf(pattern, true), names) != meant) segment = choices;
  }
  for (auto first = pattern.end(); first != pattern.begin();) {
    --first;
    const bool starts_with_word = first->find_first_of("*{0123456789") != 0;
    std::string tail = PatternOf({first, pattern.end()}, false);
    if (starts_with_word && Matched(tail, names) == meant) return tail;
  }
  return PatternOf(pattern, true);
}

}  // namespace

std::string detail::ExactPattern(const std::string& name) {
  return PatternOf(SegmentsOf(name), true);
}

std::vector<std::string> FoldIntoPatterns(const std::vector<std::string>& chosen,
                                          const std::vector<std::string>& names) {
  std::vector<Segments> patterns;
  std::size_t longest = 0;
  for (const std::string& name : chosen)
    longest = std::max(longest, patterns.emplace_back(SegmentsOf(name)).size());
  for (const bool numbers : {true, false}) {
    for (std::size_t position = longest; position-- > 0;) MergeAt(patterns, position, numbers);
  }
  std::sort(patterns.begin(), patterns.end());
  std::vector<std::string> folded;
  folded.reserve(patterns.size());
  for (const Segments& pattern : patterns) folded.push_back(Shortened(pattern, names));
  return folded;
}

}  // namespace mixprec
