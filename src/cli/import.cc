// `import`: a policy file from the skip lists of a Hugging Face model.
#include "cli/commands.h"
#include "mixprec/analysis/module_names.h"
#include "mixprec/analysis/skip_lists.h"

namespace mixprec::cli {

Result RunImport(const Options& options) {
  std::vector<std::string> names;
  if (!options.names.empty()) {
    MIXPREC_ASSIGN_OR_RETURN(listed, ReadModuleNames(options.names));
    names = listed;
  }
  MIXPREC_ASSIGN_OR_RETURN(rules, ImportSkipListsFromFile(options.arguments[0], names));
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
