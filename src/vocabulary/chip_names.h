// The names by which runtimes and people call chips.
#ifndef MIXPREC_SRC_VOCABULARY_CHIP_NAMES_H_
#define MIXPREC_SRC_VOCABULARY_CHIP_NAMES_H_

#include <map>
#include <string>
#include <string_view>

#include "mixprec/chips/chip.h"

namespace mixprec::detail {

using Chips = std::map<std::string, Hardware, std::less<>>;

// With "host". Never destroyed.
const Chips& BuiltInChips();

// The name of the built-in chip that `text` means, or "".
std::string ProfileMeantBy(std::string_view text);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_VOCABULARY_CHIP_NAMES_H_
