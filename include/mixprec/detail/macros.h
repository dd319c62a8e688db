#ifndef MIXPREC_DETAIL_MACROS_H_
#define MIXPREC_DETAIL_MACROS_H_

// Also needed on the importing side, where a plugin hides its own symbols.
#define MIXPREC_API __attribute__((visibility("default")))

// For every inline table and function. Otherwise the loader would give all binaries the copy of the
// first, which may have been built against a release with shorter tables.
#define MIXPREC_LOCAL __attribute__((visibility("hidden")))

#define MIXPREC_LIKELY(condition) (__builtin_expect(!!(condition), 1) != 0)

#endif  // MIXPREC_DETAIL_MACROS_H_
