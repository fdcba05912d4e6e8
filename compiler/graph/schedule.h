#ifndef KILN_COMPILER_GRAPH_SCHEDULE_H_
#define KILN_COMPILER_GRAPH_SCHEDULE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace kiln {

// How a Reduce runs. Passes choose it and kernels emit it.
struct Schedule {
  enum class Kernel : uint8_t {
    // Loops, which take operands that lie in any way.
    kColumns,  // `rows` vectors of outputs side by side
    kRows,     // one output, with `rows` vectors along what is reduced
    kWindows,  // up to `rows` neighbouring windows, with channels in the lanes
    // The others take operands that a pass has laid out.
    kProduct,
    kByteProduct,  // for microcontrollers
    // Winograd's transforms, for square tiles of `rows` outputs a side.
    kWinogradInput,
    kWinogradWeights,
    kWinogradOutput,
    // The same along one axis.
    kLineInput,
    kLineOutput,
  };
  // How a product's right operand is stored.
  enum class Format : uint8_t {
    kPlain,    // as the instruction takes it
    kNarrow,   // in a smaller type
    kWords,    // several steps of depth share a word
    kNibbles,  // 4-bit words, which a lone row multiplies without scaling them
  };
  // Where stored weights become what the instruction takes.
  enum class Decoding : uint8_t {
    kRegisters,   // in each register tile
    kWholeTiles,  // in scratch, once for a block's tiles of full height
    kAllTiles,    // the same, and for a shorter last one too
  };

  Kernel kernel = Kernel::kColumns;
  std::string instruction;  // a product's, as target/instructions.h names it
  Format format = Format::kPlain;
  Decoding decoding = Decoding::kRegisters;
  int rows = 1;      // of the register tile
  int columns = 1;   // of the tile and a panel; in loops, totals in scratch
  int block = 0;     // rows that stay in cache while the panels pass; 0 for all
  int depth = 0;     // additions after which a sum is set aside; 0 for never
  int abreast = 1;   // panels that a lone row reads at once; in loops, rows
  int copies = 1;    // the most of each sum; with 1, all rows round alike
  int prefetch = 0;  // panels ahead
  int dilation = 1;  // of a line
  // Why a sum of products has only loops.
  std::string reason;

  // In the order of their enumerations.
  static constexpr auto kKernelNames = std::to_array<std::string_view>(
      {"columns", "rows", "windows", "product", "byte_product",
       "winograd_input", "winograd_weights", "winograd_output", "line_input",
       "line_output"});
  static constexpr auto kFormatNames =
      std::to_array<std::string_view>({"plain", "narrow", "words", "nibbles"});
  static constexpr auto kDecodingNames = std::to_array<std::string_view>(
      {"registers", "whole_tiles", "all_tiles"});

  bool operator==(const Schedule&) const = default;
  std::string ToString() const;  // product(instruction fma, rows 6, columns 16)
};

// The numbers of a schedule, by their names in its text.
inline constexpr auto kScheduleNumbers =
    std::to_array<std::pair<std::string_view, int Schedule::*>>({
        {"rows", &Schedule::rows},
        {"columns", &Schedule::columns},
        {"block", &Schedule::block},
        {"depth", &Schedule::depth},
        {"abreast", &Schedule::abreast},
        {"copies", &Schedule::copies},
        {"prefetch", &Schedule::prefetch},
        {"dilation", &Schedule::dilation},
    });

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_SCHEDULE_H_
