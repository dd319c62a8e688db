// A runtime that links nothing: the tree, a legacy flag and an autocast decision, from headers.
//
// Usage: headers_only highest|high|medium
#include <cstdio>

#include "mixprec/op_tables.h"
#include "mixprec/tree.h"

static_assert(mixprec::BuiltInRule(mixprec::DeviceType::kCuda, "exp") ==
              mixprec::CastPolicy::kFp32);

int main(int argc, char** argv) {
  using mixprec::Backend;
  using mixprec::DeviceType;
  using mixprec::DType;
  mixprec::PrecisionTree tree;
  if (argc != 2 || !tree.SetFloat32MatmulPrecision(argv[1])) {
    static_cast<void>(std::fputs("expected highest, high or medium\n", stderr));
    return 1;
  }
  const mixprec::Input x{DType::kFloat32, DeviceType::kCuda};
  const mixprec::Casts casts = BuiltInAutocast(DeviceType::kCuda, DType::kBFloat16, "mm", {x, x});
  std::printf("cuda.matmul: %s; mm under autocast: %s\n",
              Name(tree.Fp32Precision(Backend::kCuda, mixprec::Op::kMatmul)), Name(casts.For(x)));
}
