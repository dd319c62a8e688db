// From a path to UTF-8 text.
#ifndef MIXPREC_SRC_BASE_INPUT_H_
#define MIXPREC_SRC_BASE_INPUT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mixprec/limits.h"

namespace mixprec::detail {

// Stops one byte past the size limit, so an endless input ends too. "-" is standard input.
MIXPREC_API absl::StatusOr<std::string> ReadInput(std::string_view path,
                                                  std::size_t limit = kMaxFileBytes);

// Enforces the size limit, drops a byte order mark, and converts UTF-16 and no-break spaces.
MIXPREC_API absl::StatusOr<std::string> DecodeInput(std::string_view bytes,
                                                    std::size_t limit = kMaxFileBytes);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_INPUT_H_
