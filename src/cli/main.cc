// The command line: parsing, dispatch and exit codes.
#include <CLI/CLI.hpp>
#include <new>

#include "cli/commands.h"

namespace mixprec::cli {
namespace {

void AddPolicyOptions(CLI::App& app, Options& options) {
  app.add_option("POLICY", options.arguments,
                 "Policy files, applied in order; - is standard input");
  app.add_option("--set", options.settings, "A setting, applied after the files; repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->check([](const std::string& text) {
        return text.find('=') == std::string::npos
                   ? "expected KEY=VALUE, found " + detail::Quote(text)
                   : "";
      });
  app.add_option("--hardware", options.hardware, "Answer for this chip, such as sm_90 or host")
      ->type_name("NAME");
}

void AddQueryOptions(CLI::App& app, Options& options) {
  AddPolicyOptions(app, options);
  app.add_option("--module", options.module, "Answer for this module, such as model.layers.0.mlp")
      ->type_name("PATH");
}

void AddShowOptions(CLI::App& app, Options& options) {
  AddQueryOptions(app, options);
  app.add_flag("--all", options.all, "Also print the answers that are left at their defaults");
}

void AddCheckOptions(CLI::App& app, Options& options) {
  AddPolicyOptions(app, options);
  app.add_option("--device", options.device, "Answer for this device type; by default the chip's");
  app.add_flag("--strict", options.strict, "Exit with 1 if there is a warning");
}

void AddModulesOptions(CLI::App& app, Options& options) {
  AddCheckOptions(app, options);
  app.add_option("--names", options.names,
                 "One name on each line, a .gguf or .safetensors file, or an index.json")
      ->type_name("FILE")
      ->required();
  app.add_option(
         "--alias", options.aliases,
         "Another name for modules, as in blk.{}=layers.{}; llama stands for all of a GGUF Llama's")
      ->type_name("OWN=OTHER")
      ->allow_extra_args(false);
}

void AddImportOptions(CLI::App& app, Options& options) {
  app.add_option("CONFIG", options.arguments, "A model's config.json")->required()->expected(1);
  app.add_option("--names", options.names, "The model's modules, as for `modules`")
      ->type_name("FILE");
  app.add_flag("--skip-lists-only", options.skip_lists_only, "Leave out the dtype and the formats");
}

void AddHardwareOptions(CLI::App& app, Options& options) {
  AddPolicyOptions(app, options);
  app.get_option("POLICY")->description("A profile's name, and policy files that declare profiles");
}

void AddAutocastOptions(CLI::App& app, Options& options) {
  AddQueryOptions(app, options);
  app.add_option("--device", options.device, "The region's device type")->required();
  app.add_option("--dtype", options.dtype, "The region's dtype; by default the policy's");
  CLI::Option* op = app.add_option("--op", options.op, "The op to decide; without it, the table");
  app.add_option("--inputs", options.inputs, "Its inputs, as in float32,float16@cpu")->needs(op);
  app.add_option("--dtype-arg", options.dtype_arg, "The dtype that its caller passed")->needs(op);
  app.add_flag("--without-cuda", options.without_cuda, "XLA on a GPU without a CUDA runtime");
  app.add_flag("--fallback", options.fallback, "Widen a dtype that the hardware lacks")
      ->needs("--hardware");
}

void AddRoundOptions(CLI::App& app, Options& options) {
  app.add_option("X", options.arguments, "Numbers, read as float32; put -- before them")
      ->required();
  app.add_option("--dtype", options.dtype, "The format to round to")->required();
  app.add_flag("--saturate", options.saturate, "Clamp instead of overflowing");
  app.add_option("--rounding", options.rounding, "even (the default), away or zero");
}

void AddAccuracyOptions(CLI::App& app, Options& options) {
  AddPolicyOptions(app, options);
  const auto add_operand = [&](std::size_t side, const char* summary) {
    const std::string name = kOperandOptions[side];
    OperandFile& file = options.operands[side];
    CLI::Option* path = app.add_option(name, file.path, summary)->type_name("FILE");
    app.add_option(name + "-tensor", file.tensor, "Its name in a .safetensors file")->needs(path);
    app.add_option(name + "-dtype", file.dtype, "The format of a .npy file's raw codes")
        ->needs(path);
    app.add_flag("--transpose" + name.substr(1), file.transposed, "Transpose it")->needs(path);
    return path;
  };
  CLI::Option* lhs = add_operand(0, "The left matrix, in a .npy or .safetensors file");
  CLI::Option* rhs = add_operand(1, "The right matrix");
  lhs->needs(rhs);
  rhs->needs(lhs);
  app.add_option("--size", options.size, "The side of the seeded matrices; 256 by default")
      ->check(CLI::Range(1, 8192))
      ->excludes(lhs);
  app.add_option("--seed", options.seed, "Their seed; 1 by default")->excludes(lhs);
  app.add_option("--min-bits", options.min_bits,
                 "Recommend the cheapest algorithm with this rms_bits, on --hardware or the host");
  app.add_option("--backend", options.backend, "Consider this backend alone")->needs("--hardware");
  app.add_option("--split", options.split, "xla (the default) or triton");
  app.add_option("--rounding", options.rounding,
                 "For tf32: even, away or zero; by default the chip's way");
}

struct Command {
  const char* name;
  const char* summary;
  void (*add_options)(CLI::App&, Options&);
  Result (*run)(const Options&);
};

// The Python package's `mixprec` runs these itself, and passes all others to this program.
void TakeAnything(CLI::App& app, Options& /*options*/) { app.allow_extras()->set_help_flag(); }

Result NeedPython(const Options& /*options*/) {
  return detail::Invalid(
      "audit, tune and export run a model, so they come with the Python package; run pip install "
      "'.[commands]' in mixprec's sources, and use the mixprec that it installs");
}

constexpr Command kCommands[] = {
    {"audit", "Find where a model loses precision", TakeAnything, NeedPython},
    {"tune", "Write a policy file that keeps a model within a budget", TakeAnything, NeedPython},
    {"export", "Write a model as a checkpoint or an ONNX file", TakeAnything, NeedPython},
    {"show", "Print what a policy sets, and what follows from it", AddShowOptions, RunShow},
    {"autocast", "Decide one call, or print a device's op table", AddAutocastOptions, RunAutocast},
    {"modules", "Print the plan for each module of a model", AddModulesOptions, RunModules},
    {"check", "Report every problem in policy files", AddCheckOptions, RunCheck},
    {"diff", "List what two policies resolve differently", AddQueryOptions, RunDiff},
    {"merge", "Print one policy file that equals the given layers", AddPolicyOptions, RunMerge},
    {"import", "Print the policy of a quantised model's config.json", AddImportOptions, RunImport},
    {"schema", "Print the JSON Schema of policy files", nullptr, RunSchema},
    {"hardware", "Print the hardware profiles, or one of them", AddHardwareOptions, RunHardware},
    {"dtypes", "Print the dtypes' limits and names", nullptr, RunDTypes},
    {"round", "Show what numbers become in a narrow format", AddRoundOptions, RunRound},
    {"accuracy", "Measure algorithms and recipes on two matrices", AddAccuracyOptions, RunAccuracy},
};

Exit Run(int argc, char** argv) {
  CLI::App app("Mixed-precision policy: which arithmetic an op may use, and why.", "mixprec");
  app.set_version_flag("--version", Format("mixprec {}.{}.{}", MIXPREC_VERSION_MAJOR,
                                           MIXPREC_VERSION_MINOR, MIXPREC_VERSION_PATCH));
  app.require_subcommand(1);
  Options options;
  for (const Command& command : kCommands) {
    CLI::App& sub = *app.add_subcommand(command.name, command.summary);
    if (command.add_options != nullptr) command.add_options(sub, options);
    sub.add_flag("--json", options.json, "Print JSON");
  }
  app.footer(
      "Example: mixprec show --set float32_matmul_precision=high --hardware sm_80\n"
      "The environment applies first, then the files, then --set.\n"
      "Exit status: 0; 1 for a refusal or a difference; 2 for wrong usage.");

  const std::vector<std::string> names = detail::NamesOf(kCommands);
  const auto index = static_cast<std::size_t>(
      std::find(names.begin(), names.end(), argc > 1 ? argv[1] : "") - names.begin());
  if (argc > 1 && argv[1][0] != '-' && index == names.size()) {
    return UsageError(detail::MessageOf(detail::Unknown("command", argv[1], names)));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Exit::kOk;
  } catch (const CLI::ParseError& error) {
    if (argc > 1) return UsageError(error.what());
  }
  if (index == names.size()) {
    static_cast<void>(std::fputs(app.help().c_str(), stderr));
    return Exit::kUsage;
  }

  SetWarningSink(
      [](std::string_view message) { PrintMessage("warning", Style::kYellow, message); });
  const Result result = kCommands[index].run(options);
  if (result.ok()) return *result;
  PrintMessage("error", Style::kRed, detail::MessageOf(result.status()));
  if (options.json) PrintJson({{"error", detail::MessageOf(result.status())}});
  return Exit::kNo;
}

}  // namespace
}  // namespace mixprec::cli

int main(int argc, char** argv) {
  const char* failure = "cannot write the output";
  try {
    const auto code = static_cast<int>(mixprec::cli::Run(argc, argv));
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
  } catch (const std::bad_alloc&) {
    failure = "out of memory";
  } catch (...) {
    failure = "an internal error";
  }
  static_cast<void>(std::fprintf(stderr, "mixprec: error: %s\n", failure));
  return static_cast<int>(mixprec::cli::Exit::kNo);
}
