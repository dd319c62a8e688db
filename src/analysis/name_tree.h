// Module names as a tree, in which siblings that are alike can be folded into one label.
#ifndef MIXPREC_SRC_ANALYSIS_NAME_TREE_H_
#define MIXPREC_SRC_ANALYSIS_NAME_TREE_H_

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace mixprec::detail {

struct NameTree {
  // The node of a path, which is made if it is new.
  NameTree& At(std::string_view relative);

  // Children that differ only in the number that ends their names, and whose subtrees have the same
  // shape and marks.
  struct Fold {
    std::string label;  // "mlp", "{0..29}" or "block_{0,2..3}".
    const NameTree* first;
  };
  [[nodiscard]] std::vector<Fold> Folds() const;

  std::string name;
  std::string path;
  std::string mark;                // Whatever must be equal for nodes to fold.
  std::vector<NameTree> children;  // In order of appearance.

 private:
  [[nodiscard]] std::string Shape() const;

  std::map<std::string, std::size_t> positions_;
};

// A pattern for one segment that matches just these: "{0..2,5}" or "{k_proj,q_proj}".
std::string BracesFor(const std::vector<std::string>& segments);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_NAME_TREE_H_
