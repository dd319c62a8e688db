#include "analysis/name_tree.h"
#include "base/errors.h"
#include "mixprec/analysis/module_names.h"

namespace mixprec {
namespace {

void MarkWithRules(const ModelPlan& model, detail::NameTree& root) {
  std::vector<detail::NameTree*> nodes = {&root};
  std::vector<Module> modules;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    modules.emplace_back(nodes[i]->path);
    for (detail::NameTree& child : nodes[i]->children) nodes.push_back(&child);
  }
  const ModelPlan plans = PlanMore(model, modules);
  for (std::size_t i = 0; i < nodes.size(); ++i)
    nodes[i]->mark = Format("{}", fmt::join(plans[i].matching, " "));
}

void AddLines(const detail::NameTree& parent, std::size_t depth, std::vector<ModuleLine>& lines) {
  for (auto [label, node] : parent.Folds()) {
    // An only child with its parent's rules goes on its parent's line.
    for (auto folds = node->Folds(); folds.size() == 1 && folds[0].first->mark == node->mark;
         folds = node->Folds()) {
      label += "." + folds[0].label;
      node = folds[0].first;
    }
    lines.push_back({depth, label, node->path});
    AddLines(*node, depth + 1, lines);
  }
}

}  // namespace

std::vector<ModuleLine> ModuleTree(const ModelPlan& model, const std::vector<std::string>& names) {
  detail::NameTree root;
  for (const std::string& name : names) root.At(name);
  MarkWithRules(model, root);
  std::vector<ModuleLine> lines;
  AddLines(root, 0, lines);
  return lines;
}

}  // namespace mixprec
