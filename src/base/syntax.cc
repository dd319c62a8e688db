#include "base/syntax.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/lookup.h"

namespace mixprec::detail {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

// The usual slips, by the text at which the parser stops.
constexpr const char* kCurlyQuotes = "curly quotes; JSON needs straight double quotes";
constexpr std::pair<std::string_view, const char*> kSlips[] = {
    {"'", "single quotes; JSON needs straight double quotes"},
    {"\u201C", kCurlyQuotes},
    {"\u201D", kCurlyQuotes},
    {"\u2018", kCurlyQuotes},
    {"\u2019", kCurlyQuotes},
    {"True", "Python's True; JSON spells it true"},
    {"False", "Python's False; JSON spells it false"},
    {"None", "Python's None; JSON spells it null"},
    {"#", "a comment starts with //, not with #"},
    {"```", "a Markdown code fence; remove this line"},
};

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_';
}

struct SyntaxError {
  std::size_t at;
  std::string cause;
};

// `error` is the parser's own account, and `closer` the bracket that would be valid here but for a
// comma before it.
SyntaxError Diagnose(std::string_view text, SyntaxError error, char closer) {
  const auto says = [&](std::string_view part) { return error.cause.find(part) != kNowhere; };
  if (says("missing closing '*/'")) return {text.rfind("/*"), "this comment is never closed"};
  if (says("invalid string")) {
    // A string that a curly quote was meant to close runs to the end of its line.
    const std::size_t curly = text.find("\u201D", text.rfind('"', error.at));
    if (curly < error.at) return {curly, kCurlyQuotes};
    if (error.at == text.size() || text[error.at] == '\n' || text[error.at] == '\r') {
      error.cause = "this string is not closed on its line";
    }
    return error;
  }
  if (error.at < text.size() && text[error.at] == closer) {
    return {text.rfind(',', error.at),
            "a trailing comma; JSON allows none before a closing bracket"};
  }
  if (!says("invalid literal")) return error;
  // The parser reads on into a word for as long as it could be true, false or null.
  std::size_t start = error.at;
  while (start > 0 && IsWordCharacter(text[start - 1])) --start;
  const std::string_view rest = text.substr(start);
  for (const auto& [sign, cause] : kSlips) {
    if (StartsWith(rest, sign)) return {start, cause};
  }
  const std::string word(rest.begin(), std::find_if_not(rest.begin(), rest.end(), IsWordCharacter));
  if (word.empty()) return error;
  return {start, Format("the bare word {}; JSON needs double quotes", Quote(word))};
}

void ReportAt(std::string_view text, const SyntaxError& error, Report& report) {
  constexpr std::size_t kShownAround = 60;
  const std::string_view before = text.substr(0, error.at);
  const std::size_t start = before.find_last_of("\r\n") + 1;
  const auto count = [](std::string_view part, auto is) {
    return std::count_if(part.begin(), part.end(), is);
  };
  const auto lines = std::max(count(before, [](char c) { return c == '\n'; }),
                              count(before, [](char c) { return c == '\r'; }));
  const auto columns = Width(before.substr(start));
  const std::size_t from = std::max(start, before.size() - std::min(before.size(), kShownAround));
  const std::size_t to =
      std::min(text.find_first_of("\r\n", before.size()), before.size() + kShownAround);
  const std::string shown = Escape(Trim(text.substr(from, to - from)));
  report.Add(Diagnostic::Kind::kError, Format("line {}, column {}", lines + 1, columns + 1),
             shown.empty() ? error.cause : Format("{}; the line has: {}", error.cause, shown));
}

// Checks what building a document would hide or suffer from: duplicate keys and deep nesting.
class Validator : public nlohmann::json::json_sax_t {
 public:
  Validator(std::string_view text, Report& report) : text_(text), report_(report) {}

  bool null() override { return EndValue(); }
  bool boolean(bool /*value*/) override { return EndValue(); }
  bool number_integer(number_integer_t /*value*/) override { return EndValue(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return EndValue(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
    return EndValue();
  }
  bool string(string_t& /*value*/) override { return EndValue(); }
  bool binary(binary_t& /*value*/) override { return EndValue(); }
  bool start_object(std::size_t /*size*/) override { return Open('}'); }
  bool start_array(std::size_t /*size*/) override { return Open(']'); }
  bool end_array() override { return end_object(); }

  bool end_object() override {
    levels_.pop_back();
    return EndValue();
  }

  bool key(string_t& name) override {
    levels_.back().current.clear();
    if (absl::Status length = CheckNameLength(name); !length.ok()) return Fail(length);
    if (!levels_.back().keys.insert(name).second) Fail(Invalid("duplicate key {}", Quote(name)));
    levels_.back().current = name;
    after_value_ = false;
    return !report_.full(Diagnostic::Kind::kError);
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // Keep the cause, without the library's error id and position, or the text that it last read.
    std::string_view what = error.what();
    what.remove_prefix(what.find("syntax error") != kNowhere ? what.find("syntax error")
                                                             : what.find(' ') + 1);
    const SyntaxError found{
        std::min(position - 1, text_.size()),
        Escape(what.substr(0, std::min<std::size_t>(what.find("; last read"), 200)))};
    if (levels_.empty() && !after_value_ && found.at == text_.size() &&
        what.find("invalid") == kNowhere) {
      report_.Check("", Invalid("the file is empty; a policy that sets nothing is {{}}"));
    } else {
      ReportAt(
          text_,
          Diagnose(text_, found, after_value_ && !levels_.empty() ? levels_.back().closer : '\0'),
          report_);
    }
    return false;
  }

 private:
  struct Level {
    char closer;
    std::set<std::string> keys{};
    std::string current{};
  };

  bool Open(char closer) {
    levels_.push_back({closer});
    after_value_ = false;
    return levels_.size() <= kMaxJsonDepth ||
           Fail(OverLimit("the nesting is too deep: the limit is {} levels", kMaxJsonDepth));
  }

  bool EndValue() { return after_value_ = true; }

  bool Fail(const absl::Status& status) {
    std::vector<std::string> path;
    for (const Level& level : levels_) {
      if (!level.current.empty()) path.push_back(Escape(level.current));
    }
    return report_.Check(Format("{}", fmt::join(path, ".")), status);
  }

  std::vector<Level> levels_;
  bool after_value_ = false;
  std::string_view text_;
  Report& report_;
};

}  // namespace

std::optional<nlohmann::json> ParseJson(const std::string& text, Report& report) {
  Validator validator(text, report);
  if (!nlohmann::json::sax_parse(text, &validator, nlohmann::json::input_format_t::json,
                                 /*strict=*/true, /*ignore_comments=*/true)) {
    return std::nullopt;
  }
  return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false,
                               /*ignore_comments=*/true);
}

absl::Status JsonSyntaxErrors(const std::string& text) {
  Report report("");
  ParseJson(text, report);
  return report.status();
}

}  // namespace mixprec::detail
