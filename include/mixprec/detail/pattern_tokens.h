// What a module pattern is made of: reading its tokens, and running them over a path.
#ifndef MIXPREC_DETAIL_PATTERN_TOKENS_H_
#define MIXPREC_DETAIL_PATTERN_TOKENS_H_

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/detail/text.h"
#include "mixprec/limits.h"
#include "mixprec/rules/module_path.h"

namespace mixprec::detail {

// One end of a range. Counted from the end, 1 is the last sibling.
struct Bound {
  std::uint64_t number = 0;
  bool from_end = false;
};

struct Token {
  enum class Kind : std::uint8_t { kText, kStar, kAnySegments, kRange, kChoice };
  Kind kind;
  std::string text{};  // For a range, its first number as it was written.
  Bound first{};
  Bound last{};
  std::vector<std::vector<Token>> choices{};
};
using Tokens = std::vector<Token>;

// Reading. A function that adds tokens gives what is wrong with its text, or "".

inline void AddText(Tokens& tokens, std::string_view text) {
  if (tokens.empty() || tokens.back().kind != Token::Kind::kText)
    tokens.push_back({Token::Kind::kText});
  tokens.back().text += text;
}

inline bool ToBound(std::string_view text, Bound& bound) {
  bound.from_end = ConsumePrefix(text, "-");
  return ToNumber(text, bound.number) && !(bound.from_end && bound.number == 0);
}

constexpr bool AreInOrder(Bound first, Bound last) {
  if (first.from_end != last.from_end) return true;
  return first.from_end ? first.number >= last.number : first.number <= last.number;
}

// Turns a text such as "-1" into a range of one, and says whether it was such a text.
inline bool CountFromEnd(Token& token) {
  Bound bound;
  if (token.kind != Token::Kind::kText || !ToBound(token.text, bound) || !bound.from_end)
    return false;
  token = {Token::Kind::kRange, "", bound, bound};
  return true;
}

inline bool CountsFromEnd(const Tokens& tokens) {
  return std::any_of(tokens.begin(), tokens.end(), [](const Token& token) {
    return token.first.from_end || token.last.from_end ||
           std::any_of(token.choices.begin(), token.choices.end(), CountsFromEnd);
  });
}

// Takes a byte that is spelt as \x2b from the start of `text`.
inline bool ConsumeByte(std::string_view& text, char& byte) {
  unsigned value = 0;
  if (text.size() < 4 || !StartsWith(text, "\\x") ||
      std::from_chars(text.data() + 2, text.data() + 4, value, 16).ptr != text.data() + 4)
    return false;
  byte = static_cast<char>(value);
  text.remove_prefix(4);
  return true;
}

inline std::string AddTokens(std::string_view text, std::size_t depth, Tokens& tokens);

inline std::string AddChoice(std::string_view text, std::size_t depth, Tokens& tokens) {
  const std::size_t dots = text.find("..");
  const bool is_nested = text.find('{') != std::string_view::npos;
  if (dots != std::string_view::npos && !is_nested) {
    Token& range =
        tokens.emplace_back(Token{Token::Kind::kRange, std::string(Trim(text.substr(0, dots)))});
    if (ToBound(range.text, range.first) && ToBound(Trim(text.substr(dots + 2)), range.last) &&
        AreInOrder(range.first, range.last)) {
      return "";
    }
    return '"' + std::string(text) +
           "\" is no range; write the lowest number and then the highest, as in {0..3} or {-2..-1}";
  }
  const auto [from, to] = Cut(text, '-');
  if (std::uint64_t unused = 0; ToNumber(from, unused) && ToNumber(to, unused))
    return "a range has two dots; write {" + std::string(from) + ".." + std::string(to) + "}";
  return AddTokens(text, depth, tokens);
}

// Takes the choices from `text`, which follows an opening brace, and the closing brace too.
inline std::string AddBraces(std::string_view& text, std::size_t depth, Tokens& tokens) {
  if (depth > kMaxJsonDepth)
    return "its braces nest too deep: the limit is " + std::to_string(kMaxJsonDepth) + " levels";
  if (StartsWith(Trim(text), "}"))
    return "its braces are empty; write choices as {a,b} or a range as {0..3}";
  Token& token = tokens.emplace_back(Token{Token::Kind::kChoice});
  int open = 0;
  for (std::size_t start = 0, at = 0; at < text.size(); ++at) {
    open += (text[at] == '{' ? 1 : 0) - (text[at] == '}' ? 1 : 0);
    if (open >= 0 && (open > 0 || text[at] != ',')) continue;
    std::string problem =
        AddChoice(Trim(text.substr(start, at - start)), depth, token.choices.emplace_back());
    start = at + 1;
    if (open >= 0 && problem.empty()) continue;
    text.remove_prefix(start);
    return problem;
  }
  return "its braces are unbalanced; add a }";
}

inline std::string AddTokens(std::string_view text, std::size_t depth, Tokens& tokens) {
  while (!text.empty()) {
    if (StartsWith(text, "**"))
      return "** must be a whole segment, outside braces; within a segment, write *";
    if (text[0] == '}') return "its braces are unbalanced; add a {";
    if (text[0] == ',') return "it has a comma outside braces; write a list of patterns, or {a,b}";
    if (text[0] == '[' || text[0] == ']') return "it has a bracket inside braces; write layers.3";
    if (ConsumePrefix(text, "*")) {
      tokens.push_back({Token::Kind::kStar});
    } else if (ConsumePrefix(text, "{")) {
      if (std::string problem = AddBraces(text, depth + 1, tokens); !problem.empty())
        return problem;
    } else if (char byte = 0; ConsumeByte(text, byte)) {
      AddText(tokens, {&byte, 1});
    } else {
      AddText(tokens, text[0] == '/' ? "." : text.substr(0, 1));
      text.remove_prefix(1);
    }
  }
  return "";
}

// As the [0-9] of a regular expression has.
inline bool HasSpan(std::string_view text) {
  const auto is_span = [](char before, char c) {
    return c == '-' && before >= '0' && before <= '9';
  };
  return std::adjacent_find(text.begin(), text.end(), is_span) != text.end();
}

// Brackets are for indices, as in layers[3]. Others are a regular expression's or a slice's.
inline bool HasOnlyIndices(std::string_view text) {
  for (std::size_t at = 0; (at = text.find_first_of("[]", at)) != std::string_view::npos;) {
    const std::size_t end = text.find(']', at);
    if (text[at] == ']' || end == std::string_view::npos || end == at + 1 || at == 0 ||
        text[at - 1] == '.' || HasSpan(text.substr(at, end - at)) ||
        text.substr(at + 1, end - at - 1).find_first_not_of("0123456789*{},. -") !=
            std::string_view::npos) {
      return false;
    }
    at = end + 1;
  }
  return true;
}

inline bool IsRegex(std::string_view text) {
  for (std::size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; ++at) {
    std::string_view rest = text.substr(at);
    if (char byte = 0; !ConsumeByte(rest, byte)) return true;
  }
  return StartsWith(text, "re:") || text.find_first_of("$()|?") != std::string_view::npos ||
         text.find(".+") != std::string_view::npos || text.find('^', 1) != std::string_view::npos;
}

// Matching. A set of positions has a character for each offset in the path, and one for its end.

using Positions = std::string;

inline bool IsBoundary(std::string_view path, std::size_t at) {
  return at == path.size() || path[at] == '.';
}

inline Positions Advance(const Tokens& tokens, std::string_view path, Positions from,
                         const ModuleNames* model);

inline void AdvanceRange(const Token& range, std::string_view path, std::size_t at, Positions& to) {
  // As in a shell, {00..11} is for numbers that are padded with zeros.
  const std::size_t width = range.text.size() > 1 && range.text[0] == '0' ? range.text.size() : 1;
  std::uint64_t number = 0;
  for (std::size_t length = width;
       length <= path.size() - at && ToNumber(path.substr(at, length), number); ++length) {
    if (length > width && path[at] == '0') return;
    if (number >= range.first.number && number <= range.last.number) to[at + length] = 1;
  }
}

inline void AdvanceRangeFromEnd(const Token& range, std::string_view path, std::size_t at,
                                const ModuleNames& model, Positions& to) {
  const std::size_t end = std::min(path.find_first_not_of(kDigits, at), path.size());
  const std::uint64_t* last = model.LastAfter(path.substr(0, at));
  std::uint64_t number = 0;
  if (last == nullptr || !ToNumber(path.substr(at, end - at), number) || number > *last) return;
  const std::uint64_t from_end = *last - number + 1;
  const bool is_after_first =
      range.first.from_end ? from_end <= range.first.number : number >= range.first.number;
  const bool is_before_last =
      range.last.from_end ? from_end >= range.last.number : number <= range.last.number;
  if (is_after_first && is_before_last) to[end] = 1;
}

inline Positions Advance(const Token& token, std::string_view path, const Positions& from,
                         const ModuleNames* model) {
  Positions to(from.size(), 0);
  for (const Tokens& choice : token.choices) {
    const Positions reached = Advance(choice, path, from, model);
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
      if (!token.first.from_end && !token.last.from_end) {
        AdvanceRange(token, path, at, to);
      } else if (model != nullptr) {
        AdvanceRangeFromEnd(token, path, at, *model, to);
      }
    } else if (from[at] != 0 && token.kind == Token::Kind::kText &&
               StartsWith(path.substr(at), token.text)) {
      to[at + token.text.size()] = 1;
    }
  }
  return to;
}

inline Positions Advance(const Tokens& tokens, std::string_view path, Positions from,
                         const ModuleNames* model) {
  for (std::size_t i = 0; i < tokens.size() && from.find('\1') != Positions::npos; ++i)
    from = Advance(tokens[i], path, from, model);
  return from;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_PATTERN_TOKENS_H_
