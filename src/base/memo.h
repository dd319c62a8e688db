// A number that is worked out from shared, unchanging data when it is first wanted.
#ifndef MIXPREC_SRC_BASE_MEMO_H_
#define MIXPREC_SRC_BASE_MEMO_H_

#include <atomic>
#include <cstdint>

#include "mixprec/detail/macros.h"

namespace mixprec::detail {

// Threads that ask at once may each work it out. A copy starts empty, since it is made to be
// changed.
class Memo {
 public:
  Memo() = default;
  Memo(const Memo& /*other*/) {}
  Memo& operator=(const Memo& /*other*/) {  // NOLINT(bugprone-unhandled-self-assignment)
    Forget();
    return *this;
  }

  template <typename Compute>
  std::uint64_t Get(Compute compute) const {
    if (!MIXPREC_LIKELY(known_.load(std::memory_order_acquire))) {
      value_.store(compute(), std::memory_order_relaxed);
      known_.store(true, std::memory_order_release);
    }
    return value_.load(std::memory_order_relaxed);
  }

  void Forget() { known_.store(false, std::memory_order_relaxed); }

 private:
  mutable std::atomic<std::uint64_t> value_{0};
  mutable std::atomic<bool> known_{false};
};

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_BASE_MEMO_H_
