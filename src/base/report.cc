#include "base/report.h"

#include "base/lookup.h"
#include "mixprec/detail/table.h"

namespace mixprec::detail {
namespace {

constexpr std::size_t kMostOfAKind = 1000;
constexpr std::size_t kMostInStatus = 10;

}  // namespace

Report::Report(std::string_view origin) : origin_(Escape(origin)) {}

void Report::Add(Diagnostic::Kind kind, std::string_view where, std::string_view message) {
  if (kind == Diagnostic::Kind::kError && !failed()) code_ = absl::StatusCode::kInvalidArgument;
  const std::size_t count = ++counts_[Index(kind)];
  if (count > kMostOfAKind + 1) return;
  std::string text;
  const std::string_view origin = origin_;
  for (const std::string_view place : {origin, where}) {
    if (!place.empty()) text += Format("{}: ", place);
  }
  text += count > kMostOfAKind ? Format("more follow; the limit is {} shown", kMostOfAKind)
                               : std::string(message);
  findings_.push_back({kind, text});
}

bool Report::Check(std::string_view where, const absl::Status& status) {
  if (status.ok()) return true;
  if (!failed()) code_ = status.code();
  Add(Diagnostic::Kind::kError, where, MessageOf(status));
  return false;
}

bool Report::full(Diagnostic::Kind kind) const { return counts_[Index(kind)] > kMostOfAKind; }

absl::Status Report::status() const {
  std::vector<std::string> errors;
  for (const Diagnostic& finding : findings_) {
    if (finding.kind == Diagnostic::Kind::kError) errors.push_back(finding.message);
  }
  if (errors.size() > kMostInStatus) {
    errors[kMostInStatus] = Format("and {} more errors", errors.size() - kMostInStatus);
    errors.resize(kMostInStatus + 1);
  }
  return {code_, Format("{}", fmt::join(errors, "\n"))};
}

}  // namespace mixprec::detail
