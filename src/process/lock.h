// The one lock of the process's shared state.
#ifndef MIXPREC_SRC_PROCESS_LOCK_H_
#define MIXPREC_SRC_PROCESS_LOCK_H_

#include <mutex>

namespace mixprec::detail {

// Guards the registry's updates, the tables, the shared scope cache and the warning sink. It is
// never held while a user's code runs, nor across a fork.
[[nodiscard]] std::unique_lock<std::mutex> LockState();

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_LOCK_H_
