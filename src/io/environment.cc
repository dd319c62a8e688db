// The variables that mixprec reads, each with the meaning that its owner gives it.
#include <algorithm>
#include <atomic>
#include <utility>

#include "base/environment.h"
#include "io/deliver.h"
#include "mixprec/chips/reasons.h"
#include "mixprec/config.h"
#include "mixprec/process.h"
#include "policy/sections/declare.h"
#include "policy/sections/fp32_precision.h"
#include "policy/sections/legacy.h"
#include "process/registry.h"

namespace mixprec {
namespace detail {
namespace {

std::atomic<std::uint64_t> readings{0};

Source SourceOf(const char* variable) {
  Source source{Source::Kind::kVariable, variable};
  source.from_environment = true;
  return source;
}

void ReadTorch(Tree& tree, Report& report) {
  const char* name = "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE";
  const std::string value = Variable(name);
  if (value == "1") {
    tree[kCudaMatmul] = {Precision::kTf32, SourceOf(name)};
  } else if (!value.empty() && value != "0") {
    report.Add(Diagnostic::Kind::kWarning, name,
               Format("{} is ignored, as in PyTorch; expected 0 or 1", Quote(value)));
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
  LegacyWrite write = *WriteJaxPrecision(value, SourceOf(name));
  if (!write.warning.empty()) report.Add(Diagnostic::Kind::kWarning, name, write.warning);
  tree.merge(write.nodes);
}

absl::Status ReadPolicyFile(Policy& environment, std::vector<Diagnostic>* diagnostics) {
  const char* name = "MIXPREC_POLICY";
  const std::string path = Variable(name);
  if (path.empty()) return absl::OkStatus();
  std::vector<Diagnostic> findings;
  const absl::Status status = ApplyFile(environment, path, &findings);
  Report report(name);
  for (const Diagnostic& finding : findings) report.Add(finding.kind, "", finding.message);
  const absl::Status named = Deliver(report, diagnostics);
  Sift(PolicyAccess::Edit(environment),
       [](Source& source) { return source.from_environment = true; });
  return {status.code(), named.message()};
}

Settings Beneath(Settings environment, const Settings& own) {
  Lay(environment.base, own.base, Layering::kSameKeys);
  for (const auto& [name, section] : own.hardware) {
    Lay(environment.hardware[name], section, Layering::kSameKeys);
  }
  LayOver(environment.declared, own.declared);
  AddMissing(environment.facts, own.facts);
  return environment;
}

// A file that is loaded later warns of this itself.
void WarnOfUnreached(const Policy& policy, std::vector<Diagnostic>* diagnostics) {
  const Tree& tree = PolicyAccess::Of(policy).base.fp32;
  const Vocabulary& names = NamesFor(policy);
  Report report("");
  ForEachUnreached(names, tree, [&](Node ancestor, Node node, const std::string& message) {
    const Source& source = tree.at(ancestor).source;
    if (source.from_environment || !tree.at(node).source.from_environment) return;
    report.Add(Diagnostic::Kind::kWarning,
               Format("{} from {}", names.Name(ancestor), Describe(source)), message);
  });
  Deliver(report, diagnostics).IgnoreError();
}

}  // namespace
}  // namespace detail

absl::Status ApplyEnvironment(Policy& policy, std::vector<Diagnostic>* diagnostics) {
  using detail::PolicyAccess;
  detail::Settings variables;
  detail::Settings own = PolicyAccess::Of(policy);
  Sift(own, [](const Source& source) { return !source.from_environment; });
  if (!own.declared.empty()) variables.facts.Edit() = DeclaredFacts(detail::NamesFor(own), own);
  variables.tf32_veto = {detail::Variable(detail::kTf32VetoVariable) == "0", ++detail::readings};
  detail::Report report("");
  for (const auto read : {detail::ReadTorch, detail::ReadOneDnn, detail::ReadJax}) {
    read(variables.base.fp32, report);
  }
  MIXPREC_RETURN_IF_ERROR(Deliver(report, diagnostics));
  Policy environment = PolicyAccess::Make(std::move(variables));
  MIXPREC_RETURN_IF_ERROR(detail::ReadPolicyFile(environment, diagnostics));
  policy = PolicyAccess::Make(detail::Beneath(PolicyAccess::Of(environment), own));
  detail::WarnOfUnreached(policy, diagnostics);
  return absl::OkStatus();
}

absl::Status ApplyEnvironment() {
  return UpdateProcessPolicy([](Policy& policy) { return ApplyEnvironment(policy); });
}

}  // namespace mixprec
