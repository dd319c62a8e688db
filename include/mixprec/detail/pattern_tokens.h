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

struct Token {
  enum class Kind : std::uint8_t { kText, kStar, kAnySegments, kRange, kChoice };
  Kind kind;
  std::string text{};  // For a range, its first number as it was written.
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::vector<std::vector<Token>> choices{};
};
using Tokens = std::vector<Token>;

// Reading. A function that adds tokens gives what is wrong with its text, or "".

inline void AddText(Tokens& tokens, std::string_view text) {
  if (tokens.empty() || tokens.back().kind != Token::Kind::kText)
    tokens.push_back({Token::Kind::kText});
  tokens.back().text += text;
}

inline bool ToNumber(std::string_view digits, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size();
}

inline std::string AddTokens(std::string_view text, std::size_t depth, Tokens& tokens);

inline std::string AddChoice(std::string_view text, std::size_t depth, Tokens& tokens) {
  const std::size_t dots = text.find("..");
  const bool is_nested = text.find('{') != std::string_view::npos;
  if (dots != std::string_view::npos && !is_nested) {
    Token& range =
        tokens.emplace_back(Token{Token::Kind::kRange, std::string(Trim(text.substr(0, dots)))});
    if (ToNumber(range.text, range.first) && ToNumber(Trim(text.substr(dots + 2)), range.last) &&
        range.first <= range.last) {
      return "";
    }
    return '"' + std::string(text) +
           "\" is no range; write the lowest number and then the highest, as in {0..3}";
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
    } else {
      AddText(tokens, text[0] == '/' ? "." : text.substr(0, 1));
      text.remove_prefix(1);
    }
  }
  return "";
}

// Brackets are for indices, as in layers[3]. Others are a regular expression's or a slice's.
inline bool HasOnlyIndices(std::string_view text) {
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

inline bool IsRegex(std::string_view text) {
  return StartsWith(text, "re:") || text.find_first_of("$\\()|?") != std::string_view::npos ||
         text.find(".+") != std::string_view::npos || text.find('^', 1) != std::string_view::npos;
}

// Matching. A set of positions has a character for each offset in the path, and one for its end.

using Positions = std::string;

inline bool IsBoundary(std::string_view path, std::size_t at) {
  return at == path.size() || path[at] == '.';
}

inline Positions Advance(const Tokens& tokens, std::string_view path, Positions from);

inline void AdvanceRange(const Token& range, std::string_view path, std::size_t at, Positions& to) {
  // As in a shell, {00..11} is for numbers that are padded with zeros.
  const std::size_t width = range.text.size() > 1 && range.text[0] == '0' ? range.text.size() : 1;
  std::uint64_t number = 0;
  for (std::size_t length = width;
       length <= path.size() - at && ToNumber(path.substr(at, length), number); ++length) {
    if (length > width && path[at] == '0') return;
    if (number >= range.first && number <= range.last) to[at + length] = 1;
  }
}

inline Positions Advance(const Token& token, std::string_view path, const Positions& from) {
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

inline Positions Advance(const Tokens& tokens, std::string_view path, Positions from) {
  for (std::size_t i = 0; i < tokens.size() && from.find('\1') != Positions::npos; ++i)
    from = Advance(tokens[i], path, from);
  return from;
}

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_PATTERN_TOKENS_H_
