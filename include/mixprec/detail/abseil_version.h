// Abseil's types differ between its releases, but a function's return type is no part of its
// symbol. So a caller with another Abseil than the library's would link and then crash. This stops
// it.
#ifndef MIXPREC_DETAIL_ABSEIL_VERSION_H_
#define MIXPREC_DETAIL_ABSEIL_VERSION_H_

#include "absl/base/config.h"
#include "mixprec/detail/macros.h"

#ifdef ABSL_LTS_RELEASE_VERSION
#define MIXPREC_CALLERS_ABSEIL ABSL_LTS_RELEASE_VERSION
#else
#define MIXPREC_CALLERS_ABSEIL 0  // Abseil's main branch has no number.
#endif

#define MIXPREC_QUOTE_AS_IS(number) #number
#define MIXPREC_QUOTE(number) MIXPREC_QUOTE_AS_IS(number)

// Only an installed library has this header. Without it, the linker gives the error.
#if __has_include("built_with.h")
#include "built_with.h"
static_assert(MIXPREC_CALLERS_ABSEIL == MIXPREC_BUILT_WITH_ABSEIL,
              "mixprec was built with Abseil " MIXPREC_QUOTE(MIXPREC_BUILT_WITH_ABSEIL)
              ", but this file is compiled with Abseil " MIXPREC_QUOTE(MIXPREC_CALLERS_ABSEIL)
              ". Use one release for both, or use the C API.");
#endif

namespace mixprec::detail {

// The libraries define this for their own release alone.
template <int kRelease>
struct AbseilRelease {};
MIXPREC_API void LibraryBuiltWith(AbseilRelease<MIXPREC_CALLERS_ABSEIL> release);

[[gnu::used]] inline constexpr auto kAbseilCheck = &LibraryBuiltWith;

}  // namespace mixprec::detail

#endif  // MIXPREC_DETAIL_ABSEIL_VERSION_H_
