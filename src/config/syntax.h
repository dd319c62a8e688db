#ifndef MIXPREC_SRC_CONFIG_SYNTAX_H_
#define MIXPREC_SRC_CONFIG_SYNTAX_H_

#include <optional>
#include <string>

#include "base/report.h"
#include "nlohmann/json.hpp"

namespace mixprec::detail {

// Parses JSON with comments. Gives nothing after a syntax error, which it reports with its line.
std::optional<nlohmann::json> ParseJson(const std::string& text, Report& report);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_CONFIG_SYNTAX_H_
