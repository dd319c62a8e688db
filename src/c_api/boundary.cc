#include "c_api/boundary.h"

#include <cstdlib>
#include <cstring>

#include "process/registry.h"
#include "process/thread_state.h"

namespace mixprec::c_api {
namespace {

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

mixprec_status Fail(const absl::Status& status) noexcept {
  try {
    detail::ThisThread().last_error =
        status.message().empty() ? status.ToString() : detail::MessageOf(status);
  } catch (...) {
    if (detail::thread_state != nullptr) detail::thread_state->last_error.clear();
  }
  return CodeOf(status.code());
}

absl::StatusOr<Node> ToNode(mixprec_backend backend, mixprec_op op) {
  MIXPREC_ASSIGN_OR_RETURN(known_backend, ToEnum<Backend>("backend", backend, kMaxBackends));
  MIXPREC_ASSIGN_OR_RETURN(known_op, ToEnum<Op>("op", op, kMaxOps));
  const Node node{known_backend, known_op};
  const auto& ops_of = detail::TheRegistry().ops_of;
  if (detail::Index(node.backend) < ops_of.size() &&
      ops_of[detail::Index(node.backend)].Contains(node.op))
    return node;
  return detail::RegisteredNames().Check(node);
}

absl::StatusOr<DeviceType> ToDevice(mixprec_device device, bool allow_other) {
  if (allow_other && device == MIXPREC_DEVICE_OTHER) return DeviceType::kOther;
  return ToEnum<DeviceType>("device type", device, detail::TheRegistry().devices.size());
}

absl::Status Give(const std::string& text, char** out) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) return absl::ResourceExhaustedError("out of memory");
  *out = copy;
  return absl::OkStatus();
}

// One block holds the pointers and then the texts.
absl::Status Give(const std::vector<std::string>& texts, char*** out) {
  std::size_t size = (texts.size() + 1) * sizeof(char*);
  for (const std::string& text : texts) size += text.size() + 1;
  auto** list = static_cast<char**>(std::calloc(1, size));
  if (list == nullptr) return absl::ResourceExhaustedError("out of memory");
  char* next = reinterpret_cast<char*>(list + texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    list[i] = next;
    next += texts[i].copy(next, texts[i].size()) + 1;
  }
  *out = list;
  return absl::OkStatus();
}

absl::Status Give(const Policy& policy, mixprec_policy** out) {
  *out = new mixprec_policy{policy};
  return absl::OkStatus();
}

}  // namespace mixprec::c_api

const char* mixprec_last_error() {
  const mixprec::detail::ThreadState* state = mixprec::detail::thread_state;
  return state != nullptr ? state->last_error.c_str() : "";
}

void mixprec_string_free(char* text) { std::free(text); }

void mixprec_list_free(char** list) { std::free(list); }
