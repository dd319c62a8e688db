#include "analysis/name_matchers.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>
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

struct Matcher {
  std::function<bool(const std::string&)> matches{};  // Empty if the entry cannot be read.
  std::string needed{};
};

// As Python's re.match.
Matcher ForExpression(const std::string& expression) {
  if (expression.size() > kLongestExpression) return {};
  try {
    return {[regex = std::regex(expression, std::regex::nosubs)](const std::string& name) {
              return name.size() <= kLongestExpression &&
                     std::regex_search(name, regex, std::regex_constants::match_continuous);
            },
            NeededText(expression)};
  } catch (const std::regex_error&) {
    return {};
  }
}

Matcher AsTransformers(const std::string& key) {
  // A last dot can be any character, so that "layers.1." also means layers.10.
  const bool ends_in_dot = StripSuffix(key, ".") != key;
  const Matcher start = ForExpression(
      Format(R"((?:{})(?=\.|$){})", key,
             ends_in_dot ? Format(R"(|(?:{}\.))", StripSuffix(StripSuffix(key, "."), "\\")) : ""));
  if (!start.matches) return {};
  const bool is_plain = key.find_first_of(R"(\^$*+?()[]{}|)") == std::string::npos;
  return {[start, key](const std::string& name) {
            return StripSuffix(name, key) != name || start.matches(name);
          },
          is_plain ? std::string(StripSuffix(key, ".")) : NeededText(key)};
}

Matcher MatcherFor(Tool tool, std::string_view entry) {
  if (ConsumePrefix(entry, "re:")) return ForExpression(std::string(entry));
  if (tool == Tool::kTransformers) return AsTransformers(std::string(entry));
  const std::string glob = tool == Tool::kAnywhere ? Format("*{}*", entry) : std::string(entry);
  return {[glob](const std::string& name) {
            return fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
          },
          std::string(entry.substr(0, entry.find_first_of("*?[")))};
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

NameIndex::NameIndex(std::vector<std::string> names) : names_(std::move(names)) {
  for (const std::string& name : names_) {
    positions_.emplace(name, ends_.size());
    ends_.push_back((text_ += name + "\n").size());
  }
}

std::optional<std::vector<std::size_t>> NameIndex::Find(Tool tool, std::string_view entry) const {
  std::vector<std::size_t> found;
  const bool has_wildcard = entry.find_first_of("*?[") != std::string_view::npos;
  if (!StartsWith(entry, "re:") &&
      (tool == Tool::kCompressedTensors || (tool == Tool::kModelOpt && !has_wildcard))) {
    for (auto [at, end] = positions_.equal_range(entry); at != end; ++at)
      found.push_back(at->second);
    return found;
  }
  const auto [matches, needed] = MatcherFor(tool, entry);
  if (!matches) return std::nullopt;
  for (std::size_t start = 0; start < text_.size();) {
    const auto* at = static_cast<const char*>(
        memmem(&text_[start], text_.size() - start, needed.data(), needed.size()));
    if (at == nullptr) break;
    const auto end =
        std::upper_bound(ends_.begin(), ends_.end(), static_cast<std::size_t>(at - text_.data()));
    const auto position = static_cast<std::size_t>(end - ends_.begin());
    if (matches(names_[position])) found.push_back(position);
    start = *end;
  }
  return found;
}

// In a shell's wildcards, `*` also crosses dots.
std::optional<std::string> PatternForEntry(std::string_view entry) {
  if (ConsumePrefix(entry, "re:")) return PatternForRegex(entry);
  std::vector<std::string> segments = Words(StripSuffix(entry, ".weight"), '.');
  std::replace(segments.begin(), segments.end(), std::string("*"), std::string("**"));
  return Format("{}", fmt::join(segments, "."));
}

}  // namespace mixprec::detail
