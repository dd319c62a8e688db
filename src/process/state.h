// The process's shared state, for the library's other modules.
#ifndef MIXPREC_SRC_PROCESS_STATE_H_
#define MIXPREC_SRC_PROCESS_STATE_H_

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "mixprec/warnings.h"
#include "policy/settings.h"

namespace mixprec::detail {

// The process policy now. The first call also fills the tables that scopes rely on.
std::shared_ptr<const Settings> ProcessSettings();

// Runs `edit` on a copy of the vocabulary, under the state's lock, and publishes the copy if it
// returns OK. `edit` must be pure.
absl::Status UpdateVocabulary(const std::function<absl::Status(Vocabulary&)>& edit);

std::shared_ptr<const WarningSink> CurrentSink();
std::shared_ptr<const WarningSink> ExchangeSink(std::shared_ptr<const WarningSink> sink);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_STATE_H_
