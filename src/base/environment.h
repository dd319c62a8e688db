// Environment variables.
#ifndef MIXPREC_SRC_BASE_ENVIRONMENT_H_
#define MIXPREC_SRC_BASE_ENVIRONMENT_H_

#include <cstdlib>
#include <string>

namespace mixprec::detail {

// An empty variable counts as unset.
inline std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_ENVIRONMENT_H_
