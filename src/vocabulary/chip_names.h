// The names by which runtimes and people call chips.
#ifndef MIXPREC_SRC_VOCABULARY_CHIP_NAMES_H_
#define MIXPREC_SRC_VOCABULARY_CHIP_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

namespace mixprec::detail {

// The one of the built-in `profiles` that `text` means, or "".
std::string ProfileMeantBy(std::string_view text, const std::vector<std::string>& profiles);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_CHIP_NAMES_H_
