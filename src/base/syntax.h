#ifndef MIXPREC_SRC_BASE_SYNTAX_H_
#define MIXPREC_SRC_BASE_SYNTAX_H_

#include <optional>
#include <string>

#include "base/report.h"
#include "mixprec/detail/macros.h"
#include "nlohmann/json.hpp"

namespace mixprec::detail {

// Parses JSON with comments. Gives nothing after a syntax error, which it reports with its line.
std::optional<nlohmann::json> ParseJson(const std::string& text, Report& report);

// What ParseJson would report, for the other libraries' readers.
MIXPREC_API absl::Status JsonSyntaxErrors(const std::string& text);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_SYNTAX_H_
