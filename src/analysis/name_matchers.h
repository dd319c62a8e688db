// How other tools match an entry of a checkpoint's config to a module.
#ifndef MIXPREC_SRC_ANALYSIS_NAME_MATCHERS_H_
#define MIXPREC_SRC_ANALYSIS_NAME_MATCHERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mixprec::detail {

// In all of them, an entry that starts with "re:" is a regular expression for a name's start.
enum class Tool : std::uint8_t {
  kCompressedTensors,  // A whole name. It can also be a class, which the caller looks for.
  kModelOpt,           // A whole name, with a shell's wildcards.
  kTransformers,       // An expression for a name's first segments, or else its last characters.
  kAnywhere,           // Any part of a name, as for _keep_in_fp32_modules.
};

// Names, in which thousands of entries can be looked for.
class NameIndex {
 public:
  explicit NameIndex(std::vector<std::string> names);

  // The positions of those that match, or nothing for an expression that cannot be read.
  [[nodiscard]] std::optional<std::vector<std::size_t>> Find(Tool tool,
                                                             std::string_view entry) const;

 private:
  std::vector<std::string> names_;
  std::multimap<std::string, std::size_t, std::less<>> positions_;
  std::string text_;  // All of them, one after another.
  std::vector<std::size_t> ends_;
};

// For when the model's names are not known: a pattern that comes close, if there is one.
std::optional<std::string> PatternForEntry(std::string_view entry);

}  // namespace mixprec::detail

#endif  // MIXPREC_SRC_ANALYSIS_NAME_MATCHERS_H_
