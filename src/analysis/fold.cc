// From the names of modules to the patterns that a person would write for them.
#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "analysis/ladder.h"
#include "analysis/name_tree.h"
#include "base/lookup.h"
#include "mixprec/modules.h"

namespace mixprec {
namespace {

using Segments = std::vector<std::string>;

// A character that would mean something else in a pattern is spelt as its byte. So is a dash beside
// a digit, which could be taken for a range or a count from the end.
Segments SegmentsOf(const std::string& name) {
  const std::string path = NormalizeModulePath(name);
  std::string text;
  for (std::size_t i = 0; i < path.size(); ++i) {
    const bool is_sign =
        path[i] == '-' && std::isdigit(static_cast<unsigned char>(path[i + 1])) != 0;
    const bool is_plain =
        std::string_view("*{},^$\\()|:?+ ").find(path[i]) == std::string_view::npos;
    text +=
        is_plain && !is_sign ? path.substr(i, 1) : Format("\\x{:02x}", static_cast<int>(path[i]));
  }
  return detail::Words(detail::Escape(text), '.');
}

std::string PatternOf(const Segments& segments, bool at_root) {
  return segments.empty() ? "**" : Format("{}{}", at_root ? "^" : "", fmt::join(segments, "."));
}

// Merges the patterns that differ only in the segment at `position`.
void MergeAt(std::vector<Segments>& patterns, std::size_t position, bool numbers) {
  // Longer lists of words are hard to read, and of numbers too long for a pattern.
  const std::size_t most = numbers ? 100 : 12;
  std::map<Segments, Segments> choices;
  std::vector<Segments> merged;
  for (Segments& pattern : patterns) {
    if (position >= pattern.size() || pattern[position].find_first_of("{\\") != std::string::npos ||
        (pattern[position].find_first_not_of("0123456789") == std::string::npos) != numbers) {
      merged.push_back(pattern);
    } else {
      std::string choice = std::exchange(pattern[position], "");
      choices[pattern].push_back(std::move(choice));
    }
  }
  for (const auto& [rest, all] : choices) {
    const bool is_short = numbers && detail::BracesFor(all).size() <= kMaxPatternBytes / 4;
    const std::size_t step = is_short ? all.size() : most;
    for (auto first = all.begin(); first != all.end();) {
      const auto last = first + std::min(static_cast<std::ptrdiff_t>(step), all.end() - first);
      merged.emplace_back(rest)[position] = detail::BracesFor({std::exchange(first, last), last});
    }
  }
  patterns = merged;
}

// `names` are dotted paths.
std::vector<bool> Matched(const std::string& pattern, const std::vector<std::string>& names) {
  std::vector<bool> matched(names.size());
  const rules::Pattern read(pattern);
  for (std::size_t i = 0; i < names.size(); ++i) matched[i] = read.Matches(names[i]);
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
  std::vector<std::string> paths(names.size());
  std::transform(names.begin(), names.end(), paths.begin(), rules::DottedPath);
  std::vector<std::string> folded;
  folded.reserve(patterns.size());
  for (const Segments& pattern : patterns)
    folded.push_back(names.empty() ? PatternOf(pattern, true) : Shortened(pattern, paths));
  return folded;
}

}  // namespace mixprec
