// `merge`: one policy file for all of the layers.
#include "cli/commands.h"

namespace mixprec::cli {

Result RunMerge(const Options& options) {
  MIXPREC_ASSIGN_OR_RETURN(loaded, Load(options));
  const std::string text = ToJson(loaded.View());
  if (text.size() > kMaxFileBytes) {
    return detail::OverLimit(
        "the merged file would be too large to load: the limit is {} MiB; keep the layers apart",
        kMaxFileBytes >> 20U);
  }
  PrintLine(detail::Trim(text));
  return Exit::kOk;
}

}  // namespace mixprec::cli
