// Output for people: colour where it is wanted, aligned tables, and messages.
#ifndef MIXPREC_SRC_CLI_TERMINAL_H_
#define MIXPREC_SRC_CLI_TERMINAL_H_

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mixprec::cli {

enum class Style : std::uint8_t {
  kPlain = 0,
  kBold = 1,
  kDim = 2,
  kRed = 31,
  kGreen = 32,
  kYellow = 33
};

bool IsTerminal(std::FILE* stream);

// `text` in `style` if `stream` is a terminal and NO_COLOR is not set.
std::string Paint(Style style, std::string_view text, std::FILE* stream = stdout);

struct Cell {
  Cell(std::string_view content, Style look = Style::kPlain) : text(content), style(look) {}
  Cell(std::string content) : text(std::move(content)) {}
  Cell(const char* content) : text(content) {}

  std::string text;
  Style style = Style::kPlain;
};
using Row = std::vector<Cell>;

Row Header(const std::vector<std::string>& titles);
// Wrapping keeps to the terminal's width, or to COLUMNS, or to 80. It never breaks a word.
enum class Wrap : std::uint8_t { kNone, kLastCell };
void PrintTable(const std::vector<Row>& rows, Wrap wrap = Wrap::kNone);
void PrintParagraph(std::string_view text, Style style = Style::kPlain);
void PrintLine(std::string_view text = "");
void PrintHeading(std::string_view text);

// To standard error, each line as "mixprec: error: ...".
void PrintMessage(std::string_view label, Style style, std::string_view lines);

}  // namespace mixprec::cli

#endif  // MIXPREC_SRC_CLI_TERMINAL_H_
