// The variables that mixprec reads, each with the meaning that its owner gives it.
#include <algorithm>
#include <cstdlib>

#include "config/report.h"
#include "mixprec/config.h"
#include "mixprec/process.h"
#include "policy/effective.h"
#include "policy/legacy_views.h"
#include "status_macros.h"
#include "text.h"

namespace mixprec {
namespace detail {
namespace {

// An empty variable counts as unset.
std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

Source SourceOf(const char* variable) { return {Source::Kind::kVariable, variable}; }

void ReadTorch(Tree& tree, Report& report) {
  const char* name = "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE";
  const std::string value = Variable(name);
  if (value == "1") {
    tree[kCudaMatmul] = {Precision::kTf32, SourceOf(name)};
  } else if (!value.empty() && value != "0") {
    report.Add(Diagnostic::Kind::kWarning, name,
               fmt::format("{} is ignored, as in PyTorch; expected 0 or 1", Quote(value)));
  }
}

void ReadOneDnn(Tree& tree, Report& report) {
  for (const char* name : {"ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE"}) {
    const std::string value = Variable(name);
    if (value.empty()) continue;
    absl::StatusOr<LegacyWrite> write = WriteFpmathMode(value, SourceOf(name));
    if (!write.ok()) {
      report.Add(Diagnostic::Kind::kWarning, name,
                 MessageOf(write.status()) + "; taken as strict, as in oneDNN");
      write = WriteFpmathMode("strict", SourceOf(name));
    }
    tree.merge(write->nodes);
    return;
  }
}

void ReadJax(Tree& tree, Report& report) {
  const char* name = "JAX_DEFAULT_MATMUL_PRECISION";
  const std::string value = Variable(name);
  if (value.empty()) return;
  // Exactly what JAX itself would accept.
  const std::vector<std::string> valid = JaxConfigValues();
  if (std::find(valid.begin(), valid.end(), value) == valid.end()) {
    report.Check(name, Unknown("level", value, valid));
    return;
  }
  LegacyWrite write = *WriteFlag(tree, LegacyFlag::kXlaMatMulPrecision, value, SourceOf(name));
  if (!write.warning.empty()) report.Add(Diagnostic::Kind::kWarning, name, write.warning);
  tree.merge(write.nodes);
}

void PutBeneath(Layer& layer, const Layer& environment) {
  ZipMaps(layer, environment, [](auto& map, const auto& seeds) {
    for (const auto& [key, seed] : seeds) {
      auto& setting = map.try_emplace(key, seed).first->second;
      if (setting.source.kind == Source::Kind::kVariable) setting = seed;
    }
  });
}

}  // namespace
}  // namespace detail

absl::Status ApplyEnvironment(Policy& policy, std::vector<Diagnostic>* diagnostics) {
  using detail::PolicyAccess;
  Policy environment;
  detail::Report report("");
  for (const auto read : {detail::ReadTorch, detail::ReadOneDnn, detail::ReadJax}) {
    read(PolicyAccess::Edit(environment).base.fp32, report);
  }
  MIXPREC_RETURN_IF_ERROR(report.Finish(diagnostics));
  if (const std::string path = detail::Variable("MIXPREC_POLICY"); !path.empty()) {
    std::vector<Diagnostic> findings;
    const absl::Status status = ApplyFile(environment, path, &findings);
    detail::Report file_report("MIXPREC_POLICY");
    for (const Diagnostic& finding : findings) file_report.Add(finding.kind, "", finding.message);
    const absl::Status named = file_report.Finish(diagnostics);
    if (!status.ok()) return {status.code(), named.message()};
  }

  detail::Settings& settings = PolicyAccess::Edit(policy);
  detail::PutBeneath(settings.base, PolicyAccess::Of(environment).base);
  for (const auto& [name, section] : PolicyAccess::Of(environment).hardware) {
    detail::PutBeneath(settings.hardware[name], section);
  }
  settings.tf32_veto = detail::Variable(detail::kTf32VetoVariable) == "0";
  return absl::OkStatus();
}

absl::Status ApplyEnvironment() {
  return UpdateProcessPolicy([](Policy& policy) { return ApplyEnvironment(policy); });
}

}  // namespace mixprec
