// The version of these headers. CMake reads it from here. Valid C and C++.
#ifndef MIXPREC_VERSION_H_
#define MIXPREC_VERSION_H_

#define MIXPREC_VERSION_MAJOR 2
#define MIXPREC_VERSION_MINOR 0
#define MIXPREC_VERSION_PATCH 0

// One comparable number: 1.2.3 is 10203.
#define MIXPREC_VERSION \
  (MIXPREC_VERSION_MAJOR * 10000 + MIXPREC_VERSION_MINOR * 100 + MIXPREC_VERSION_PATCH)

#endif  // MIXPREC_VERSION_H_
