// Where a setting came from.
#ifndef MIXPREC_SOURCE_H_
#define MIXPREC_SOURCE_H_

#include <cstdint>
#include <string>

#include "mixprec/detail/macros.h"
#include "mixprec/precision.h"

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
  std::string name{};    // The variable, the file's path, or the place of the call or scope.
  std::string flag{};    // The legacy flag that wrote the value, if one did.
  int module_rule = -1;  // The position of the module rule that gave it, if one did.
  bool from_environment = false;  // The next reading of the environment replaces it.
  bool from_region = false;       // Entering a module can replace it.
  bool is_implied = false;        // It follows from "dtype": "float32".
};

inline Source SourceAt(CallSite site, Source::Kind kind = Source::Kind::kCall) {
  const std::string file = site.file != nullptr ? site.file : "";
  return {kind, site.line > 0 ? file + ":" + std::to_string(site.line) : file};
}

// One line, safe to print: "file fast.json via float32_matmul_precision".
MIXPREC_API std::string Describe(const Source& source);

template <typename T>
struct Sourced {
  T value{};
  Source source{};
};

// A node's value, explained.
struct Resolution {
  Precision value = Precision::kNone;  // kNone if nothing is set, or nothing the backend accepts.
  Node from;                           // The node that decided: this one or an ancestor.
  Source source;
};

}  // namespace mixprec

#endif  // MIXPREC_SOURCE_H_
