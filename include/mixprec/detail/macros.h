#ifndef MIXPREC_DETAIL_MACROS_H_
#define MIXPREC_DETAIL_MACROS_H_

// Also needed on the importing side, where a plugin hides its own symbols.
#define MIXPREC_API __attribute__((visibility("default")))

#define MIXPREC_LIKELY(condition) (__builtin_expect(!!(condition), 1) != 0)

#endif  // MIXPREC_DETAIL_MACROS_H_
