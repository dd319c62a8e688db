// A whole policy as a document: the sections of section.h, and the keys around them.
#ifndef MIXPREC_SRC_POLICY_DOCUMENT_H_
#define MIXPREC_SRC_POLICY_DOCUMENT_H_

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "policy/section.h"

namespace mixprec::detail {

inline constexpr const char* kHardwareKey = "hardware";

// Gives no parts for a version that this release cannot read.
Parts SplitDocument(const Cursor& root);

// Reads all but the declarations. This reports errors through the cursors and carries on, so the
// caller passes a copy and keeps it only if there were none.
void ReadSettings(Parts& document, const Vocabulary& names, const Source& source,
                  Settings& settings);

Json WriteDocument(const Vocabulary& names, const Settings& settings);

Json DescribeDocument(const Vocabulary& names);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_POLICY_DOCUMENT_H_
