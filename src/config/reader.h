// What a policy document means. These report errors through the cursor and carry on, so the
// caller passes copies and keeps them only if there were none.
#ifndef MIXPREC_SRC_CONFIG_READER_H_
#define MIXPREC_SRC_CONFIG_READER_H_

#include <string>
#include <string_view>
#include <vector>

#include "config/cursor.h"
#include "config/format.h"
#include "policy/settings.h"

namespace mixprec::detail {

// An object's members by section. With dotted keys, a section can have several.
struct Sections {
  std::vector<Cursor>& operator[](Section section) { return members[Index(section)]; }
  const std::vector<Cursor>& operator[](Section section) const { return members[Index(section)]; }

  std::vector<Cursor> members[std::size(kSectionKeys)];
};

// Gives no sections for a version that this release cannot read.
Sections SplitDocument(const Cursor& root);

void ReadDeclarations(const std::vector<Cursor>& sections, Vocabulary& vocabulary);

void ReadSettings(const Sections& document, const Vocabulary& vocabulary, const Source& source,
                  Settings& settings);

// The keys of the `legacy` section.
std::vector<std::string> LegacyKeys();

// A flag's name without what may precede it in Python, and with "onednn" as "mkldnn".
std::string FoldFlag(std::string_view name);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_CONFIG_READER_H_
