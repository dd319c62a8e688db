// One finding about a policy.
#ifndef MIXPREC_DIAGNOSTIC_H_
#define MIXPREC_DIAGNOSTIC_H_

#include <cstdint>
#include <string>

namespace mixprec {

struct Diagnostic {
  enum class Kind : std::uint8_t {
    kError = 0,
    kWarning = 1,
    kOverride = 2,  // One setting beats another that differs. Normal when layering.
  };

  Kind kind;
  std::string message;  // Where, what was found, and what would be valid.
};

}  // namespace mixprec

#endif  // MIXPREC_DIAGNOSTIC_H_
