// Everything that a policy says, as one list. Whoever shows or compares policies walks this list,
// and so needs to know none of the sections.
#ifndef MIXPREC_ANSWERS_H_
#define MIXPREC_ANSWERS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mixprec/detail/macros.h"
#include "mixprec/policy.h"
#include "mixprec/profile.h"

namespace mixprec {

struct Answer {
  enum class Kind : std::uint8_t {
    kMain = 0,    // Worth showing even at its default.
    kDetail = 1,  // One of many, and worth showing only where it was set.
    kView = 2,    // Follows from other answers, as a legacy flag does.
  };

  // The path with dots between its parts: "autocast.cuda.dtype".
  [[nodiscard]] MIXPREC_API std::string Key() const;
  // The detail of that name; null if there is none.
  [[nodiscard]] MIXPREC_API const std::string* Detail(std::string_view name) const;
  [[nodiscard]] bool IsSet() const { return source.kind != Source::Kind::kDefault; }

  Kind kind;
  std::vector<std::string> path;  // It starts with the section. A part can have dots of its own.
  std::string value;              // What a kernel is told. Empty for a view that cannot be read.
  Source source{};
  // Further facts, under the names that `mixprec show --json` gives them.
  std::vector<std::pair<std::string, std::string>> details{};
};

// The answers for no particular chip, section by section. Given `hardware`, its section applies and
// the tree's values are those that run there. The ops and names that only `beside` has are listed
// too, so that two policies' lists can be compared key by key.
MIXPREC_API std::vector<Answer> Answers(const Policy& policy, const Hardware* hardware = nullptr,
                                        const Policy& beside = Policy());

}  // namespace mixprec

#endif  // MIXPREC_ANSWERS_H_
