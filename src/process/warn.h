#ifndef MIXPREC_SRC_PROCESS_WARN_H_
#define MIXPREC_SRC_PROCESS_WARN_H_

#include <string>
#include <utility>
#include <vector>

#include "mixprec/detail/macros.h"

namespace mixprec::detail {

// Sends a warning to the sink. The caller holds no lock, unless under HeldWarnings.
void Warn(const std::string& message) noexcept;

// Keeps this thread's warnings back until it is destroyed. Make one before taking a lock.
class MIXPREC_API HeldWarnings {
 public:
  HeldWarnings();
  HeldWarnings(const HeldWarnings&) = delete;
  HeldWarnings& operator=(const HeldWarnings&) = delete;
  ~HeldWarnings();

  // Those that are taken never reach the sink.
  std::vector<std::string> Take() { return std::exchange(messages_, {}); }

 private:
  std::vector<std::string> messages_;
  std::vector<std::string>* outer_;
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_WARN_H_
