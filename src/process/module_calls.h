// What the calls that take one module's path share.
#ifndef MIXPREC_SRC_PROCESS_MODULE_CALLS_H_
#define MIXPREC_SRC_PROCESS_MODULE_CALLS_H_

#include "mixprec/process.h"
#include "mixprec/rules/layer.h"

namespace mixprec::detail {

struct ModuleAccess {
  static const ModuleNames* ModelOf(const ModuleHandle& handle) { return handle.model_.get(); }
};

// For a caller that does not know the model's other names.
void WarnOfRangesFromTheEnd(const ModuleList& modules);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_PROCESS_MODULE_CALLS_H_
