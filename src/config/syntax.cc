#include "config/syntax.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "mixprec/limits.h"
#include "text.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kWordCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

// Turns offsets into lines and columns, in one pass while they rise.
class Locator {
 public:
  explicit Locator(std::string_view text) : text_(text) {}

  std::string At(std::size_t offset) {
    if (offset < at_) *this = Locator(text_);
    for (; at_ < std::min(offset, text_.size()); ++at_) {
      if (text_[at_] == '\n' || (text_[at_] == '\r' && text_.substr(at_, 2) != "\r\n")) {
        ++line_;
        column_ = 1;
      } else if ((static_cast<unsigned char>(text_[at_]) & 0xC0U) != 0x80) {
        ++column_;
      }
    }
    return fmt::format("line {}, column {}", line_, column_);
  }

 private:
  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
  std::size_t column_ = 1;
};

// Finds the slips that a parser would only call an "invalid literal". Each repair keeps the
// text's length, and so every later position.
class SlipFinder {
 public:
  SlipFinder(std::string_view text, Report& report)
      : text_(text), repaired_(text), locator_(text), report_(report) {}

  // The repaired text, if every slip has a repair.
  std::optional<std::string> Run() {
    std::size_t last = kNowhere;  // The latest token's start.
    for (std::size_t at = SkipBlanks(0); at < text_.size() && !report_.full();) {
      if ((text_[at] == '}' || text_[at] == ']') && last != kNowhere && text_[last] == ',') {
        Slip(last, "a trailing comma; JSON allows none before a closing bracket");
        repaired_[last] = ' ';
      }
      last = at;
      at = SkipBlanks(SkipToken(at));
    }
    if (last == kNowhere) Slip(kNowhere, "the file is empty; a policy that sets nothing is {}");
    if (last == kNowhere || !repairable_ || report_.full()) return std::nullopt;
    return std::move(repaired_);
  }

 private:
  void Slip(std::size_t at, std::string_view message) {
    report_.Add(Diagnostic::Kind::kError, at == kNowhere ? "" : locator_.At(at), message);
  }

  [[nodiscard]] bool Has(std::size_t at, std::string_view token) const {
    return StartsWith(text_.substr(at), token);
  }
  [[nodiscard]] bool IsCurlyQuote(std::size_t at) const {
    return Has(at, "\u201C") || Has(at, "\u201D") || Has(at, "\u2018") || Has(at, "\u2019");
  }
  [[nodiscard]] std::size_t LineEnd(std::size_t at) const {
    return std::min(text_.find_first_of("\r\n", at), text_.size());
  }
  std::size_t Blank(std::size_t from, std::size_t to) {
    repaired_.replace(from, to - from, to - from, ' ');
    return to;
  }

  std::size_t SkipBlanks(std::size_t at) {
    while ((at = text_.find_first_not_of(" \t\r\n", at)) != kNowhere) {
      if (Has(at, "\u00A0")) {
        at = Blank(at, at + 2);
      } else if (Has(at, "//")) {
        at = LineEnd(at);
      } else if (Has(at, "/*")) {
        const std::size_t end = text_.find("*/", at + 2);
        if (end == kNowhere) Unrepairable(at, "this comment is never closed");
        at = end == kNowhere ? text_.size() : end + 2;
      } else if (Has(at, "#") || Has(at, "```")) {
        Slip(at, Has(at, "#") ? "a comment starts with //, not with #"
                              : "a Markdown code fence; remove this line");
        at = Blank(at, LineEnd(at));
      } else {
        return at;
      }
    }
    return text_.size();
  }

  void Unrepairable(std::size_t at, std::string_view message) {
    Slip(at, message);
    repairable_ = false;
  }

  std::size_t SkipToken(std::size_t at) {
    if (text_[at] == '"' || text_[at] == '\'' || IsCurlyQuote(at)) return SkipString(at);
    const std::size_t end = std::min(text_.find_first_not_of(kWordCharacters, at), text_.size());
    const std::string_view word = text_.substr(at, end - at);
    if (word.empty()) return at + 1;
    if (word[0] <= '9') return end;
    for (const auto& [python, json] : kPythonWords) {
      if (word == python) {
        Slip(at, fmt::format("Python's {}; JSON spells it {}", python, json));
        repaired_.replace(at, json.size(), json);
      }
      if (word == python || word == json) return end;
    }
    Unrepairable(at, fmt::format("the bare word {}; JSON needs double quotes", Quote(word)));
    return end;
  }

  std::size_t SkipString(std::size_t start) {
    const bool curly = IsCurlyQuote(start);
    const char closer = curly ? '"' : text_[start];
    std::size_t at = start + (curly ? 3 : 1);
    std::size_t first_curly = kNowhere;
    for (; at < text_.size() && text_[at] != closer && !Has(at, "\n") && !Has(at, "\r"); ++at) {
      if (first_curly == kNowhere && IsCurlyQuote(at)) first_curly = at;
      if (curly && first_curly != kNowhere) break;
      if (text_[at] == '\\' && at + 1 < text_.size()) ++at;
    }
    const bool closed = at < text_.size() && text_[at] == closer;
    if (closed && text_[start] == '"') return at + 1;
    if (!closed && first_curly == kNowhere) {
      Unrepairable(start, "this string is not closed on its line");
      return at;
    }
    if (!closed) at = first_curly;
    Slip(text_[start] == '"' ? at : start,
         fmt::format("{} quotes; JSON needs straight double quotes",
                     text_[start] == '\'' ? "single" : "curly"));
    const std::size_t end = Blank(at, at + (closed ? 1 : 3));
    repaired_[at] = repaired_[Blank(start, start + (curly ? 3 : 1)) - 1] = '"';
    return end;
  }

  std::string_view text_;
  std::string repaired_;
  Locator locator_;
  Report& report_;
  bool repairable_ = true;
};

// Checks what building a document would hide or suffer from: duplicate keys and deep nesting.
class Validator : public nlohmann::json::json_sax_t {
 public:
  Validator(std::string_view text, Report& report) : locator_(text), report_(report) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t /*size*/) override {
    levels_.emplace_back();
    return levels_.size() <= kMaxJsonDepth ||
           Fail(OverLimit("the nesting is too deep: the limit is {} levels", kMaxJsonDepth));
  }
  bool end_object() override {
    levels_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    levels_.back().current.clear();
    if (absl::Status length = CheckNameLength(name); !length.ok()) return Fail(length);
    if (!levels_.back().keys.insert(name).second) Fail(Invalid("duplicate key {}", Quote(name)));
    levels_.back().current = name;
    return !report_.full();
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // Keep the cause, without the library's error id and position, or a huge token.
    const std::string_view what = error.what();
    const std::size_t cause = what.find("syntax error");
    report_.Add(Diagnostic::Kind::kError, locator_.At(position > 0 ? position - 1 : 0),
                Escape(what.substr(cause != kNowhere ? cause : what.find(' ') + 1, 200)));
    return false;
  }

 private:
  struct Level {
    std::set<std::string> keys;
    std::string current;
  };

  bool Fail(const absl::Status& status) {
    std::vector<std::string> path;
    for (const Level& level : levels_) {
      if (!level.current.empty()) path.push_back(Escape(level.current));
    }
    return report_.Check(fmt::format("{}", fmt::join(path, ".")), status);
  }

  std::vector<Level> levels_;
  Locator locator_;
  Report& report_;
};

}  // namespace

std::optional<nlohmann::json> ParseJson(const std::string& text, Report& report) {
  const std::optional<std::string> repaired = SlipFinder(text, report).Run();
  if (!repaired.has_value()) return std::nullopt;
  Validator validator(text, report);
  if (!nlohmann::json::sax_parse(*repaired, &validator, nlohmann::json::input_format_t::json,
                                 /*strict=*/true, /*ignore_comments=*/true)) {
    return std::nullopt;
  }
  return nlohmann::json::parse(*repaired, nullptr, /*allow_exceptions=*/false,
                               /*ignore_comments=*/true);
}

}  // namespace mixprec::detail
