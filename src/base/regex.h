// From the regular expressions that people write for module names to patterns.
#ifndef MIXPREC_BASE_REGEX_H_
#define MIXPREC_BASE_REGEX_H_

#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "base/format.h"
#include "base/strings.h"

namespace mixprec::detail {

// The pattern that a simple regular expression means. It may not be a valid one.
inline std::string FromRegex(std::string_view regex) {
  regex = StripSuffix(StripSuffix(StripPrefix(regex, "re:"), "$"), ".*");
  regex = StripPrefix(StripPrefix(regex, "^.*"), ".*");
  std::string glob = absl::StrReplaceAll(ToAbsl(regex), {{"\\.", "."},
                                                         {"\\d+", "*"},
                                                         {"\\d*", "*"},
                                                         {"[0-9]+", "*"},
                                                         {"\\w+", "*"},
                                                         {"[^.]+", "*"},
                                                         {"\\..*\\.", ".**."},
                                                         {"(?:", "{"},
                                                         {"(", "{"},
                                                         {")", "}"},
                                                         {"|", ","}});
  const std::string_view bare = StripSuffix(StripPrefix(glob, "."), ".");
  const bool is_list =
      regex.find('|') != std::string_view::npos && regex.find('(') == std::string_view::npos;
  return is_list ? Format("{{{}}}", bare) : std::string(bare);
}

}  // namespace mixprec::detail

#endif  // MIXPREC_BASE_REGEX_H_
