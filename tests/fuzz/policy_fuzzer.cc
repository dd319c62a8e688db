#include "fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  mixprec::fuzz::CheckUpdate([&](mixprec::Policy& policy, auto* diagnostics) {
    return ApplyJson(policy, {data, size}, "input", diagnostics);
  });
  return 0;
}
