// `import`: a policy file from the config of a Hugging Face model.
#include "mixprec/analysis/import.h"
#include "cli/commands.h"
#include "mixprec/analysis/module_names.h"

namespace mixprec::cli {

Result RunImport(const Options& options) {
  ImportOptions given;
  given.skip_lists_only = options.skip_lists_only;
  if (!options.names.empty()) {
    MIXPREC_ASSIGN_OR_RETURN(listed, ReadModuleNames(options.names));
    given.names = listed;
  }
  MIXPREC_ASSIGN_OR_RETURN(rules, ImportConfigFile(options.arguments[0], given));
  if (options.json) {
    PrintJson({{"policy", Json::parse(ToJson(rules.policy))}, {"not_carried", rules.not_carried}});
    return Exit::kOk;
  }
  PrintLine(detail::Trim(ToJson(rules.policy)));
  for (const std::string& line : rules.not_carried)
    PrintMessage("warning", Style::kYellow, "not carried over: " + line);
  return Exit::kOk;
}

}  // namespace mixprec::cli
