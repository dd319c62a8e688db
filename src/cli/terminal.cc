#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
#include "base/quote.h"

namespace mixprec::cli {
namespace {

using detail::Variable;
using detail::Width;

// A failed write shows in ferror, which main checks once.
void Write(std::FILE* stream, std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stream));
}

}  // namespace

bool IsTerminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && Variable("TERM") != "dumb";
}

std::string Paint(Style style, std::string_view text, std::FILE* stream) {
  if (style == Style::kPlain || !Variable("NO_COLOR").empty() || !IsTerminal(stream)) {
    return std::string(text);
  }
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), text);
}

Row Header(const std::vector<std::string>& titles) {
  Row row;
  for (const std::string& title : titles) row.emplace_back(title, Style::kDim);
  return row;
}

void PrintTable(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Width(row[i].text));
  }
  for (const Row& row : rows) {
    std::string line;
    std::size_t gap = 2;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!row[i].text.empty()) {
        line += std::string(gap, ' ') + Paint(row[i].style, row[i].text);
        gap = 0;
      }
      gap += widths[i] - Width(row[i].text) + 2;
    }
    PrintLine(line);
  }
}

void PrintLine(std::string_view text) { Write(stdout, fmt::format("{}\n", text)); }

void PrintHeading(std::string_view text) { PrintLine(Paint(Style::kBold, text)); }

void PrintMessage(std::string_view label, Style style, std::string_view lines) {
  for (const std::string& line : detail::Words(lines, '\n')) {
    Write(stderr,
          fmt::format("mixprec: {}: {}\n", Paint(style, label, stderr), detail::Escape(line)));
  }
}

}  // namespace mixprec::cli
