// Keys that start with `x-`. They mean nothing to mixprec.
#ifndef MIXPREC_SRC_POLICY_SECTIONS_EXTENSIONS_H_
#define MIXPREC_SRC_POLICY_SECTIONS_EXTENSIONS_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "policy/section.h"

namespace mixprec::detail {

// Each key's JSON, in ASCII with sorted members, and the source of one of its values.
SettingMap<std::string, std::string> WholeExtensions(const Layer& layer);

// As Extension of resolve.h.
std::optional<std::string> FindExtension(const Layer& layer, std::string_view key);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_SECTIONS_EXTENSIONS_H_
