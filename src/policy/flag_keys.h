// Finding PyTorch's dotted flag names in a document, whether they are written flat or nested.
#ifndef MIXPREC_SRC_POLICY_FLAG_KEYS_H_
#define MIXPREC_SRC_POLICY_FLAG_KEYS_H_

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/cursor.h"

namespace mixprec::detail {

// A flag's name without what may precede it in Python, and with "onednn" as "mkldnn".
std::string FoldFlag(std::string_view name);

// The flags that `parts` name, by their position in `names`.
std::map<std::size_t, Cursor> FindFlags(const std::vector<Cursor>& parts,
                                        const std::vector<std::string>& names);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_FLAG_KEYS_H_
