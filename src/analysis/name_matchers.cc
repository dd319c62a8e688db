#include "analysis/name_matchers.h"

#include <fnmatch.h>

#include <algorithm>
#include <regex>

#include "base/lookup.h"
#include "base/regex.h"

namespace mixprec::detail {
namespace {

constexpr std::size_t kLongestExpression = 4096;  // std::regex recurses for each character.

// The longest text that every match has, so that few names need the slow test.
std::string NeededText(std::string_view expression) {
  std::string longest;
  std::string run;
  const auto end_run = [&] {
    if (run.size() > longest.size()) longest = run;
    run.clear();
  };
  int depth = 0;
  for (std::size_t i = 0; i < expression.size(); ++i) {
    const char c = expression[i];
    if (c == '|' && depth == 0) return "";
    const bool escapes_dot = c == '\\' && expression.substr(i + 1, 1) == ".";
    const bool is_plain = std::string_view(R"(\.^$*+?()[]{})").find(c) == std::string_view::npos;
    if (depth == 0 && (is_plain || escapes_dot)) {
      run += escapes_dot ? '.' : c;
    } else {
      if (!run.empty() && (c == '*' || c == '?' || c == '{')) run.pop_back();
      end_run();
      depth +=
          (c == '(' || c == '[' || c == '{' ? 1 : 0) - (c == ')' || c == ']' || c == '}' ? 1 : 0);
    }
    i += c == '\\' ? 1 : 0;
  }
  end_run();
  return longest;
}

// As Python's re.match.
NameMatcher ForExpression(const std::string& expression) {
  if (expression.size() > kLongestExpression) return {};
  try {
    return [regex = std::regex(expression, std::regex::nosubs),
            needed = NeededText(expression)](const std::string& name) {
      return name.size() <= kLongestExpression && name.find(needed) != std::string::npos &&
             std::regex_search(name, regex, std::regex_constants::match_continuous);
    };
  } catch (const std::regex_error&) {
    return {};
  }
}

bool EndsAs(const std::string& name, const std::string& end) {
  return StripSuffix(name, end).size() != name.size();
}

NameMatcher AsTransformers(const std::string& key) {
  const bool ends_segment = !key.empty() && key.back() == '.';
  if (key.find_first_of(R"(\^$*+?()[]{}|)") != std::string::npos) {
    const NameMatcher starts =
        ForExpression(Format("(?:{}){}", key, ends_segment ? "" : R"((?=\.|$))"));
    if (!starts) return {};
    return [starts, key, needed = NeededText(key)](const std::string& name) {
      return (name.find(needed) != std::string::npos && starts(name)) || EndsAs(name, key);
    };
  }
  return [key](const std::string& name) {
    if (key.empty() || name.size() < key.size()) return key.empty();
    const bool fits =
        name.size() == key.size() || name[key.size()] == '.' || name[key.size() - 1] == '.';
    const auto same = [](char own, char other) { return own == '.' || own == other; };
    return (fits && std::equal(key.begin(), key.end(), name.begin(), same)) || EndsAs(name, key);
  };
}

// As Python's re.match reads it: tied to the start of the name, and to its end only by `$`.
std::optional<std::string> PatternForRegex(std::string_view regex) {
  ConsumePrefix(regex, "^");
  const bool floats = ConsumePrefix(regex, ".*");
  bool is_open = !ConsumeSuffix(regex, "$");
  is_open = ConsumeSuffix(regex, ".*") || is_open;
  const std::string body =
      absl::StrReplaceAll(ToAbsl(regex), {{R"(\..*\.)", ".**."}, {".*.", ".**."}, {".*", "?"}});
  const std::string glob = FromRegex(body);
  const bool is_list = body.find('|') != std::string::npos && body.find('(') == std::string::npos;
  if (glob.empty() || is_list || glob.find_first_of(R"([]+?\^$)") != std::string::npos)
    return std::nullopt;
  const bool starts_segment = body[0] == '.' || StartsWith(body, R"(\.)") || glob[0] == '*';
  const char* start = starts_segment ? "" : "*";
  const bool ends_segment = !is_open || body.back() == '.' || glob.back() == '*';
  return (floats ? start : "^") + glob + (ends_segment ? "" : "*");
}

}  // namespace

NameMatcher MatcherFor(Tool tool, std::string_view entry) {
  if (ConsumePrefix(entry, "re:")) return ForExpression(std::string(entry));
  std::string text(entry);
  if (tool == Tool::kTransformers) return AsTransformers(text);
  if (tool == Tool::kAnywhere) text = "*" + text + "*";
  const std::size_t wildcard = text.find_first_of("*?[");
  if (tool == Tool::kCompressedTensors || wildcard == std::string::npos)
    return [text](const std::string& name) { return name == text; };
  return [text, start = text.substr(0, wildcard)](const std::string& name) {
    return StartsWith(name, start) && fnmatch(text.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
  };
}

// In a shell's wildcards, `*` also crosses dots.
std::optional<std::string> PatternForEntry(std::string_view entry) {
  if (ConsumePrefix(entry, "re:")) return PatternForRegex(entry);
  std::vector<std::string> segments = Words(StripSuffix(entry, ".weight"), '.');
  std::replace(segments.begin(), segments.end(), std::string("*"), std::string("**"));
  return Format("{}", fmt::join(segments, "."));
}

}  // namespace mixprec::detail
