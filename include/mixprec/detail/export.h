#ifndef MIXPREC_DETAIL_EXPORT_H_
#define MIXPREC_DETAIL_EXPORT_H_

// Also needed on the importing side, where a plugin hides its own symbols.
#define MIXPREC_API __attribute__((visibility("default")))

#endif  // MIXPREC_DETAIL_EXPORT_H_
