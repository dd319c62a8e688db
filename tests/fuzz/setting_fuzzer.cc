#include "base/lookup.h"
#include "fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const auto setting = mixprec::detail::Cut({data, size}, '=');
  mixprec::fuzz::CheckUpdate([&](mixprec::Policy& policy, auto* diagnostics) {
    return ApplySetting(policy, setting.first, setting.second, diagnostics);
  });
  return 0;
}
