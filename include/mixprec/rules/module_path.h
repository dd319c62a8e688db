// The paths of a model's modules, as patterns see them.
#ifndef MIXPREC_RULES_MODULE_PATH_H_
#define MIXPREC_RULES_MODULE_PATH_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "mixprec/detail/quote.h"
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

// Another name for the modules at and beneath `own`. Each {} in `own` stands for a number, which
// goes to the {} at the same position in `other`: {"blk.{}.attn_q", "layers.{}.self_attn.q_proj"}.
struct Alias {
  // What is wrong with it, or "".
  [[nodiscard]] std::string Problem() const {
    const auto count = [](std::string_view text, std::string_view part) {
      std::size_t found = 0;
      for (std::size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++found;
      return found;
    };
    const std::string start =
        "bad alias from " + detail::Quote(own) + " to " + detail::Quote(other);
    if (DottedPath(own).empty() || DottedPath(other).empty()) return start + ": a name is empty";
    const std::string both = own + "." + other;
    if (count(both, "*") != 0 || count(both, "{") + count(both, "}") != 2 * count(both, "{}"))
      return start + ": these are names, not patterns, and {} stands for a number";
    return count(own, "{}") == count(other, "{}") ? "" : start + ": both need as many {}";
  }

  std::string own;
  std::string other;
};

// What patterns need to know of a model: its modules' other names, and where its lists end.
class ModuleNames {
 public:
  // No alias may have a problem.
  explicit ModuleNames(const std::vector<std::string>& names,
                       const std::vector<Alias>& aliases = {}) {
    for (const Alias& alias : aliases)
      aliases_.push_back({DottedPath(alias.own), DottedPath(alias.other)});
    for (const std::string& name : names) {
      const std::string path = DottedPath(name);
      NoteNumbers(path);
      for (const std::string& other : OtherNames(path)) NoteNumbers(other);
    }
  }

  // One dotted path for each alias that fits.
  [[nodiscard]] std::vector<std::string> OtherNames(std::string_view dotted_path) const {
    std::vector<std::string> others;
    for (const Alias& alias : aliases_) {
      std::string other = Rename(alias, dotted_path);
      if (!other.empty()) others.push_back(std::move(other));
    }
    return others;
  }

  // The highest number that follows `start` in any dotted path, or null.
  [[nodiscard]] const std::uint64_t* LastAfter(std::string_view start) const {
    return detail::FindOrNull(last_, start);
  }

 private:
  // Empty if the alias does not fit.
  static std::string Rename(const Alias& alias, std::string_view path) {
    std::string other = alias.other;
    std::string_view own = alias.own;
    for (std::size_t at = 0; (at = own.find("{}")) != std::string_view::npos;
         own.remove_prefix(at + 2)) {
      if (!detail::ConsumePrefix(path, own.substr(0, at))) return "";
      const std::string_view number = path.substr(0, path.find_first_not_of(detail::kDigits));
      if (!detail::ConsumePrefix(path, number)) return "";
      other.replace(other.find("{}"), 2, number);
    }
    const std::string_view rest = detail::StripPrefix(path, own);
    return detail::StartsWith(path, own) && (rest.empty() || rest[0] == '.') ? other.append(rest)
                                                                             : "";
  }

  void NoteNumbers(const std::string& path) {
    for (std::size_t at = 0; (at = path.find_first_of(detail::kDigits, at)) != std::string::npos;) {
      const std::size_t end = std::min(path.find_first_not_of(detail::kDigits, at), path.size());
      if (std::uint64_t number = 0; detail::ToNumber(path.substr(at, end - at), number)) {
        std::uint64_t& last = last_[path.substr(0, at)];
        last = std::max(last, number);
      }
      at = end;
    }
  }

  std::vector<Alias> aliases_;
  std::map<std::string, std::uint64_t, std::less<>> last_;
};

}  // namespace rules

namespace detail {
using namespace rules;  // NOLINT(google-build-using-namespace): the library runs these same rules.
}  // namespace detail
}  // namespace mixprec

#endif  // MIXPREC_RULES_MODULE_PATH_H_
