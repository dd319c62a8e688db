#include "policy/pattern.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/lookup.h"
#include "base/regex.h"
#include "mixprec/limits.h"

namespace mixprec::detail {
namespace {

using Token = Pattern::Token;
using Tokens = std::vector<Token>;

constexpr std::string_view kWrappers[] = {"_orig_mod", "_checkpoint_wrapped_module",
                                          "_fsdp_wrapped_module"};
// Real models have children of this name, so it is a wrapper only at the root.
constexpr std::string_view kRootWrapper = "module";

// Splits at separators and brackets, but for a pattern not inside braces.
std::vector<std::string_view> Segments(std::string_view text, bool is_pattern, bool at_root) {
  std::vector<std::string_view> segments;
  int depth = 0;
  for (std::size_t start = 0, at = 0; at <= text.size(); ++at) {
    const char c = at < text.size() ? text[at] : '.';
    if (is_pattern) depth += (c == '{' ? 1 : 0) - (c == '}' ? 1 : 0);
    if ((depth > 0 && at < text.size()) || (c != '.' && c != '/' && c != '[' && c != ']')) continue;
    const std::string_view segment = text.substr(start, at - start);
    start = at + 1;
    const bool is_wrapper = std::count(std::begin(kWrappers), std::end(kWrappers), segment) != 0 ||
                            (at_root && segments.empty() && segment == kRootWrapper);
    if (!segment.empty() && !is_wrapper) segments.push_back(segment);
  }
  return segments;
}

// Parsing.

void AddText(Tokens& tokens, std::string_view text) {
  if (tokens.empty() || tokens.back().kind != Token::Kind::kText)
    tokens.push_back({Token::Kind::kText});
  tokens.back().text += text;
}

bool ToNumber(std::string_view digits, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size();
}

absl::Status AddTokens(std::string_view text, std::size_t depth, Tokens& tokens);

absl::StatusOr<Tokens> ParseChoice(std::string_view text, std::size_t depth) {
  Tokens tokens;
  const std::size_t dots = text.find("..");
  const bool is_nested = text.find('{') != std::string_view::npos;
  if (dots != std::string_view::npos && !is_nested) {
    Token range{Token::Kind::kRange, std::string(Trim(text.substr(0, dots)))};
    if (!ToNumber(range.text, range.first) || !ToNumber(Trim(text.substr(dots + 2)), range.last) ||
        range.first > range.last) {
      return Invalid("{} is no range; write the lowest number and then the highest, as in {{0..3}}",
                     Quote(text));
    }
    return Tokens{range};
  }
  const auto [from, to] = Cut(text, '-');
  if (std::uint64_t unused = 0; ToNumber(from, unused) && ToNumber(to, unused)) {
    return Invalid("a range has two dots; write {{{}..{}}}", from, to);
  }
  MIXPREC_RETURN_IF_ERROR(AddTokens(text, depth, tokens));
  return tokens;
}

// Takes the choices from `text`, which follows an opening brace, and the closing brace too.
absl::StatusOr<Token> ParseBraces(std::string_view& text, std::size_t depth) {
  if (depth > kMaxJsonDepth)
    return OverLimit("its braces nest too deep: the limit is {} levels", kMaxJsonDepth);
  if (StartsWith(Trim(text), "}"))
    return Invalid("its braces are empty; write choices as {{a,b}} or a range as {{0..3}}");
  Token token{Token::Kind::kChoice};
  int open = 0;
  for (std::size_t start = 0, at = 0; at < text.size(); ++at) {
    open += (text[at] == '{' ? 1 : 0) - (text[at] == '}' ? 1 : 0);
    if (open >= 0 && (open > 0 || text[at] != ',')) continue;
    MIXPREC_ASSIGN_OR_RETURN(choice, ParseChoice(Trim(text.substr(start, at - start)), depth));
    token.choices.push_back(std::move(choice));
    start = at + 1;
    if (open >= 0) continue;
    text.remove_prefix(start);
    return token;
  }
  return Invalid("its braces are unbalanced; add a }}");
}

absl::Status AddTokens(std::string_view text, std::size_t depth, Tokens& tokens) {
  while (!text.empty()) {
    if (StartsWith(text, "**"))
      return Invalid("** must be a whole segment, outside braces; within a segment, write *");
    if (text[0] == '}') return Invalid("its braces are unbalanced; add a {{");
    if (text[0] == ',')
      return Invalid("it has a comma outside braces; write a list of patterns, or {{a,b}}");
    if (text[0] == '[' || text[0] == ']')
      return Invalid("it has a bracket inside braces; write layers.3");
    if (ConsumePrefix(text, "*")) {
      tokens.push_back({Token::Kind::kStar});
    } else if (ConsumePrefix(text, "{")) {
      MIXPREC_ASSIGN_OR_RETURN(choice, ParseBraces(text, depth + 1));
      tokens.push_back(std::move(choice));
    } else {
      AddText(tokens, text[0] == '/' ? "." : text.substr(0, 1));
      text.remove_prefix(1);
    }
  }
  return absl::OkStatus();
}

// Brackets are for indices, as in layers[3]. Others are a regular expression's or a slice's.
bool HasOnlyIndices(std::string_view text) {
  for (std::size_t at = 0; (at = text.find_first_of("[]", at)) != std::string_view::npos;) {
    const std::size_t end = text.find(']', at);
    if (text[at] == ']' || end == std::string_view::npos || end == at + 1 || at == 0 ||
        text[at - 1] == '.' ||
        text.substr(at + 1, end - at - 1).find_first_not_of("0123456789*{},. ") !=
            std::string_view::npos) {
      return false;
    }
    at = end + 1;
  }
  return true;
}

bool IsRegex(std::string_view text) {
  return StartsWith(text, "re:") || text.find_first_of("$\\()|?") != std::string_view::npos ||
         text.find(".+") != std::string_view::npos || text.find('^', 1) != std::string_view::npos;
}

// Matching. A set of positions has a character for each offset in the path, and one for its end.

using Positions = std::string;

bool IsBoundary(std::string_view path, std::size_t at) {
  return at == path.size() || path[at] == '.';
}

Positions Advance(const Tokens& tokens, std::string_view path, Positions from);

void AdvanceRange(const Token& range, std::string_view path, std::size_t at, Positions& to) {
  // As in a shell, {00..11} is for numbers that are padded with zeros.
  const std::size_t width = range.text.size() > 1 && range.text[0] == '0' ? range.text.size() : 1;
  std::uint64_t number = 0;
  for (std::size_t length = width;
       length <= path.size() - at && ToNumber(path.substr(at, length), number); ++length) {
    if (length > width && path[at] == '0') return;
    if (number >= range.first && number <= range.last) to[at + length] = 1;
  }
}

Positions Advance(const Token& token, std::string_view path, const Positions& from) {
  Positions to(from.size(), 0);
  for (const Tokens& choice : token.choices) {
    const Positions reached = Advance(choice, path, from);
    for (std::size_t at = 0; at < to.size(); ++at) to[at] = std::max(to[at], reached[at]);
  }
  bool started = false;  // For the wildcards: whether one may have begun at or before `at`.
  for (std::size_t at = 0; at < from.size(); ++at) {
    if (token.kind == Token::Kind::kStar) {
      started = started || from[at] != 0;
      to[at] = started ? 1 : 0;
      started = started && !IsBoundary(path, at);
    } else if (token.kind == Token::Kind::kAnySegments) {
      started = started || (from[at] != 0 && IsBoundary(path, at));
      to[at] = started && IsBoundary(path, at) ? 1 : 0;
    } else if (from[at] != 0 && token.kind == Token::Kind::kRange) {
      AdvanceRange(token, path, at, to);
    } else if (from[at] != 0 && token.kind == Token::Kind::kText &&
               StartsWith(path.substr(at), token.text)) {
      to[at + token.text.size()] = 1;
    }
  }
  return to;
}

Positions Advance(const Tokens& tokens, std::string_view path, Positions from) {
  for (std::size_t i = 0; i < tokens.size() && from.find('\1') != Positions::npos; ++i)
    from = Advance(tokens[i], path, from);
  return from;
}

}  // namespace

std::string DottedPath(std::string_view path) {
  std::string dotted;
  for (const std::string_view segment : Segments(path, false, true)) (dotted += '.') += segment;
  return dotted;
}

absl::StatusOr<Pattern> Pattern::Parse(std::string_view text) {
  text = Trim(text);
  if (!IsRegex(text)) {
    absl::StatusOr<Pattern> pattern = ParseExactly(text);
    return pattern.ok() ? pattern : Prefixed("bad pattern " + Quote(text), pattern.status());
  }
  const std::string glob = FromRegex(text);
  return Invalid(
      "{} is a regular expression, which a pattern is not; {}", Quote(text),
      !IsRegex(glob) && ParseExactly(glob).ok()
          ? "write " + Quote(glob)
          : "write whole names, with * within a segment, ** for several, {a,b} and {0..3}");
}

absl::StatusOr<Pattern> Pattern::ParseExactly(std::string_view text) {
  if (text.size() > kMaxPatternBytes)
    return OverLimit("it is too long: the limit is {} bytes", kMaxPatternBytes);
  if (Escape(text) != text) return Invalid("it has a character that cannot be printed");
  if (!HasOnlyIndices(text)) {
    return Invalid("brackets take one index, as in layers[3]; for several, write layers.{{0..3}}");
  }
  Pattern pattern;
  pattern.text_ = text;
  pattern.at_root_ = ConsumePrefix(text, "^");
  const std::vector<std::string_view> segments = Segments(text, true, pattern.at_root_);
  if (segments.empty())
    return Invalid("it names no module; write a name such as lm_head, or ** for every module");
  pattern.starts_with_wrapper_ = segments.size() > 1 && segments[0] == kRootWrapper;
  pattern.canonical_ = fmt::format("{}{}", pattern.at_root_ ? "^" : "", fmt::join(segments, "."));
  bool in_run = false;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    // That wrapper is optional at the root, so it is a token of its own and no part of a run.
    const bool is_optional = i == 0 && pattern.starts_with_wrapper_;
    const bool is_literal =
        !is_optional && segments[i].find_first_of("*{") == std::string_view::npos;
    if (is_literal && !in_run) pattern.literal_runs_.emplace_back();
    if (is_literal) (pattern.literal_runs_.back() += '.') += segments[i];
    in_run = is_literal;
    if (is_optional) continue;
    if (segments[i] == "**") {
      pattern.tokens_.push_back({Token::Kind::kAnySegments});
      continue;
    }
    AddText(pattern.tokens_, ".");
    MIXPREC_RETURN_IF_ERROR(AddTokens(segments[i], 0, pattern.tokens_));
  }
  for (const Token& token : pattern.tokens_) {
    if (token.kind == Token::Kind::kText && token.text.size() > pattern.longest_text_.size())
      pattern.longest_text_ = token.text;
  }
  return pattern;
}

bool Pattern::Matches(std::string_view dotted_path) const {
  if (dotted_path.find(longest_text_) == std::string_view::npos) return false;
  for (const std::string& run : literal_runs_) {
    if (dotted_path.find(run) == std::string_view::npos) return false;
  }
  Positions positions(dotted_path.size() + 1, at_root_ ? 0 : 1);
  if (starts_with_wrapper_) {
    positions = Advance(Token{Token::Kind::kText, fmt::format(".{}", kRootWrapper)}, dotted_path,
                        positions);
  }
  positions[0] = 1;
  positions = Advance(tokens_, dotted_path, positions);
  for (std::size_t at = 0; at < positions.size(); ++at) {
    if (positions[at] != 0 && IsBoundary(dotted_path, at)) return true;
  }
  return false;
}

}  // namespace mixprec::detail
