#include "process/warn.h"

#include <cstdio>
#include <memory>
#include <utility>

#include "mixprec/warnings.h"
#include "process/lock.h"

namespace mixprec {
namespace detail {
namespace {

thread_local std::vector<std::string>* held = nullptr;
thread_local bool in_sink = false;

// Null for the default. Use it under the state's lock.
std::shared_ptr<const WarningSink>& TheSink() {
  static auto* const kSink = new std::shared_ptr<const WarningSink>;
  return *kSink;
}

std::shared_ptr<const WarningSink> CurrentSink() {
  const auto lock = LockState();
  return TheSink();
}

}  // namespace

void Warn(const std::string& message) noexcept {
  if (in_sink) return;
  in_sink = true;
  try {
    if (held != nullptr) {
      held->push_back(message);
    } else if (const std::shared_ptr<const WarningSink> sink = CurrentSink()) {
      (*sink)(message);
    } else {
      static_cast<void>(std::fprintf(stderr, "mixprec: warning: %s\n", message.c_str()));
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): a warning must not fail the call.
  }
  in_sink = false;
}

HeldWarnings::HeldWarnings() : outer_(std::exchange(held, &messages_)) {}

HeldWarnings::~HeldWarnings() {
  held = outer_;
  for (const std::string& message : messages_) Warn(message);
}

}  // namespace detail

WarningSink SetWarningSink(WarningSink sink) {
  auto before = sink ? std::make_shared<const WarningSink>(std::move(sink)) : nullptr;
  {
    const auto lock = detail::LockState();
    std::swap(before, detail::TheSink());
  }
  return before != nullptr ? *before : WarningSink();
}

}  // namespace mixprec
