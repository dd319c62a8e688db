#include "process/lock.h"

#include <pthread.h>

#include "vocabulary/vocabulary.h"

namespace mixprec::detail {
namespace {

// Never destroyed, so that static destructors and late threads can use the library.
std::mutex& StateMutex() {
  static auto* const kMutex = new std::mutex;
  return *kMutex;
}

// A child process has one thread, so it must not inherit a lock or a static half made by another.
[[maybe_unused]] const int kLockForkHandlers = pthread_atfork(
    [] {
      static_cast<void>(BuiltInNames());
      static_cast<void>(BuiltInChips());
      StateMutex().lock();
    },
    [] { StateMutex().unlock(); }, [] { StateMutex().unlock(); });

}  // namespace

std::unique_lock<std::mutex> LockState() { return std::unique_lock(StateMutex()); }

}  // namespace mixprec::detail
