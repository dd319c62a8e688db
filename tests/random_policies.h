// Seeded random policies, for property tests.
#ifndef MIXPREC_TESTS_RANDOM_POLICIES_H_
#define MIXPREC_TESTS_RANDOM_POLICIES_H_

#include <random>
#include <string>
#include <utility>

#include "testing.h"

namespace mixprec::test {

class Generator {
 public:
  // Without `whole_model`, it leaves out the keys that are not about one kernel's answers.
  explicit Generator(unsigned seed, bool whole_model = true)
      : random_(seed), whole_model_(whole_model) {}

  std::size_t Below(std::size_t n) { return random_() % n; }

  // A key and a value, which the key may not accept.
  std::pair<std::string, std::string> Setting(bool sections) {
    const std::string prefix =
        sections && Below(4) == 0 ? "hardware." + OneOf("sm_80 gfx942") + "." : "";
    const std::string device = prefix + "autocast." + OneOf("cpu cuda xla");
    const std::pair<std::string, std::string> kinds[] = {
        {prefix + OneOf("generic cuda cuda.matmul cuda.conv mkldnn mkldnn.matmul xla xla.conv"),
         OneOf("none ieee tf32 bf16 bf16x3 xla_high")},
        {prefix + OneOf("generic cuda.rnn xpu.conv"), OneOf("none ieee tf32")},
        {prefix + "float32_matmul_precision", OneOf("highest high medium")},
        {prefix + OneOf("cuda.matmul.allow_tf32 cudnn.allow_tf32"), OneOf("true false")},
        {prefix + "cuda.matmul.allow_fp16_reduced_precision_reduction" +
             (Below(2) == 0 ? "" : "_split_k"),
         OneOf("true false")},
        {device + ".enabled", OneOf("true false")},
        {device + ".dtype", OneOf("float16 bfloat16 int8")},
        {device + ".ops." + OneOf("mm mm.default mm.out softmax softmax.int my::op"),
         OneOf("fp32 float32 lower_precision_fp unlisted fp32_set_opt_dtype float16")}};
    const std::pair<std::string, std::string> of_model[] = {
        {prefix + "dtype", OneOf("float16 bfloat16 float32")},
        {prefix + "storage", OneOf("none bfloat16 float32")},
        {prefix + "accumulation", "float32"},
        {prefix + "recipe", OneOf("none fp8 mxfp8 torchao_rowwise_with_gw_hp")},
        {prefix + "recipe." + OneOf("input weight_grad forward.weight"), "none"},
        {prefix + "x-own", OneOf("1 two")}};
    if (whole_model_ && Below(3) == 0) return of_model[Below(std::size(of_model))];
    return kinds[Below(std::size(kinds))];
  }

  Policy Next(std::size_t most, bool sections = true) {
    Policy policy;
    for (std::size_t n = Below(most + 1); n > 0; --n) {
      const auto [key, value] = Setting(sections);
      ApplySetting(policy, key, value).IgnoreError();
    }
    return policy;
  }

  // The same with a few module rules, some in a hardware section.
  Policy NextWithRules(std::size_t most) {
    Policy policy = Next(most);
    Policy section = Next(2, false);
    for (std::size_t n = Below(4); n > 0; --n) {
      const DType dtypes[] = {DType::kNone, DType::kFloat16, DType::kFloat32};
      AddModuleRule(Below(3) == 0 ? section : policy,
                    {{OneOf("a b a.b")}, dtypes[Below(3)], Next(2, false)})
          .IgnoreError();
    }
    policy.SetHardwareSection("sm_80", section).IgnoreError();
    return policy;
  }

  std::string OneOf(const std::string& words) {
    const Strings choices = Split(words, ' ');
    return choices[Below(choices.size())];
  }

 private:
  std::mt19937 random_;
  bool whole_model_;
};

}  // namespace mixprec::test

#endif  // MIXPREC_TESTS_RANDOM_POLICIES_H_
