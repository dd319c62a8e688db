#include "mixprec/detail/abseil_version.h"

namespace mixprec::detail {

// Weak, since the core and the numerics each have it.
[[gnu::weak]] void LibraryBuiltWith(AbseilRelease<MIXPREC_CALLERS_ABSEIL> /*release*/) {}

}  // namespace mixprec::detail
