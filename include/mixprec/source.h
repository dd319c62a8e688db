// Where a setting came from.
#ifndef MIXPREC_SOURCE_H_
#define MIXPREC_SOURCE_H_

#include <cstdint>
#include <string>

#include "mixprec/detail/macros.h"

namespace mixprec {

// The place of a call. Bindings pass their own user's place; a line of 0 is left out.
struct CallSite {
  static constexpr CallSite Here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }

  const char* file;
  int line;
};

struct Source {
  enum class Kind : std::uint8_t { kDefault = 0, kVariable = 1, kFile = 2, kCall = 3, kScope = 4 };

  Kind kind = Kind::kDefault;
  std::string name{};  // The variable, the file's path, or the place of the call or scope.
  std::string flag{};  // The legacy flag that wrote the value, if one did.
};

// One line, safe to print: "file fast.json via float32_matmul_precision".
MIXPREC_API std::string Describe(const Source& source);

template <typename T>
struct Sourced {
  T value{};
  Source source{};
};

}  // namespace mixprec

#endif  // MIXPREC_SOURCE_H_
