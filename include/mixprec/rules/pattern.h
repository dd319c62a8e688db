// The patterns that select modules. docs/policy-files.md gives their syntax.
#ifndef MIXPREC_RULES_PATTERN_H_
#define MIXPREC_RULES_PATTERN_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/detail/pattern_tokens.h"

namespace mixprec::rules {

class Pattern {
 public:
  // Check problem() afterwards. A pattern that has one matches nothing.
  explicit Pattern(std::string_view text) : text_(detail::Trim(text)) { problem_ = Read(text_); }

  // What is wrong with the text and how to mend it, or "".
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Whether it matches the module or one above it. `dotted_path` is DottedPath's result. This takes
  // time in proportion to the two lengths multiplied, at worst.
  [[nodiscard]] bool Matches(std::string_view dotted_path,
                             const ModuleNames* model = nullptr) const {
    // Without its first dot, of which a path is full, a text is much quicker to look for.
    const auto lacks = [&](std::string_view text) {
      return dotted_path.find(detail::StripPrefix(text, ".")) == std::string_view::npos;
    };
    if (!problem_.empty() || std::any_of(literal_runs_.rbegin(), literal_runs_.rend(), lacks) ||
        lacks(longest_text_))
      return false;
    detail::Positions positions(dotted_path.size() + 1, at_root_ ? 0 : 1);
    if (starts_with_wrapper_) {
      const detail::Token wrapper{Kind::kText, "." + std::string(detail::kRootWrapper)};
      positions = Advance(wrapper, dotted_path, positions, model);
    }
    positions[0] = 1;
    positions = Advance(tokens_, dotted_path, positions, model);
    for (std::size_t at = 0; at < positions.size(); ++at) {
      if (positions[at] != 0 && detail::IsBoundary(dotted_path, at)) return true;
    }
    return false;
  }

  // Such a range matches nothing unless the model's names are given.
  [[nodiscard]] bool counts_from_end() const { return CountsFromEnd(tokens_); }

  [[nodiscard]] const std::string& text() const { return text_; }
  // The same for patterns that differ only in separators, wrappers or spaces.
  [[nodiscard]] const std::string& canonical() const { return canonical_; }
  // Runs of whole segments, dotted, that every matching path has.
  [[nodiscard]] const std::vector<std::string>& literal_runs() const { return literal_runs_; }

 private:
  using Kind = detail::Token::Kind;

  std::string Read(std::string_view text) {
    if (detail::IsRegex(text)) return "it is a regular expression";
    if (text.size() > kMaxPatternBytes)
      return "it is too long: the limit is " + std::to_string(kMaxPatternBytes) + " bytes";
    if (!detail::HasOnlyIndices(text))
      return "brackets take one index, as in layers[3]; for several, write layers.{0..3}";
    at_root_ = detail::ConsumePrefix(text, "^");
    const std::vector<std::string_view> segments = detail::Segments(text, true, at_root_);
    if (segments.empty())
      return "it names no module; write a name such as lm_head, or ** for every module";
    starts_with_wrapper_ = segments.size() > 1 && segments[0] == detail::kRootWrapper;
    canonical_ = std::string(at_root_ ? "^" : "").append(segments[0]);
    for (std::size_t i = 1; i < segments.size(); ++i) (canonical_ += '.') += segments[i];
    bool in_run = false;
    // That wrapper is optional at the root, so it is no token and no part of a run.
    for (std::size_t i = starts_with_wrapper_ ? 1 : 0; i < segments.size(); ++i) {
      if (std::string problem = AddSegment(segments[i]); !problem.empty()) return problem;
      const bool is_literal = tokens_.back().kind == Kind::kText &&
                              segments[i].find_first_of("*{\\") == std::string_view::npos;
      if (is_literal && !in_run) literal_runs_.emplace_back();
      if (is_literal) (literal_runs_.back() += '.') += segments[i];
      in_run = is_literal;
    }
    for (const detail::Token& token : tokens_) {
      if (token.kind == Kind::kText && token.text.size() > longest_text_.size())
        longest_text_ = token.text;
    }
    return "";
  }

  std::string AddSegment(std::string_view segment) {
    if (segment == "**") {
      tokens_.push_back({Kind::kAnySegments});
      return "";
    }
    AddText(tokens_, ".");
    // A lone negative number counts from the end only as a whole segment, or a choice for one.
    if (detail::Token whole{Kind::kText, std::string(segment)}; CountFromEnd(whole)) {
      tokens_.push_back(whole);
      return "";
    }
    const std::size_t before = tokens_.size();
    std::string problem = AddTokens(segment, 0, tokens_);
    if (segment[0] != '{' || tokens_.size() != before + 1) return problem;
    for (detail::Tokens& choice : tokens_.back().choices) {
      if (choice.size() == 1) CountFromEnd(choice[0]);
    }
    return problem;
  }

  std::string text_;
  std::string problem_;
  std::string canonical_;
  std::vector<std::string> literal_runs_;
  detail::Tokens tokens_;
  std::string longest_text_;  // Of any token. Most paths fail on this alone.
  bool at_root_ = false;
  bool starts_with_wrapper_ = false;  // As in "module.fc", copied from a wrapped model.
};

}  // namespace mixprec::rules

#endif  // MIXPREC_RULES_PATTERN_H_
