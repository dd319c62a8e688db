// The keys that ApplySetting takes.
#ifndef MIXPREC_SRC_IO_SETTING_KEYS_H_
#define MIXPREC_SRC_IO_SETTING_KEYS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "vocabulary/vocabulary.h"

namespace mixprec::detail {

// The file's key path for a key in PyTorch's spelling or in the file's own.
absl::StatusOr<std::string> KeyPathOf(const Vocabulary& names, std::string_view key);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_IO_SETTING_KEYS_H_
