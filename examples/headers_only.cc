// A runtime that links nothing: the tree, a legacy flag, an autocast decision and module rules.
//
// Usage: headers_only highest|high|medium
#include <cstdio>

#include "mixprec/op_tables.h"
#include "mixprec/rules/model_plan.h"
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

  namespace rules = mixprec::rules;
  rules::Layer policy;
  rules::SetModelDType(policy, DType::kBFloat16, {});
  policy.modules.Edit().Add(std::make_shared<rules::StoredModuleRule>(
      rules::StoredModuleRule{{rules::Pattern("layers.{-1}")}, DType::kFloat32}));
  const rules::ModelPlan model =
      PlanModel(policy, rules::Platform(DeviceType::kCuda), {"layers.0.fc", "layers.1.fc"});
  std::printf("first layer: %s; last layer: %s\n", Name(model[0].region.dtype),
              Name(model[1].region.dtype));
}
