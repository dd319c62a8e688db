// Autocast for PyTorch as one boxed dispatcher fallback that asks mixprec. It has no op list.
#ifndef MIXPREC_EXAMPLES_TORCH_AUTOCAST_BACKEND_H_
#define MIXPREC_EXAMPLES_TORCH_AUTOCAST_BACKEND_H_

#include <c10/core/impl/LocalDispatchKeySet.h>

#include "mixprec/autocast.h"

namespace example {

// Stands in for `torch.autocast("cpu", dtype)`. at::launch carries dispatch keys to its workers but
// not mixprec's state: pass CurrentPolicy() along and enter it there with ScopedPolicy.
class CpuAutocast {
 public:
  explicit CpuAutocast(mixprec::DType dtype = mixprec::DType::kNone);
  CpuAutocast(const CpuAutocast&) = delete;
  CpuAutocast& operator=(const CpuAutocast&) = delete;
  ~CpuAutocast();

 private:
  mixprec::AutocastRegion region_;
  c10::impl::ForceDispatchKeyGuard keys_;
};

}  // namespace example

#endif  // MIXPREC_EXAMPLES_TORCH_AUTOCAST_BACKEND_H_
