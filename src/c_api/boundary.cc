#include "c_api/boundary.h"

#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include "vocabulary/vocabulary.h"

namespace mixprec::c_api {
namespace {

// A plain pointer and a pthread key, since a thread_local object would already be destroyed when
// other thread-local or static destructors call in.
thread_local ThreadState* thread_state = nullptr;

void EndThread(void* /*state*/) {
  while (!thread_state->scopes.empty()) thread_state->scopes.pop_back();
  delete std::exchange(thread_state, nullptr);
}

mixprec_status CodeOf(absl::StatusCode code) {
  constexpr std::pair<absl::StatusCode, mixprec_status> kCodes[] = {
      {absl::StatusCode::kInvalidArgument, MIXPREC_INVALID_ARGUMENT},
      {absl::StatusCode::kNotFound, MIXPREC_NOT_FOUND},
      {absl::StatusCode::kAlreadyExists, MIXPREC_ALREADY_EXISTS},
      {absl::StatusCode::kFailedPrecondition, MIXPREC_FAILED_PRECONDITION},
      {absl::StatusCode::kResourceExhausted, MIXPREC_OVER_LIMIT},
  };
  for (const auto& [theirs, ours] : kCodes) {
    if (theirs == code) return ours;
  }
  return MIXPREC_OTHER_ERROR;
}

}  // namespace

ThreadState& ThisThread() {
  static pthread_key_t key;
  static const bool kHasKey = pthread_key_create(&key, EndThread) == 0;
  if (thread_state == nullptr) {
    thread_state = new ThreadState;
    if (kHasKey) pthread_setspecific(key, thread_state);
  }
  return *thread_state;
}

mixprec_status Fail(const absl::Status& status) noexcept {
  try {
    ThisThread().error = status.message().empty() ? status.ToString() : detail::MessageOf(status);
  } catch (...) {
    if (thread_state != nullptr) thread_state->error.clear();
  }
  return CodeOf(status.code());
}

absl::StatusOr<Node> ToNode(mixprec_backend backend, mixprec_op op) {
  MIXPREC_ASSIGN_OR_RETURN(known_backend, ToEnum<Backend>("backend", backend, kMaxBackends));
  MIXPREC_ASSIGN_OR_RETURN(known_op, ToEnum<Op>("op", op, kMaxOps));
  const Node node{known_backend, known_op};
  MIXPREC_RETURN_IF_ERROR(detail::Vocabulary::Current().Check(node));
  return node;
}

absl::StatusOr<DeviceType> ToDevice(mixprec_device device, bool allow_other) {
  if (allow_other && device == MIXPREC_DEVICE_OTHER) return DeviceType::kOther;
  return ToEnum<DeviceType>("device type", device, detail::Vocabulary::Current().devices.size());
}

absl::Status Give(const std::string& text, char** out) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) return absl::ResourceExhaustedError("out of memory");
  *out = copy;
  return absl::OkStatus();
}

absl::Status Give(const Policy& policy, mixprec_policy** out) {
  *out = new mixprec_policy{policy};
  return absl::OkStatus();
}

}  // namespace mixprec::c_api

const char* mixprec_last_error() {
  const mixprec::c_api::ThreadState* state = mixprec::c_api::thread_state;
  return state != nullptr ? state->error.c_str() : "";
}

void mixprec_string_free(char* text) { std::free(text); }
