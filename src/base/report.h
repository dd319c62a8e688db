#ifndef MIXPREC_SRC_BASE_REPORT_H_
#define MIXPREC_SRC_BASE_REPORT_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "mixprec/diagnostic.h"

namespace mixprec::detail {

// Collects the findings about one input, so that a run shows all of them.
class Report {
 public:
  // `origin` starts every message: a file's name, or nothing.
  explicit Report(std::string_view origin);

  // `where` is a key path, a line and column, or nothing. Both texts are already escaped.
  void Add(Diagnostic::Kind kind, std::string_view where, std::string_view message);

  // Records `status` if it is an error, and returns whether it is OK.
  bool Check(std::string_view where, const absl::Status& status);

  [[nodiscard]] bool failed() const { return code_ != absl::StatusCode::kOk; }
  [[nodiscard]] std::size_t errors() const { return counts_[0]; }
  // True once further findings of a kind would not be shown.
  [[nodiscard]] bool full(Diagnostic::Kind kind) const;

  [[nodiscard]] const std::vector<Diagnostic>& findings() const { return findings_; }
  // The first few errors, one on each line.
  [[nodiscard]] absl::Status status() const;

 private:
  std::string origin_;
  std::vector<Diagnostic> findings_;
  std::size_t counts_[3] = {};
  absl::StatusCode code_ = absl::StatusCode::kOk;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_REPORT_H_
