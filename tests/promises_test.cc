// What a release has promised. A failure here is a break for users: mend the code, not the test.
#include "fmt/format.h"
#include "mixprec/c_api.h"
#include "testing.h"

namespace mixprec::test {
namespace {

template <typename Table>
std::string InOrder(const Table& table, std::size_t count) {
  std::string names;
  for (std::size_t i = 0; i < count; ++i) names += std::string(i == 0 ? "" : " ") + table[i].name;
  return names;
}

// tests/python/abi_test.py pins the C header's numbers, and checks them against the C++ ones.
TEST_CASE("enumerators keep their numbers") {
  CHECK(InOrder(kPrecisions, 10) ==
        "none ieee tf32 bf16 tf32x3 bf16x3 bf16x6 bf16x9 xla_default xla_high");
  CHECK(InOrder(detail::kHardwareKinds, 6) == "cpu nvidia_gpu amd_gpu other_gpu tpu neuron");
  CHECK(Name(Node{static_cast<Backend>(MIXPREC_BACKEND_XPU), static_cast<Op>(MIXPREC_OP_RNN)}) ==
        "xpu.rnn");
  CHECK(mixprec_version() == MIXPREC_VERSION);
}

// FNV-1a over the lines that docs/concepts.md specifies, spelled out here.
std::uint64_t HashOf(const std::string& lines) {
  std::uint64_t hash = 14695981039346656037U;
  for (const char c : lines) hash = (hash ^ static_cast<unsigned char>(c)) * 1099511628211U;
  return hash;
}

FRESH_TEST("fingerprints keep their values") {
  CHECK(HashOf("foobar") == 0x85944171f73967e8);  // FNV's published test vector.
  CHECK(Policy().Fingerprint() == HashOf("cuda.conv=tf32\ncuda.rnn=tf32\ntables=1\nxla.conv=xla_"
                                         "default\nxla.matmul=xla_default\n"));
  CHECK(With("generic=ieee").Fingerprint() == HashOf("tables=1\n"));
  CHECK(
      With("generic=bf16 xla.rnn=none cuda.conv=tf32 cuda.matmul.allow_fp16_accumulation=1 "
           "autocast.cpu.enabled=1 autocast.cuda.ops.bmm=fp32 "
           "autocast.cuda.ops.mm.default=lower_precision_fp")
          .Fingerprint() ==
      HashOf("autocast.cpu.dtype=bfloat16\nautocast.cpu.enabled=cpu\nautocast.cuda.ops.bmm.*=fp32\n"
             "cuda.conv=tf32\ncuda.matmul.allow_fp16_accumulation=true\ngeneric=bf16\ntables=1\n"));
  const Policy sections = With("generic=ieee hardware.sm_80.cuda=tf32 hardware.sm_70.cuda=ieee");
  const std::uint64_t on_sm_80 = HashOf("cuda=tf32\ntables=1\n");
  CHECK(sections.Fingerprint() ==
        HashOf(fmt::format("hardware.sm_80={:016x}\ntables=1\n", on_sm_80)));
  CHECK(EffectiveFingerprint(sections, Get(FindHardware("sm_80"))) == on_sm_80);
}

FRESH_TEST("version 1 files keep their meaning") {
  REQUIRE_OK(ApplyFile(MIXPREC_TESTS_DIR "/data/v1/every_section.json"));
  const std::map<std::string, std::string> tree = {
      {"cuda.matmul", "tf32"}, {"cuda.rnn", "ieee"},     {"mkldnn.conv", "bf16"},
      {"xpu.conv", "ieee"},    {"xla.conv", "xla_high"}, {"pinned_npu.attention", "bf16"}};
  for (const auto& [node, value] : tree) CHECK(Ask(Get(ParseNode(node))) == value);
  CHECK(Allows(Accumulation::kFp16Accumulation));
  CHECK(Cast(Get(ParseDeviceType("pinned_npu")), "mm", "float32") == "bfloat16");
  CHECK(Get(BindHardware("gfx942")).Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kIeee);
  const Hardware chip = Get(FindHardware("pinned_chip"));
  CHECK(chip.SupportFor(DType::kFloat8E5m2) == Support::kEmulated);
  CHECK(chip.Algorithms(kCudaMatmul) == PrecisionSet{Precision::kIeee, Precision::kBf16x9});
  CHECK(chip.Cost(Precision::kTf32) == 0.1);
  {
    const AutocastRegion region(DeviceType::kCuda);
    CHECK(Cast(DeviceType::kCuda, "bmm", "float16") == "float32");
    CHECK(Cast(DeviceType::kCuda, "my::fused", "float16") == "bfloat16");
    CHECK(Cast(DeviceType::kCuda, "mm", "float16") == "float8_e4m3fn");
  }

  Policy lenient;
  REQUIRE_OK(ApplyFile(lenient, MIXPREC_TESTS_DIR "/data/v1/lenient.json"));
  CHECK(lenient.Fingerprint() ==
        With("cuda.conv=ieee cuda.matmul=tf32 mkldnn.matmul=bf16 xpu.matmul=tf32 xpu.conv=tf32 "
             "autocast.cpu.enabled=true autocast.cpu.dtype=float16 "
             "autocast.cpu.ops.softmax.int=bfloat16")
            .Fingerprint());
  CHECK(warnings.empty());
}

}  // namespace
}  // namespace mixprec::test
