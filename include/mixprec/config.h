// Policies from text: JSON, KEY=VALUE settings and the environment. Each call lays its settings
// over `policy`, whole or not at all.
#ifndef MIXPREC_CONFIG_H_
#define MIXPREC_CONFIG_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "mixprec/detail/macros.h"
#include "mixprec/diagnostic.h"
#include "mixprec/policy.h"

namespace mixprec {

// Given `diagnostics`, these append every finding to it. Otherwise warnings go to the sink.
// Names that a file declares belong to `policy`.

// `path` is UTF-8; "-" is standard input.
MIXPREC_API absl::Status ApplyFile(Policy& policy, std::string_view path,
                                   std::vector<Diagnostic>* diagnostics = nullptr);

// `name` stands for the file in sources and messages.
MIXPREC_API absl::Status ApplyJson(Policy& policy, std::string_view json,
                                   std::string_view name = "<json>",
                                   std::vector<Diagnostic>* diagnostics = nullptr);

// `key` is PyTorch's spelling, with or without "torch.backends." ("cuda.matmul.fp32_precision",
// "cudnn.allow_tf32"), or a file's key path ("autocast.cuda.ops.bmm").
MIXPREC_API absl::Status ApplySetting(Policy& policy, std::string_view key, std::string_view value,
                                      std::vector<Diagnostic>* diagnostics = nullptr,
                                      CallSite site = CallSite::Here());

// Reads the vendors' variables, then the file named by MIXPREC_POLICY. Their settings go beneath
// those that `policy` has from files and calls, and replace those of an earlier reading.
MIXPREC_API absl::Status ApplyEnvironment(Policy& policy,
                                          std::vector<Diagnostic>* diagnostics = nullptr);

// The same for the process policy.
MIXPREC_API absl::Status ApplyEnvironment();
MIXPREC_API absl::Status ApplyFile(std::string_view path);

// A policy file that gives the same answers and the same inheritance. It declares the names
// that the policy has or that are registered, so that it loads in another. It is indented unless
// that would take it past kMaxFileBytes.
MIXPREC_API std::string ToJson(const Policy& policy);

// A JSON Schema for policy files, in their usual spellings.
MIXPREC_API std::string PolicySchema();

}  // namespace mixprec

#endif  // MIXPREC_CONFIG_H_
