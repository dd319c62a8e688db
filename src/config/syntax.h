#ifndef MIXPREC_SRC_CONFIG_SYNTAX_H_
#define MIXPREC_SRC_CONFIG_SYNTAX_H_

#include <optional>
#include <string>

#include "config/report.h"
#include "nlohmann/json.hpp"

namespace mixprec::detail {

// Parses JSON with comments. Common slips are reported as errors and then read as they were meant,
// so that the rest can be checked too. Gives nothing if the text cannot be read at all.
std::optional<nlohmann::json> ParseJson(const std::string& text, Report& report);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_CONFIG_SYNTAX_H_
