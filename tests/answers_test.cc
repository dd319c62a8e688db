// The listing of answers, and what is built on it.
#include "mixprec/analysis/diff.h"
#include "testing.h"

namespace mixprec::test {
namespace {

Strings Differences(const Policy& left, const Policy& right) {
  Strings lines;
  for (const Difference& one : Diff(left, right))
    lines.push_back(one.key + " " + one.left + " " + one.right);
  return lines;
}

FRESH_TEST("the listing has each section's answers, with their sources") {
  const Policy policy =
      FromJson(R"({"fp32_precision.cuda": "tf32", "autocast.cpu.ops.relu": "fp32"})");
  const Hardware v100 = Get(FindHardware("sm_70"));
  std::map<std::string, std::string> found;
  for (const Answer& answer : Answers(policy, &v100))
    found[answer.Key()] = answer.value + ", " + Describe(answer.source);
  CHECK(found["fp32_precision.cuda.matmul"] == "ieee, file p.json");
  CHECK(found["legacy.cuda.matmul.allow_tf32"] == "true, default");
  CHECK(found["accumulation.cuda.matmul.allow_fp16_accumulation"] == "false, default");
  CHECK(found["autocast.cpu.ops.relu.*"] == "fp32, file p.json");
  CHECK(found["autocast.cuda.dtype"] == "float16, default");
}

FRESH_TEST("an xla setting that repeats its default still counts, since a GPU would use cuda's") {
  const Hardware gpu = Get(FindHardware("sm_90"));
  const Hardware tpu = Get(FindHardware("tpu_v4"));
  for (const auto& [setting, difference] : std::map<std::string, std::string>{
           {"autocast.xla.dtype=bfloat16", "autocast.xla.dtype_on_gpu as_cuda bfloat16"},
           {"autocast.xla.ops.exp=unlisted", "autocast.xla.ops_on_gpu.exp.* as_cuda unlisted"}}) {
    const Policy policy = With(setting);
    CHECK(Differences(Policy(), policy) == Strings{difference});
    CHECK(policy.Fingerprint() != Policy().Fingerprint());
    CHECK(EffectiveFingerprint(policy, gpu) != EffectiveFingerprint(Policy(), gpu));
    CHECK(EffectiveFingerprint(policy, tpu) == EffectiveFingerprint(Policy(), tpu));
  }
}

FRESH_TEST("each policy owns the names that it declares") {
  const Policy before;
  const Policy left = FromJson(R"({"declare.devices": {"apart": {"dtype": "half"}}})");
  const Policy right = FromJson(R"({"declare.devices": {"apart": {"dtype": "bf16"}}})");
  CHECK(Differences(left, right) == Strings{"autocast.apart.dtype float16 bfloat16",
                                            "declare.devices.apart.dtype float16 bfloat16"});
  CHECK(left.Fingerprint() != right.Fingerprint());
  CHECK(ToJson(before).find("apart") == std::string::npos);
  Policy other;
  const DeviceType apart = Get(ParseDeviceType("apart"));
  CHECK_HAS(ErrorOf(ApplySetting(other, "autocast.apart.enabled", "1")), "unknown device type");
  CHECK_HAS(ErrorOf(other.SetAutocastEnabled(apart, true)), "nor declared");
  other = left;
  CHECK_HAS(ErrorOf(ApplyJson(other, ToJson(right))), "already defined");
}

FRESH_TEST("queries follow the facts of the policy that is in force") {
  const auto declaring = [](const std::string& dtype, const std::string& like,
                            const std::string& accepts) {
    return FromJson(
        fmt::format(R"({{"fp32_precision": "tf32", "autocast.owned.enabled": true, "declare": {{
        "devices": {{"owned": {{"dtype": "{}", "ops_like": "{}"}}}},
        "backends": {{"owned": {{"accepts": ["{}"]}}}}}}}})",
                    dtype, like, accepts));
  };
  const Policy first = declaring("half", "cuda", "tf32");
  const Policy second = declaring("bf16", "cpu", "bf16");
  const auto seen = [device = Get(ParseDeviceType("owned")), node = Get(ParseNode("owned.conv"))] {
    return Cast(device, "mm", "float32") + " " + Cast(device, "exp", "half") + " " + Ask(node);
  };
  {
    const ScopedOverride scope(first);
    CHECK(seen() == "float16 float32 tf32");
  }
  REQUIRE_OK(SetProcessPolicy(first));
  CHECK(seen() == "float16 float32 tf32");
  {
    const ScopedPolicy scope(second);
    CHECK(seen() == "bfloat16 float16 ieee");
  }
  // A policy that uses one of the process policy's names keeps a copy of its facts.
  const Policy borrower = With("autocast.owned.enabled=true generic=tf32");
  REQUIRE_OK(SetProcessPolicy(second));
  CHECK(seen() == "bfloat16 float16 ieee");
  const ScopedPolicy scope(borrower);
  CHECK(seen() == "float16 float32 tf32");
}

FRESH_TEST("a name counts once a policy uses it, and writing a policy keeps its fingerprint") {
  const DeviceType device =
      Get(RegisterDeviceType("answers_npu", DType::kFloat16, DeviceType::kCpu));
  CHECK_HAS(ToJson(Policy()), R"("devices.answers_npu")");
  CHECK(FromJson(ToJson(Policy())).Fingerprint() == Policy().Fingerprint());
  Policy uses;
  REQUIRE_OK(uses.SetAutocastEnabled(device, true));
  CHECK(Differences(Policy(), uses).back() == "declare.devices.answers_npu.ops_like absent cpu");
  CHECK(FromJson(ToJson(uses)).Fingerprint() == uses.Fingerprint());
}

}  // namespace

}  // namespace mixprec::test
