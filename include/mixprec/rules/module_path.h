// The paths of a model's modules, as patterns see them.
#ifndef MIXPREC_RULES_MODULE_PATH_H_
#define MIXPREC_RULES_MODULE_PATH_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/detail/table.h"
#include "mixprec/detail/text.h"

namespace mixprec {
namespace detail {

constexpr std::string_view kWrappers[] = {"_orig_mod", "_checkpoint_wrapped_module",
                                          "_fsdp_wrapped_module"};
// Real models have children of this name, so it is a wrapper only at the root.
constexpr std::string_view kRootWrapper = "module";

// Splits at separators and brackets, but for a pattern not inside braces.
inline std::vector<std::string_view> Segments(std::string_view text, bool is_pattern,
                                              bool at_root) {
  std::vector<std::string_view> segments;
  int depth = 0;
  for (std::size_t start = 0, at = 0; at <= text.size(); ++at) {
    const char c = at < text.size() ? text[at] : '.';
    if (is_pattern) depth += (c == '{' ? 1 : 0) - (c == '}' ? 1 : 0);
    if ((depth > 0 && at < text.size()) || (c != '.' && c != '/' && c != '[' && c != ']')) continue;
    const std::string_view segment = text.substr(start, at - start);
    start = at + 1;
    const bool is_wrapper = std::count(std::begin(kWrappers), std::end(kWrappers), segment) != 0 ||
                            (at_root && segments.empty() && segment == kRootWrapper);
    if (!segment.empty() && !is_wrapper) segments.push_back(segment);
  }
  return segments;
}

}  // namespace detail

namespace rules {

// Without wrappers, and with a dot before each segment. The root is "".
inline std::string DottedPath(std::string_view path) {
  std::string dotted;
  dotted.reserve(path.size() + 1);
  for (const std::string_view segment : detail::Segments(path, false, true))
    (dotted += '.') += segment;
  return dotted;
}

// What a range that counts from the end needs to know of a model.
class ModuleNames {
 public:
  explicit ModuleNames(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const std::string path = DottedPath(name);
      for (std::size_t at = 0;
           (at = path.find_first_of(detail::kDigits, at)) != std::string::npos;) {
        const std::size_t end = std::min(path.find_first_not_of(detail::kDigits, at), path.size());
        if (std::uint64_t number = 0; detail::ToNumber(path.substr(at, end - at), number)) {
          std::uint64_t& last = last_[path.substr(0, at)];
          last = std::max(last, number);
        }
        at = end;
      }
    }
  }

  // The highest number that follows `start` in any dotted path, or null.
  [[nodiscard]] const std::uint64_t* LastAfter(std::string_view start) const {
    return detail::FindOrNull(last_, start);
  }

 private:
  std::map<std::string, std::uint64_t, std::less<>> last_;
};

}  // namespace rules

namespace detail {
using namespace rules;  // NOLINT(google-build-using-namespace): the library runs these same rules.
}  // namespace detail
}  // namespace mixprec

#endif  // MIXPREC_RULES_MODULE_PATH_H_
