// A framework can make a thread flush subnormals to zero, or round in another direction.
#ifndef MIXPREC_SRC_NUMERICS_FLOAT_MODE_H_
#define MIXPREC_SRC_NUMERICS_FLOAT_MODE_H_

#include <cfenv>

namespace mixprec::detail {

// Gives this thread IEEE's default arithmetic while it lives. A thread that it starts inherits
// that.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_NUMERICS_FLOAT_MODE_H_
