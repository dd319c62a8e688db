// The commands, and what they share.
#ifndef MIXPREC_SRC_CLI_COMMANDS_H_
#define MIXPREC_SRC_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/json_output.h"
#include "base/lookup.h"
#include "cli/terminal.h"
#include "mixprec/mixprec.h"
#include "mixprec/resolve.h"
#include "numerics/option_names.h"

namespace mixprec::cli {

enum class Exit : std::uint8_t { kOk = 0, kNo = 1, kUsage = 2 };

// Where one of the matrices of `accuracy` comes from.
struct OperandFile {
  std::optional<std::string> path;
  std::optional<std::string> tensor;
  std::optional<std::string> dtype;
  bool transposed = false;
};
inline constexpr const char* kOperandOptions[] = {"--lhs", "--rhs"};

// An option that was not given is nullopt, so an empty value is an error and not a default.
struct Options {
  std::vector<std::string> arguments;  // Policy files, for most commands.
  std::vector<std::string> settings;
  std::optional<std::string> hardware;
  std::optional<std::string> module;
  bool json = false;
  bool all = false;

  std::string names;
  std::vector<std::string> aliases;
  bool strict = false;
  bool skip_lists_only = false;

  std::optional<std::string> device;
  std::optional<std::string> dtype;
  std::optional<std::string> op;
  std::string inputs;
  std::optional<std::string> dtype_arg;
  bool without_cuda = false;
  bool fallback = false;

  std::optional<std::string> rounding;
  bool saturate = false;

  OperandFile operands[2];
  std::size_t size = 256;
  std::uint64_t seed = 1;
  std::string split = "xla";
  std::optional<double> min_bits;
  std::optional<std::string> backend;
};

// An error is a refusal: main prints it and exits with 1.
using Result = absl::StatusOr<Exit>;
Result RunShow(const Options& options);
Result RunAutocast(const Options& options);
Result RunCheck(const Options& options);
Result RunDiff(const Options& options);
Result RunModules(const Options& options);
Result RunImport(const Options& options);
Result RunMerge(const Options& options);
Result RunSchema(const Options& options);
Result RunDTypes(const Options& options);
Result RunHardware(const Options& options);
Result RunRound(const Options& options);
Result RunAccuracy(const Options& options);

using detail::Append;
using detail::Json;
void PrintJson(const Json& json);

Json FindingsJson(const std::vector<Finding>& findings);
Exit UsageError(std::string_view message);

struct Loaded {
  Policy policy;
  std::optional<Hardware> hardware;

  // The policy as it stands on the hardware, if there is one.
  [[nodiscard]] Policy View() const {
    return hardware ? policy.ForHardware(hardware->name) : policy;
  }
  [[nodiscard]] const Hardware* chip() const { return hardware ? &*hardware : nullptr; }
};

// Applies the environment, the files and --set, then --module, and looks up --hardware.
// With `diagnostics` it collects every problem there and carries on.
absl::StatusOr<Loaded> Load(const Options& options, std::vector<Diagnostic>* diagnostics = nullptr);

// The same for --set alone.
absl::Status ApplySettings(const Options& options, Policy& policy,
                           std::vector<Diagnostic>* diagnostics = nullptr);

// The plan for --device and --hardware. With neither, it is for the device that the policy is for.
absl::StatusOr<ModelPlan> PlanFor(const Options& options, const Loaded& loaded,
                                  const std::vector<std::string>& names);

}  // namespace mixprec::cli

#endif  // MIXPREC_SRC_CLI_COMMANDS_H_
