#ifndef MIXPREC_SRC_BASE_CURSOR_H_
#define MIXPREC_SRC_BASE_CURSOR_H_

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/lookup.h"
#include "base/report.h"
#include "mixprec/detail/table.h"
#include "nlohmann/json_fwd.hpp"

namespace mixprec::detail {

// A place in a policy document. It reads {"a.b": x} as {"a": {"b": x}} and null as absent, and
// reports whatever has the wrong shape.
class Cursor {
 public:
  // The root, or with `dotted_key` the root of the document {dotted_key: value}.
  Cursor(const nlohmann::json& value, Report& report, std::string path = "",
         std::optional<std::string_view> dotted_key = std::nullopt);

  [[nodiscard]] std::string_view key() const { return key_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool IsObject() const;
  [[nodiscard]] bool IsArray() const;
  [[nodiscard]] bool IsNull() const;

  // An object's members, with keys cut at their first dot, or whole.
  [[nodiscard]] std::vector<Cursor> Members() const;
  [[nodiscard]] std::vector<Cursor> WholeMembers() const;
  [[nodiscard]] Cursor AtFirstDot() const;  // Turns a whole member into one of the first kind.
  [[nodiscard]] std::vector<Cursor> Items() const;

  // A string, number or boolean as text; nothing for null.
  [[nodiscard]] std::optional<std::string> Text() const;

  // Any value as JSON in ASCII, with its keys sorted and no spaces.
  [[nodiscard]] std::string Compact() const;

  void Note(Diagnostic::Kind kind, std::string_view message) const;
  [[nodiscard]] bool Check(const absl::Status& status) const;
  void Fail(const absl::Status& status) const { static_cast<void>(Check(status)); }
  // How many the whole document has had so far.
  [[nodiscard]] std::size_t errors() const { return report_->errors(); }
  // True once errors are no longer shown, so that a huge broken file ends quickly.
  [[nodiscard]] bool GaveUp() const { return !Hears(Diagnostic::Kind::kError); }
  [[nodiscard]] bool Hears(Diagnostic::Kind kind) const { return !report_->full(kind); }

  // The value, or nothing after reporting the error here.
  template <typename T>
  [[nodiscard]] std::optional<T> Take(absl::StatusOr<T> result) const {
    if (!Check(result.status())) return std::nullopt;
    return *std::move(result);
  }

  // Text(), through a function that returns a StatusOr.
  template <typename Parser>
  [[nodiscard]] auto Parse(Parser parser) const -> decltype(Take(parser(std::string_view()))) {
    const std::optional<std::string> text = Text();
    if (!text.has_value()) return std::nullopt;
    return Take(parser(*text));
  }

 private:
  void Expected(std::string_view what) const;

  const nlohmann::json* value_;
  Report* report_;
  std::string path_;  // As the file spells it, escaped.
  std::string_view key_;
  std::optional<std::string_view> rest_;  // What remains of a dotted key.
};

// Reports two spellings of one key.
class KeyClaims {
 public:
  // False if `canonical` was claimed before. A null claims nothing, and gives false too.
  bool Claim(const std::string& canonical, const Cursor& at);
  [[nodiscard]] bool Has(const std::string& canonical) const {
    return paths_.count(canonical) != 0;
  }

 private:
  std::map<std::string, std::string> paths_;
};

// The members of an object with fixed keys, indexed by the enum of those keys.
template <typename Key, std::size_t N>
class Fields {
 public:
  Fields(const Cursor& object, const char* const (&keys)[N]) {
    KeyClaims claims;
    for (const Cursor& at : object.WholeMembers()) {
      const auto index = at.Take(Find("key", at.key(), keys));
      if (index.has_value() && claims.Claim(keys[*index], at)) fields_[*index] = at;
    }
  }

  [[nodiscard]] const std::optional<Cursor>& operator[](Key key) const {
    return fields_[Index(key)];
  }

  template <typename Parser>
  [[nodiscard]] auto Parse(Key key, Parser parser) const {
    return (*this)[key].has_value() ? (*this)[key]->Parse(parser) : std::nullopt;
  }

 private:
  std::array<std::optional<Cursor>, N> fields_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_CURSOR_H_
