#ifndef MIXPREC_WARNINGS_H_
#define MIXPREC_WARNINGS_H_

#include <functional>
#include <string_view>

#include "mixprec/detail/macros.h"

namespace mixprec {

// Runs on the thread that caused the warning, with no lock held, so it may call mixprec. Warnings
// that it causes itself are dropped, as are its exceptions.
using WarningSink = std::function<void(std::string_view message)>;

// Returns the sink before. An empty sink is the default, which writes to stderr. A plugin must put
// the earlier sink back before it is unloaded.
MIXPREC_API WarningSink SetWarningSink(WarningSink sink);

}  // namespace mixprec

#endif  // MIXPREC_WARNINGS_H_
