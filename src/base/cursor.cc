#include "base/cursor.h"

#include <utility>

#include "nlohmann/json.hpp"

namespace mixprec::detail {

Cursor::Cursor(const nlohmann::json& value, Report& report, std::string path,
               std::optional<std::string_view> dotted_key)
    : value_(&value), report_(&report), path_(std::move(path)), rest_(dotted_key) {}

bool Cursor::IsObject() const { return rest_.has_value() || value_->is_object(); }
bool Cursor::IsArray() const { return !rest_.has_value() && value_->is_array(); }
bool Cursor::IsNull() const { return !rest_.has_value() && value_->is_null(); }

std::vector<Cursor> Cursor::WholeMembers() const {
  std::vector<Cursor> members;
  if (GaveUp() || IsNull()) return members;
  if (rest_.has_value()) {
    members.emplace_back(*value_, *report_, path_).key_ = *rest_;
  } else if (value_->is_object()) {
    members.reserve(value_->size());
    for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
      members.emplace_back(value, *report_, path_ + (path_.empty() ? "" : ".") + Escape(key)).key_ =
          key;
    }
  } else {
    Expected("an object");
  }
  return members;
}

Cursor Cursor::AtFirstDot() const {
  Cursor member = *this;
  const auto [head, rest] = Cut(key_, '.');
  if (head.size() != key_.size()) member.rest_ = rest;
  member.key_ = head;
  return member;
}

std::vector<Cursor> Cursor::Members() const {
  std::vector<Cursor> members = WholeMembers();
  for (Cursor& member : members) member = member.AtFirstDot();
  return members;
}

std::vector<Cursor> Cursor::Items() const {
  // More than a file of the largest size can usefully hold.
  constexpr std::size_t kMostItems = 262144;
  std::vector<Cursor> items;
  if (GaveUp() || IsNull()) return items;
  if (IsObject() || !value_->is_array()) {
    Expected("an array");
  } else if (value_->size() > kMostItems) {
    Fail(OverLimit("the array is too long: the limit is {} items", kMostItems));
  } else {
    for (const nlohmann::json& item : *value_) {
      items.emplace_back(item, *report_, Format("{}[{}]", path_, items.size()));
    }
  }
  return items;
}

std::optional<std::string> Cursor::Text() const {
  if (IsNull()) return std::nullopt;
  if (IsObject() || value_->is_array()) {
    Expected("a single value");
    return std::nullopt;
  }
  return value_->is_string() ? value_->get<std::string>() : value_->dump();
}

std::string Cursor::Compact() const {
  return value_->dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

void Cursor::Expected(std::string_view what) const {
  std::string found = Format("an {}", value_->type_name());
  if (value_->is_primitive()) {
    found = value_->is_string() ? Quote(value_->get<std::string>()) : value_->dump();
  }
  if (rest_.has_value()) found = "the further key " + Quote(*rest_);
  Fail(Invalid("found {}; expected {}", found, what));
}

void Cursor::Note(Diagnostic::Kind kind, std::string_view message) const {
  report_->Add(kind, path_, message);
}

bool Cursor::Check(const absl::Status& status) const { return report_->Check(path_, status); }

bool KeyClaims::Claim(const std::string& canonical, const Cursor& at) {
  if (at.IsNull()) return false;
  const auto [first, is_new] = paths_.try_emplace(canonical, at.path());
  if (!is_new) {
    at.Fail(Invalid("duplicate key: this and {} are two spellings of one key; keep one",
                    Quote(first->second)));
  }
  return is_new;
}

}  // namespace mixprec::detail
