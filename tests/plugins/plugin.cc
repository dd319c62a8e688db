// A backend as frameworks load them: built with hidden visibility, opened with RTLD_LOCAL.
#include <cstdlib>
#include <optional>

#include "mixprec/c_api.h"
#include "mixprec/mixprec.h"

namespace {

using mixprec::Backend;
using mixprec::Op;

std::optional<mixprec::ScopedOverride> scope;

// Queries from a static constructor and a static destructor.
struct Static {
  Static() : at_load(mixprec::Fp32Precision(Backend::kCuda, Op::kConv)) {}
  Static(const Static&) = delete;
  Static& operator=(const Static&) = delete;
  ~Static() {
    const mixprec::ScopedPolicy late(mixprec::CurrentPolicy());
    if (mixprec::Fp32Precision(Backend::kCuda, Op::kConv) != at_load ||
        mixprec_set("no such key", "") == MIXPREC_OK || *mixprec_last_error() == '\0') {
      std::abort();
    }
  }
  mixprec::Precision at_load;
} const kStatic;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int ConvAtLoad() { return static_cast<int>(kStatic.at_load); }

// -1 if C++ and C disagree.
int Matmul() {
  mixprec_precision from_c = -1;
  mixprec_fp32_precision(MIXPREC_BACKEND_CUDA, MIXPREC_OP_MATMUL, &from_c);
  return static_cast<int>(mixprec::Fp32Precision(Backend::kCuda, Op::kMatmul)) == from_c ? from_c
                                                                                         : -1;
}

int SetTf32() { return static_cast<int>(mixprec::SetAllowTF32CuBLAS(true).ok()); }

// Its strings are in this plugin's memory, so this shows whether the library kept a pointer.
int ExplainsItself() {
  const mixprec::Source source =
      mixprec::ProcessPolicy().Resolve({Backend::kCuda, Op::kMatmul}).source;
  return static_cast<int>(Describe(source).find("plugin.cc") != std::string::npos);
}

int EnterBf16x3() {
  return static_cast<int>(
      scope.emplace(mixprec::Node{Backend::kCuda}, mixprec::Precision::kBf16x3).status().ok());
}

int Leave() {
  scope.reset();
  return 1;
}
}
#pragma GCC visibility pop
