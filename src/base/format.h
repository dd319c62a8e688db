// fmt::format, with its formatting compiled once for all of the targets.
#ifndef MIXPREC_SRC_BASE_FORMAT_H_
#define MIXPREC_SRC_BASE_FORMAT_H_

#include <string>

#include "fmt/format.h"
#include "fmt/ranges.h"

namespace mixprec {

std::string FormatArguments(fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
std::string Format(fmt::string_view format, Args&&... args) {
  return FormatArguments(format, fmt::make_format_args(args...));
}

}  // namespace mixprec

#endif  // MIXPREC_SRC_BASE_FORMAT_H_
