// Suggestions for a pattern that matches nothing.
#ifndef MIXPREC_DETAIL_SUGGESTER_H_
#define MIXPREC_DETAIL_SUGGESTER_H_

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "mixprec/detail/hints.h"
#include "mixprec/rules/pattern.h"

namespace mixprec::detail {

inline bool IsParameter(std::string_view segment) {
  return segment == "weight" || segment == "bias";
}

// Finds near patterns that would match, among the segments that the names have.
class Suggester {
 public:
  explicit Suggester(const std::vector<std::string>& names, const ModuleNames* model)
      : model_(model) {
    for (const std::string& name : names) {
      paths_.push_back(DottedPath(name));
      for (const std::string& segment : Words(StripPrefix(paths_.back(), "."), '.'))
        by_folded_.emplace(Fold(segment), segment);
    }
    for (const auto& entry : by_folded_) folded_.push_back(entry.first);
  }

  [[nodiscard]] std::string For(std::string_view pattern) const {
    const bool at_root = ConsumePrefix(pattern, "^");
    std::vector<std::string> segments = Words(pattern, '.');
    for (std::string& segment : segments) segment = Mend(segment);
    if (segments.size() > 1 && IsParameter(segments.back())) segments.pop_back();
    const std::string mended = Join(segments, ".");
    // The first segment is often what differs between a checkpoint and its model.
    const std::string rest(segments.size() > 2 ? Cut(mended, '.').second : "");
    for (const std::string& candidate : {(at_root ? "^" : "") + mended, mended, rest}) {
      if (MatchesAny(candidate)) return candidate;
    }
    return "";
  }

 private:
  // The segment that was probably meant: a near miss, or one that has this one inside it.
  [[nodiscard]] std::string Mend(const std::string& segment) const {
    const bool is_word = segment.find_first_of("*{}[/") == std::string::npos &&
                         segment.find_first_not_of("0123456789") != std::string::npos;
    if (!is_word || IsParameter(segment)) return segment;
    const std::string folded = Fold(segment);
    if (const std::string near = NearMiss(folded, folded_); !near.empty())
      return by_folded_.at(near);
    const auto has_it = [&](const std::string& known) {
      return known.find(folded) != std::string::npos;
    };
    return std::any_of(folded_.begin(), folded_.end(), has_it) ? "*" + segment + "*" : segment;
  }

  [[nodiscard]] bool MatchesAny(const std::string& pattern) const {
    const Pattern trial(pattern);
    return std::any_of(paths_.begin(), paths_.end(),
                       [&](const std::string& path) { return trial.Matches(path, model_); });
  }

  const ModuleNames* model_;
  std::vector<std::string> paths_;
  std::map<std::string, std::string> by_folded_;
  std::vector<std::string> folded_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_SUGGESTER_H_
