#include "analysis/name_tree.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/lookup.h"
#include "mixprec/modules.h"

namespace mixprec::detail {
namespace {

// "{0..1,5}", or a lone number as it is.
std::string Ranges(const std::set<std::uint64_t>& numbers) {
  if (numbers.size() == 1) return fmt::to_string(*numbers.begin());
  std::vector<std::string> ranges;
  for (const std::uint64_t first : numbers) {
    if (first != 0 && numbers.count(first - 1) != 0) continue;
    std::uint64_t last = first;
    while (numbers.count(last + 1) != 0) ++last;
    ranges.push_back(first == last ? fmt::to_string(first) : Format("{}..{}", first, last));
  }
  return Format("{{{}}}", fmt::join(ranges, ","));
}

bool IsPlainNumber(const std::string& text) {
  return !text.empty() && text.size() <= 9 && (text[0] != '0' || text == "0") &&
         text.find_first_not_of("0123456789") == std::string::npos;
}

}  // namespace

std::string BracesFor(const std::vector<std::string>& segments) {
  if (segments.size() == 1) return segments[0];
  if (!std::all_of(segments.begin(), segments.end(), IsPlainNumber))
    return Format("{{{}}}", fmt::join(segments, ","));
  std::set<std::uint64_t> numbers;
  for (const std::string& segment : segments) numbers.insert(std::stoull(segment));
  return Ranges(numbers);
}

NameTree& NameTree::At(std::string_view relative) {
  // Deeper names are kept whole in their last node, which bounds every recursion.
  constexpr int kMostLevels = 64;
  NameTree* node = this;
  const std::string normal = NormalizeModulePath(relative);
  const std::vector<std::string> segments =
      absl::StrSplit(normal, absl::MaxSplits('.', kMostLevels), absl::SkipEmpty());
  for (const std::string& segment : segments) {
    const auto [position, is_new] = node->positions_.try_emplace(segment, node->children.size());
    if (is_new) {
      NameTree& child = node->children.emplace_back();
      child.name = segment;
      child.path = node->path.empty() ? segment : node->path + "." + segment;
    }
    node = &node->children[position->second];
  }
  return *node;
}

std::vector<NameTree::Fold> NameTree::Folds() const {
  struct Alike {
    std::string stem;
    std::set<std::uint64_t> numbers;
    const NameTree* first;
  };
  std::vector<Alike> groups;
  std::map<std::pair<std::string, std::string>, std::size_t> by_shape;
  for (const NameTree& child : children) {
    const std::size_t digits = child.name.find_last_not_of("0123456789") + 1;
    const std::string number = child.name.substr(digits);
    if (!IsPlainNumber(number)) {
      groups.push_back({child.name, {}, &child});
      continue;
    }
    const std::string stem = child.name.substr(0, digits);
    const auto [position, is_new] = by_shape.try_emplace({stem, child.Shape()}, groups.size());
    if (is_new) groups.push_back({stem, {}, &child});
    groups[position->second].numbers.insert(std::stoull(number));
  }
  std::vector<Fold> folds;
  folds.reserve(groups.size());
  for (const Alike& group : groups) {
    folds.push_back(
        {group.stem + (group.numbers.empty() ? "" : Ranges(group.numbers)), group.first});
  }
  return folds;
}

std::string NameTree::Shape() const {
  std::string shape = mark;
  for (const auto& [child, position] : positions_)
    shape += Format("({} {})", child, children[position].Shape());
  return shape;
}

}  // namespace mixprec::detail
