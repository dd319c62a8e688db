// What the library keeps for each thread.
#ifndef MIXPREC_SRC_PROCESS_THREAD_STATE_H_
#define MIXPREC_SRC_PROCESS_THREAD_STATE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "process/held_scopes.h"
#include "process/scope_cache.h"

namespace mixprec::detail {

// A scope that the library holds on its caller's behalf.
struct HeldScope {
  std::uint64_t id;
  Opener open;
  std::shared_ptr<void> object{};
  const Frame* frame = nullptr;
};

struct ThreadState {
  ScopeCache cache;
  // Frames do not own their states. The cache does, and these outlast its last clearing.
  std::vector<std::shared_ptr<const ScopeState>> in_use;
  std::vector<HeldScope> held;  // Outermost first.
  std::string last_error;       // For the C ABI.
};

// A plain pointer, since a thread_local object would already be destroyed when other thread-local
// or static destructors call in.
extern __thread ThreadState* thread_state MIXPREC_TLS_MODEL;

ThreadState& StartThreadState();

inline ThreadState& ThisThread() {
  return MIXPREC_LIKELY(thread_state != nullptr) ? *thread_state : StartThreadState();
}

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_THREAD_STATE_H_
