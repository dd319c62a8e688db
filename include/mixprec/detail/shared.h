// Storage that copies of a value share until one of them changes.
#ifndef MIXPREC_DETAIL_SHARED_H_
#define MIXPREC_DETAIL_SHARED_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "mixprec/detail/macros.h"

namespace mixprec::detail {

// One pointer wide. It is null, and reads as T(), until the first Edit. Different copies can be
// used on different threads.
template <typename T>
class Shared {
 public:
  Shared() = default;
  Shared(const Shared& other) noexcept : box_(other.box_) {
    if (box_ != nullptr) box_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Shared(Shared&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Shared() {
    if (box_ != nullptr && box_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) delete box_;
  }

  const T& operator*() const { return box_ != nullptr ? box_->value : Empty(); }
  const T* operator->() const { return &**this; }

  T& Edit() {
    if (box_ == nullptr || box_->owners.load(std::memory_order_acquire) != 1) {
      Shared own;
      own.box_ = new Box{**this};
      std::swap(box_, own.box_);
    }
    return box_->value;
  }

  // Equal only for copies of one value. While you hold a copy, no other value gets its id.
  [[nodiscard]] const void* id() const { return box_; }

 private:
  struct Box {
    T value;
    std::atomic<std::size_t> owners{1};
  };

  // Never destroyed, for static destructors, and made without a lock, which a fork could inherit.
  static const T& Empty() {
    static std::atomic<const T*> empty{nullptr};
    const T* known = empty.load();
    if (known != nullptr) return *known;
    const T* made = new T();
    if (!empty.compare_exchange_strong(known, made)) delete made;
    return *empty.load();
  }

  Box* box_ = nullptr;
};

// A number that is worked out from shared data when it is first wanted.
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

#endif  // MIXPREC_DETAIL_SHARED_H_
