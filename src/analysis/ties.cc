// Which modules get the same rung, since a server computes them as one.
#include <map>
#include <utility>

#include "analysis/groups.h"
#include "base/errors.h"
#include "mixprec/modules.h"

namespace mixprec {

Ties UsualTies() {
  return {{"experts"},
          {"{q,k,v}_{proj,lin}", "{query,key,value}", "{q,k,v}", "to_{q,k,v}", "w{q,k,v}"},
          {"q_a_proj", "kv_a_proj_with_mqa"},
          {"{gate,up}_proj", "w{1,3}", "wi_{0,1}"}};
}

namespace detail {
namespace {

using Patterns = std::vector<rules::Pattern>;

// The path of the module beneath which one of the patterns matches, and whether there is one.
std::pair<std::string, bool> OwnerOf(const std::string& path, const Patterns& patterns) {
  for (std::size_t end = path.size(); end != 0;) {
    end = path.rfind('.', end - 1);
    for (const rules::Pattern& pattern : patterns) {
      if (pattern.Matches(std::string_view(path).substr(end))) return {path.substr(0, end), true};
    }
  }
  return {"", false};
}

}  // namespace

absl::StatusOr<std::vector<std::size_t>> TieUnits(const std::vector<SearchUnit>& units,
                                                  const Ties& ties) {
  std::vector<Patterns> lists;
  for (const std::vector<std::string>& tie : ties) {
    lists.emplace_back();
    for (const std::string& text : tie) {
      MIXPREC_RETURN_IF_ERROR(PatternMatches(text, "").status());
      lists.back().emplace_back("^" + std::string(StripPrefix(Trim(text), "^")));
    }
  }
  std::map<std::pair<std::size_t, std::string>, std::size_t> firsts;
  std::vector<std::size_t> tied;
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    // No pattern tells "x[0]" from "x.0", so such modules are tied in any case.
    const std::string path = rules::DottedPath(units[unit].names[0]);
    tied.push_back(firsts.try_emplace({lists.size(), path}, unit).first->second);
    for (std::size_t list = 0; list < lists.size(); ++list) {
      const auto [owner, is_found] = OwnerOf(path, lists[list]);
      if (!is_found) continue;
      tied.back() = firsts.try_emplace({list, owner}, unit).first->second;
      break;
    }
  }
  return tied;
}

}  // namespace detail
}  // namespace mixprec
