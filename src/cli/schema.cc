// `schema`: the JSON Schema of policy files.
#include "cli/commands.h"

namespace mixprec::cli {

Result RunSchema(const Options& /*options*/) {
  PrintLine(detail::Trim(PolicySchema()));
  return Exit::kOk;
}

}  // namespace mixprec::cli
