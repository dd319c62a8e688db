#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/environment.h"
#include "base/strings.h"
#include "mixprec/detail/quote.h"

namespace mixprec::cli {
namespace {

using detail::Variable;
using detail::Width;

// A failed write shows in ferror, which main checks once.
void Write(std::FILE* stream, std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stream));
}

std::size_t Columns() {
  std::size_t columns = 0;
  if (absl::SimpleAtoi(Variable("COLUMNS"), &columns) && columns > 0) return columns;
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// Ends `line`, which is `used` wide, with `cell`. What does not fit continues below it.
void PrintWrapped(std::string line, std::size_t used, const Cell& cell) {
  const std::size_t columns = Columns();
  const std::size_t indent = used + 30 <= columns ? used : 6;
  std::string part;
  for (const std::string& word : detail::Words(cell.text)) {
    const std::size_t end = used + Width(part) + (part.empty() ? 0 : 1) + Width(word);
    if (end > columns && (!part.empty() || used > indent)) {
      line.erase(part.empty() ? line.find_last_not_of(' ') + 1 : line.size());
      PrintLine(line + Paint(cell.style, std::exchange(part, "")));
      line.assign(used = indent, ' ');
    }
    part += (part.empty() ? "" : " ") + word;
  }
  PrintLine(line + Paint(cell.style, part));
}

}  // namespace

bool IsTerminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && Variable("TERM") != "dumb";
}

std::string Paint(Style style, std::string_view text, std::FILE* stream) {
  if (text.empty() || style == Style::kPlain || !Variable("NO_COLOR").empty() ||
      !IsTerminal(stream)) {
    return std::string(text);
  }
  return Format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), text);
}

Row Header(const std::vector<std::string>& titles) {
  Row row;
  for (const std::string& title : titles) row.emplace_back(title, Style::kDim);
  return row;
}

void PrintTable(const std::vector<Row>& rows, Wrap wrap) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i + (wrap == Wrap::kLastCell ? 1 : 0) < row.size(); ++i)
      widths[i] = std::max(widths[i], Width(row[i].text));
  }
  for (const Row& row : rows) {
    std::string line = "  ";
    std::size_t used = 2;
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      line +=
          Paint(row[i].style, row[i].text) + std::string(widths[i] - Width(row[i].text) + 2, ' ');
      used += widths[i] + 2;
    }
    if (row.empty() || row.back().text.empty()) {
      PrintLine(line.substr(0, line.find_last_not_of(' ') + 1));
    } else if (wrap == Wrap::kLastCell) {
      PrintWrapped(line, used, row.back());
    } else {
      PrintLine(line + Paint(row.back().style, row.back().text));
    }
  }
}

void PrintParagraph(std::string_view text, Style style) { PrintWrapped("", 0, {text, style}); }

void PrintLine(std::string_view text) { Write(stdout, Format("{}\n", text)); }

void PrintHeading(std::string_view text) { PrintLine(Paint(Style::kBold, text)); }

void PrintMessage(std::string_view label, Style style, std::string_view lines) {
  for (const std::string& line : detail::Words(lines, '\n')) {
    Write(stderr, Format("mixprec: {}: {}\n", Paint(style, label, stderr), detail::Escape(line)));
  }
}

}  // namespace mixprec::cli
