// The adapter, against a live at::Context.
#include "mixprec/adapters/torch.h"
// PyTorch's logging macro has the name of Catch2's assertion.
#undef CHECK
#include "testing.h"

namespace mixprec::test {
namespace {

template <typename Read>
std::string OrError(Read read) {
  try {
    return read();
  } catch (const c10::Error&) {
    return "error";
  }
}

void CheckLegacyGetters(const Policy& policy, const at::Context& context) {
  const auto text = [](bool value) { return value ? "true" : "false"; };
  const char* const levels[] = {"highest", "high", "medium"};
  const std::pair<LegacyFlag, std::string> getters[] = {
      {LegacyFlag::kCublasAllowTf32, OrError([&] { return text(context.allowTF32CuBLAS()); })},
      {LegacyFlag::kCudnnAllowTf32, OrError([&] { return text(context.allowTF32CuDNN()); })},
      {LegacyFlag::kFloat32MatmulPrecision,
       OrError([&] { return levels[static_cast<int>(context.float32MatmulPrecision())]; })}};
  for (const auto& [flag, theirs] : getters)
    CHECK(theirs == ReadLegacy(policy, flag).value_or("error"));
}

FRESH_TEST(
    "every recorded state reaches PyTorch, keeps its legacy getters working and reads back") {
  const at::Context& context = at::globalContext();
  for (const char* file : {"flags_new.tsv", "flags_legacy.tsv", "flags_mixed.tsv"}) {
    for (TsvRow row : ReadTsv(file)) {
      INFO(row["line"]);
      const Policy policy = With(row["steps"] == "-" ? "" : row["steps"]);
      for (const std::string& lost : ApplyToTorch(policy)) CHECK(lost.substr(0, 4) == "xpu.");
      const Policy read = ReadFromTorch();
      for (const Node node : AllNodes()) {
        if (row.count(Name(node)) == 0) continue;
        const auto [backend, op] = detail::TorchNode(node);
        CHECK(at::precision2str(context.float32Precision(backend, op)) == row[Name(node)]);
        CHECK(read.Fp32Precision(node.backend, node.op) ==
              policy.Fp32Precision(node.backend, node.op));
      }
      CheckLegacyGetters(policy, context);
    }
  }
}

FRESH_TEST("what PyTorch cannot hold is listed, and is never made less accurate") {
  const Strings lost =
      ApplyToTorch(With("cuda=tf32 cuda.matmul=bf16x3 xla=bf16 xpu.rnn=tf32 "
                        "autocast.cpu.ops.mm=fp32 hardware.sm_80.cuda=ieee"));
  CHECK(lost == Strings{"cuda.matmul = bf16x3", "xpu.rnn = tf32", "xla = bf16",
                        "autocast.cpu.ops.mm.* = fp32", "autocast.cpu.ops.mm.default = fp32",
                        "hardware.sm_80 = {...}"});
  CHECK(at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
        at::Float32Precision::IEEE);
}

FRESH_TEST("accumulation flags go both ways") {
  const Policy policy = With(
      "cuda.matmul.allow_bf16_reduced_precision_reduction_split_k=false "
      "cuda.matmul.allow_fp16_accumulation=true cuda.allow_fp16_bf16_reduction_math_sdp=1");
  CHECK(ApplyToTorch(policy).empty());
  CHECK(at::globalContext().allowBF16ReductionCuBLAS() ==
        at::CuBLASReductionOption::DisallowReducedPrecisionDisallowSplitK);
  CHECK(ReadFromTorch().Fingerprint() == policy.Fingerprint());
  CHECK(ApplyToTorch(Policy()).empty());
  CHECK_FALSE(at::globalContext().allowFP16AccumulationCuBLAS());
}

FRESH_TEST("dtypes map to PyTorch's of the same name") {
  for (const DTypeInfo& row : kDTypes) {
    const std::optional<at::ScalarType> type = ToTorch(row.id);
    // A packed pair of fp4 values is not an element type.
    REQUIRE(type.has_value() == (*row.torch != '\0' && row.bits >= 8));
    if (!type.has_value()) continue;
    CHECK(c10::getDtypeNames(*type).first == row.torch);
    CHECK(FromTorch(*type) == row.id);
  }
}

}  // namespace
}  // namespace mixprec::test
