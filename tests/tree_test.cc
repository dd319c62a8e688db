// The precision tree, its legacy views and the accumulation flags.
#include "testing.h"

namespace mixprec::test {
namespace {

FRESH_TEST("stored, resolved and never set can each be read") {
  Policy policy;
  CHECK_FALSE(policy.Stored(kCudaConv).has_value());
  CHECK(policy.Resolve(kCudaConv).value == Precision::kTf32);
  CHECK(policy.Resolve(kXlaMatmul).value == Precision::kXlaDefault);
  CHECK(Describe(policy.Resolve(kCudaConv).source) == "default");

  REQUIRE_OK(policy.SetFp32Precision(kCudaConv, Precision::kNone));
  CHECK(policy.Stored(kCudaConv) == Precision::kNone);
  CHECK(policy.Resolve(kCudaConv).value == Precision::kNone);
  CHECK(policy.Fp32Precision(Backend::kCuda, Op::kConv) == Precision::kIeee);
  CHECK_HAS(Describe(policy.Resolve(kCudaConv).source), "tree_test.cc:");
}

FRESH_TEST("each backend accepts its own values, and inherits none for the others") {
  const std::map<std::string, std::string> accepted = {
      {"generic", "none ieee tf32 bf16 tf32x3 bf16x3 bf16x6 bf16x9 "},
      {"cudnn.conv", "none ieee tf32 tf32x3 bf16x3 bf16x6 bf16x9 "},
      {"onednn", "none ieee tf32 bf16 "},
      {"xpu.rnn", "none ieee tf32 bf16 "},
      {"xla", "none ieee tf32 bf16 tf32x3 bf16x3 bf16x6 bf16x9 xla_default xla_high "}};
  for (const auto& [node, values] : accepted) {
    std::string found;
    for (const PrecisionInfo& row : kPrecisions) {
      if (Policy().SetFp32Precision(Get(ParseNode(node)), row.id).ok()) (found += row.name) += " ";
    }
    CHECK(found == values);
  }
  CHECK(With("fp32_precision=bf16x3").Resolve(kMkldnnMatmul).value == Precision::kNone);
}

FRESH_TEST("the typed setters equal their keys") {
  Policy policy;
  REQUIRE_OK(policy.SetAllows(Accumulation::kCpuFp16Reduction, true));
  REQUIRE_OK(policy.SetAutocastEnabled(DeviceType::kXpu, true));
  REQUIRE_OK(policy.SetAutocastDType(DeviceType::kXpu, DType::kBFloat16));
  REQUIRE_OK(policy.SetRule(DeviceType::kXpu, "aten::mm", DType::kFloat32));
  REQUIRE_OK(policy.SetHardwareSection("SM_80", With("cuda=ieee")));
  CHECK_FALSE(policy.SetAutocastDType(DeviceType::kXpu, DType::kFloat64).ok());
  CHECK_FALSE(policy.SetHardwareSection("sm_90", policy).ok());
  CHECK_FALSE(policy.SetHardwareSection("sm_1", Policy()).ok());
  CHECK(ToJson(policy) ==
        ToJson(With("cpu.allow_fp16_reduced_precision_reduction=1 autocast.xpu.enabled=1 "
                    "autocast.xpu.dtype=bf16 autocast.xpu.ops.mm=fp32 hardware.sm_80.cuda=ieee")));
}

FRESH_TEST("numbers that name nothing are refused") {
  Policy policy;
  CHECK_FALSE(policy.SetFp32Precision({static_cast<Backend>(200)}, Precision::kIeee).ok());
  CHECK_FALSE(policy.SetFp32Precision({Backend::kGeneric, Op::kConv}, Precision::kIeee).ok());
  CHECK_FALSE(policy.SetFp32Precision(kCuda, static_cast<Precision>(99)).ok());
  CHECK_FALSE(policy.SetAllows(static_cast<Accumulation>(99), true).ok());
  CHECK_FALSE(policy.SetAutocastEnabled(DeviceType::kOther, true).ok());
  CHECK_FALSE(policy.SetRule(DeviceType::kCpu, "mm", DType::kInt8).ok());
  CHECK_FALSE(policy.SetRule(DeviceType::kCpu, "mm", CastPolicy::kFixedDType).ok());
  CHECK_FALSE(WriteLegacy(policy, static_cast<LegacyFlag>(99), "high").ok());
  CHECK(ToJson(policy) == ToJson(Policy()));
}

FRESH_TEST("a registered backend and op inherit, even inside a scope that is already open") {
  const ScopedOverride scope(kGeneric, Precision::kBf16);
  const Backend npu = Get(RegisterBackend("tree_npu", {Precision::kBf16}));
  const Op attention = Get(RegisterOp(npu, "attention"));
  const Backend dsp = Get(RegisterBackend("tree_dsp", {Precision::kTf32}));
  CHECK(Ask({npu, attention}) == "bf16");
  CHECK(Ask({dsp, Op::kConv}) == "ieee");
  CHECK(Get(ParseNode("tree_npu.attention")) == Node{npu, attention});
  CHECK_HAS(ErrorOf(ParseNode("tree_dsp.attention")), "expected one of: all, matmul, conv, rnn");

  CHECK(Get(RegisterBackend("tree_npu", {Precision::kBf16, Precision::kIeee})) == npu);
  CHECK_HAS(ErrorOf(RegisterBackend("tree_npu", {Precision::kTf32})), "already defined");
  for (const char* name : {"", "Npu", "a.b", "generic", "cudnn"})
    CHECK_FALSE(RegisterBackend(name, {}).ok());
  CHECK_FALSE(RegisterBackend("tree_levels", {Precision::kXlaHigh}).ok());
}

FRESH_TEST("a failed update changes nothing, and updates do not nest") {
  CHECK_FALSE(UpdateProcessPolicy([](Policy& policy) {
                policy = With("fp32_precision=tf32");
                return policy.SetFp32Precision(kCuda, Precision::kBf16);
              }).ok());
  CHECK_HAS(ErrorOf(UpdateProcessPolicy([](Policy&) { return SetAllowTF32CuBLAS(true); })),
            "inside an update");
  CHECK(Ask(kCudaMatmul) == "ieee");
}

FRESH_TEST("an unrepresentable read names the flag, the nodes, who set them and the replacement") {
  const Policy policy = FromJson(R"({"fp32_precision": {"cuda.conv": "ieee"}})");
  CHECK(ErrorOf(ReadLegacy(policy, LegacyFlag::kCudnnAllowTf32)) ==
        "no value of cudnn.allow_tf32 describes this policy: cuda.conv is ieee (file p.json) but "
        "cuda.rnn is tf32 (default); read cuda.conv.fp32_precision and cuda.rnn.fp32_precision "
        "instead");
}

FRESH_TEST("mkldnn.allow_tf32 is a view of xpu") {
  CHECK_FALSE(Get(AllowTF32OneDNN()));
  REQUIRE_OK(SetAllowTF32OneDNN(true));
  CHECK(Get(AllowTF32OneDNN()));
  CHECK(Ask({Backend::kXpu, Op::kConv}) == "tf32");
  CHECK(Ask(kMkldnnMatmul) == "ieee");
  SetAll("xpu.matmul.fp32_precision=bf16");
  CHECK_FALSE(AllowTF32OneDNN().ok());
}

FRESH_TEST("xla.mat_mul_precision takes levels, aliases and presets") {
  CHECK(Get(XlaMatMulPrecision()) == "default");
  for (const char* row :
       {"high xla_high high", "highest ieee highest", "bfloat16 xla_default default",
        "fastest xla_default default", "tensorfloat32 xla_high high", "bfloat16_3x xla_high high",
        "float32 ieee highest", "BF16_BF16_F32 bf16 default", "TF32_TF32_F32 tf32 high",
        "BF16_BF16_F32_X3 bf16x3 high", "BF16_BF16_F32_X6 bf16x6 highest",
        "F16_F16_F32 bf16x6 highest"}) {
    const Strings written_value_read = Split(row, ' ');
    REQUIRE_OK(SetXlaMatMulPrecision(written_value_read[0]));
    CHECK(Ask({Backend::kXla, Op::kConv}) == written_value_read[1]);
    CHECK(Get(XlaMatMulPrecision()) == written_value_read[2]);
  }
  REQUIRE(warnings.size() == 1);
  CHECK_HAS(warnings[0], "F16_F16_F32");
  CHECK_HAS(ErrorOf(SetXlaMatMulPrecision("hihg")), R"(did you mean "high"?)");
  SetAll("xla.conv.fp32_precision=xla_high");
  CHECK_FALSE(XlaMatMulPrecision().ok());
}

FRESH_TEST("the cuBLAS flag and the level stay one setting, in files, scopes and sections") {
  const Policy medium = FromJson(ToJson(With("float32_matmul_precision=medium")));
  const LegacyFlag level = LegacyFlag::kFloat32MatmulPrecision;
  CHECK(Get(ReadLegacy(With("cuda.matmul.allow_tf32=false", medium), level)) == "highest");
  CHECK(Get(ReadLegacy(
            With("hardware.sm_80.cuda.matmul.allow_tf32=false", medium).ForHardware("sm_80"),
            level)) == "highest");
  REQUIRE_OK(SetProcessPolicy(medium));
  const ScopedOverride scope(With("cuda.matmul.allow_tf32=false"));
  CHECK(Get(Float32MatmulPrecision()) == "highest");
  CHECK(Ask(kMkldnnMatmul) == "ieee");
}

FRESH_TEST("deprecation notices are opt-in, and each comes once with the caller's place") {
  REQUIRE_OK(SetAllowTF32CuBLAS(true));
  CHECK(warnings.empty());
  SetDeprecationNotices(true);
  for (int i = 0; i < 2; ++i) {
    REQUIRE_OK(SetAllowTF32CuBLAS(true, {"train.py", 7}));
    REQUIRE_OK(AllowTF32CuDNN());
  }
  REQUIRE(warnings.size() == 2);
  CHECK(warnings[0] ==
        "train.py:7: setting cuda.matmul.allow_tf32 is deprecated; use cuda.matmul.fp32_precision "
        "instead");
  CHECK_HAS(warnings[1], "tree_test.cc:");
}

FRESH_TEST("accumulation flags have PyTorch's defaults, and follow settings and scopes") {
  const auto flags = [] {
    std::string text;
    for (const AccumulationInfo& row : kAccumulations) text += Allows(row.id) ? '1' : '0';
    return text;
  };
  CHECK(flags() == "1111000");
  SetAll("torch.backends.cuda.matmul.allow_fp16_accumulation=True");
  CHECK(flags() == "1111100");
  {
    // cuBLAS cannot narrow a reduction that it does not split.
    const ScopedOverride scope(
        With("cuda.matmul.allow_bf16_reduced_precision_reduction_split_k=0"));
    CHECK(flags() == "1100100");
    CHECK(CurrentPolicy().Allows(Accumulation::kBf16Reduction).source.kind == Source::Kind::kScope);
  }
  CHECK(flags() == "1111100");
}

}  // namespace
}  // namespace mixprec::test
