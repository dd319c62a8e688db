#include "process/thread_state.h"

#include <pthread.h>

#include <atomic>
#include <utility>

#include "process/lock.h"

namespace mixprec::detail {
namespace {

pthread_key_t exit_key;
std::atomic<bool> has_exit_key{false};

// Runs after the destructors of the thread's thread_local objects.
void EndThread(void* /*state*/) {
  while (!thread_state->held.empty()) thread_state->held.pop_back();
  if (innermost == nullptr) {
    delete std::exchange(thread_state, nullptr);
  } else {
    // Another key's destructor may own a scope, so ask to be called again after it.
    pthread_setspecific(exit_key, thread_state);
  }
}

// A plugin that links mixprec statically can be unloaded, and EndThread with it.
struct ExitKeyOwner {
  ExitKeyOwner() { has_exit_key = pthread_key_create(&exit_key, EndThread) == 0; }
  ExitKeyOwner(const ExitKeyOwner&) = delete;
  ExitKeyOwner& operator=(const ExitKeyOwner&) = delete;
  ~ExitKeyOwner() {
    if (has_exit_key.exchange(false)) pthread_key_delete(exit_key);
  }
};

}  // namespace

__thread ThreadState* thread_state MIXPREC_TLS_MODEL = nullptr;

ThreadState& StartThreadState() {
  thread_state = new ThreadState;
  const auto lock = LockState();  // So that no fork finds the static half made.
  static const ExitKeyOwner kOwner;
  if (has_exit_key) pthread_setspecific(exit_key, thread_state);
  return *thread_state;
}

}  // namespace mixprec::detail
