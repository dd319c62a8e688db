#include "policy/flag_keys.h"

#include <algorithm>

namespace mixprec::detail {
namespace {

void FindFlagsIn(const Cursor& object, const std::string& prefix,
                 const std::vector<std::string>& names, KeyClaims& claims,
                 std::map<std::size_t, Cursor>& found) {
  for (const Cursor& at : object.WholeMembers()) {
    if (at.GaveUp()) return;
    const std::string name = FoldFlag(prefix + std::string(at.key()));
    const auto row = std::find_if(names.begin(), names.end(), [&](const std::string& known) {
      return StartsWith(FoldFlag(known) + ".", name + ".");
    });
    if (row != names.end() && FoldFlag(*row) == name) {
      if (claims.Claim(name, at)) found.emplace(row - names.begin(), at);
    } else if (row != names.end() && (at.IsObject() || at.IsNull())) {
      FindFlagsIn(at, name + ".", names, claims, found);
    } else {
      at.Fail(Unknown("flag", name, names));
    }
  }
}

}  // namespace

std::string FoldFlag(std::string_view name) {
  const std::string folded = Fold(name);
  std::string_view rest = folded;
  if (!ConsumePrefix(rest, "torch.backends.")) ConsumePrefix(rest, "torch.");
  if (Cut(rest, '.').first == "onednn") return "mkldnn" + std::string(rest.substr(6));
  return std::string(rest);
}

std::map<std::size_t, Cursor> FindFlags(const std::vector<Cursor>& parts,
                                        const std::vector<std::string>& names) {
  KeyClaims claims;
  std::map<std::size_t, Cursor> found;
  for (const Cursor& part : parts) FindFlagsIn(part, "", names, claims, found);
  return found;
}

}  // namespace mixprec::detail
