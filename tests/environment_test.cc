// The variables that ApplyEnvironment reads.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "testing.h"

namespace mixprec::test {
namespace {

// A file that MIXPREC_POLICY names.
class PolicyVariable {
 public:
  explicit PolicyVariable(const char* json) {
    Write(json);
    Fresh::SetVariable("MIXPREC_POLICY", path_.c_str());
  }
  PolicyVariable(const PolicyVariable&) = delete;
  PolicyVariable& operator=(const PolicyVariable&) = delete;
  ~PolicyVariable() { unlink(path_.c_str()); }

  void Write(const char* json) const { std::ofstream(path_) << json; }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("mixprec_" + std::to_string(getpid()) + ".json");
};

FRESH_TEST("the environment seeds a policy beneath files and calls, however late or often") {
  SetVariable("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1");
  SetVariable("JAX_DEFAULT_MATMUL_PRECISION", "tensorfloat32");
  const PolicyVariable file(R"({"fp32_precision": "ieee"})");
  SetAll("xla.conv.fp32_precision=bf16");
  REQUIRE_OK(ApplyEnvironment());
  CHECK(Ask(kCudaMatmul) == "tf32");
  CHECK(Describe(ProcessPolicy().Resolve(kCudaMatmul).source) ==
        "variable TORCH_ALLOW_TF32_CUBLAS_OVERRIDE");
  CHECK(Ask(kCudaConv) == "ieee");
  CHECK(Ask(kMkldnnMatmul) == "ieee");
  CHECK(Ask(kXlaMatmul) == "xla_high");
  CHECK(Ask({Backend::kXla, Op::kConv}) == "bf16");

  REQUIRE_OK(SetAllowTF32CuBLAS(false));
  const std::string before = ToJson(ProcessPolicy());
  REQUIRE_OK(ApplyEnvironment());
  CHECK(ToJson(ProcessPolicy()) == before);
}

FRESH_TEST("oneDNN's variable seeds mkldnn, and legacy reads ignore it") {
  SetVariable("DNNL_DEFAULT_FPMATH_MODE", "any");
  for (const auto& [mode, value] : std::map<std::string, std::string>{
           {"", "bf16"}, {"F16", "tf32"}, {"strict", "ieee"}, {"Bf16", "bf16"}, {"fast", "ieee"}}) {
    SetVariable("ONEDNN_DEFAULT_FPMATH_MODE", mode.c_str());
    Policy policy;
    REQUIRE_OK(ApplyEnvironment(policy));
    for (const Policy& same : {policy, FromJson(ToJson(policy))}) {
      CHECK(Name(same.Resolve(kMkldnnMatmul).value) == value);
      CHECK(Get(ReadLegacy(same, LegacyFlag::kFloat32MatmulPrecision)) == "highest");
    }
  }
  CHECK(warnings.size() == 1);
}

FRESH_TEST("a bad variable warns or fails, as its owner would") {
  SetVariable("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "true");
  SetVariable("JAX_DEFAULT_MATMUL_PRECISION", "F64_F64_F64");
  REQUIRE_OK(ApplyEnvironment());
  CHECK(warnings.size() == 2);
  SetVariable("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1");
  SetVariable("MIXPREC_POLICY", "missing.json");
  CHECK_HAS(ErrorOf(ApplyEnvironment()), "MIXPREC_POLICY: missing.json: cannot open");
  SetVariable("JAX_DEFAULT_MATMUL_PRECISION", "HIGH");
  CHECK_HAS(ErrorOf(ApplyEnvironment()), R"(JAX_DEFAULT_MATMUL_PRECISION: unknown level "HIGH")");
  CHECK(ProcessPolicy().Fingerprint() == Policy().Fingerprint());
}

FRESH_TEST("reading the environment again gives what a first reading would") {
  const Policy own = With("xla=bf16 autocast.cuda.ops.exp=promote");
  SetVariable("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1");
  const PolicyVariable file(R"({"fp32_precision": {"mkldnn": "tf32", "xpu": "tf32", "xla": "tf32"},
      "autocast.cuda.ops": {"mm": "fp32", "bmm": "fp32"}, "hardware.sm_70.fp32_precision": "ieee",
      "modules": [{"match": "head", "dtype": "float32"}]})");
  Policy again = own;
  REQUIRE_OK(ApplyEnvironment(again));
  SetVariable("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "");
  file.Write(
      R"({"fp32_precision": {"mkldnn": "bf16", "xla": "ieee"}, "autocast.cuda.ops.mm": "banned"})");
  REQUIRE_OK(ApplyEnvironment(again));
  CHECK(ToJson(again) == ToJson(With("mkldnn=bf16 autocast.cuda.ops.mm=banned", own)));
}

FRESH_TEST("a variable that beats the user's ancestor warns, whichever is read first") {
  const Policy exact = FromJson(R"({"fp32_precision": "ieee"})");
  for (const auto& [name, value] :
       std::map<std::string, std::string>{{"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1"},
                                          {"ONEDNN_DEFAULT_FPMATH_MODE", "bf16"},
                                          {"JAX_DEFAULT_MATMUL_PRECISION", "high"}}) {
    SetVariable(name.c_str(), value.c_str());
    Policy late = exact;
    REQUIRE_OK(ApplyEnvironment(late));
    CHECK_HAS(std::exchange(warnings, {}).at(0), "from variable " + name);
    Policy early;
    REQUIRE_OK(ApplyEnvironment(early));
    CHECK(warnings.empty());
    FromJson(R"({"fp32_precision": "ieee"})", early);
    CHECK_HAS(std::exchange(warnings, {}).at(0), "from variable " + name);
    SetVariable(name.c_str(), "");
  }
}

FRESH_TEST("reproducible.json holds under every variable") {
  SetVariable("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1");
  SetVariable("ONEDNN_DEFAULT_FPMATH_MODE", "bf16");
  SetVariable("JAX_DEFAULT_MATMUL_PRECISION", "bfloat16");
  REQUIRE_OK(ApplyEnvironment());
  REQUIRE_OK(ApplyFile(MIXPREC_TESTS_DIR "/../examples/policies/reproducible.json"));
  REQUIRE_OK(ApplyEnvironment());
  for (const Node node : AllNodes()) CHECK(Ask(node) == "ieee");
  CHECK(warnings.empty());
}

FRESH_TEST("a policy that read the environment earlier does not lift NVIDIA's veto") {
  Policy stale = With("generic=tf32");
  REQUIRE_OK(ApplyEnvironment(stale));
  SetVariable("NVIDIA_TF32_OVERRIDE", "0");
  REQUIRE_OK(ApplyEnvironment());
  REQUIRE_OK(SetProcessPolicy(stale));
  CHECK(ProcessPolicy().NvidiaTf32Vetoed());
  CHECK(Get(BindHardware("sm_90")).Fp32Precision(Backend::kCuda, Op::kMatmul) == Precision::kIeee);
}

}  // namespace

}  // namespace mixprec::test
