// From a path to UTF-8 text.
#ifndef MIXPREC_SRC_CONFIG_INPUT_H_
#define MIXPREC_SRC_CONFIG_INPUT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mixprec::detail {

// Stops one byte past the size limit, so an endless input ends too. "-" is standard input.
absl::StatusOr<std::string> ReadInput(std::string_view path);

// Enforces the size limit, drops a byte order mark, and converts UTF-16 and no-break spaces.
absl::StatusOr<std::string> DecodeInput(std::string_view bytes);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_CONFIG_INPUT_H_
