// One instruction to a line, all of one form; only the mnemonic is required:
//
//   %result:type = mnemonic @"symbol" %operands... immediates... { } { }
//
// A semicolon starts a comment.

#include "compiler/loops/text.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/loops/types.h"
#include "compiler/support/status.h"

namespace kiln::loops {
namespace {

// By Opcode. A kApply goes by its Op's name, and a kReduceLanes adds that.
constexpr auto kMnemonics = std::to_array<std::string_view>(
    {"const",         "",         "splat",      "iota",
     "extract",       "insert",   "shuffle",    "reduce_lanes",
     "dot",           "load",     "store",      "load_partial",
     "store_partial", "offset",   "stack",      "prefetch",
     "copy",          "variable", "get",        "set",
     "for",           "while",    "if",         "call",
     "call_indirect", "return",   "address_of", "accumulate",
     "fence",         "look_up"});
static_assert(kMnemonics.size() == static_cast<size_t>(Opcode::kLookUp) + 1);

constexpr auto kRoles =
    std::to_array<std::string_view>({"kernel", "driver", "baseline"});

std::string Quote(std::string_view text) {
  return absl::StrCat("\"", absl::CEscape(text), "\"");
}

std::string Definition(Reg reg) {
  return absl::StrCat("%", reg.id, ":", ToString(reg.type));
}

void PrintBlock(const Block& block, int depth, std::string& out);

void PrintInstruction(const Instruction& instruction, int depth,
                      std::string& out) {
  out.append(size_t{2} * depth, ' ');
  if (instruction.result)
    absl::StrAppend(&out, Definition(instruction.result), " = ");
  out += kMnemonics[static_cast<size_t>(instruction.opcode)];
  if (instruction.opcode == Opcode::kReduceLanes) out += ' ';
  if (instruction.opcode == Opcode::kReduceLanes ||
      instruction.opcode == Opcode::kApply) {
    out += Name(instruction.op);
  }
  if (!instruction.symbol.empty())
    absl::StrAppend(&out, " @", Quote(instruction.symbol));
  for (const Reg& operand : instruction.operands)
    absl::StrAppend(&out, " %", operand.id);
  for (const int64_t immediate : instruction.immediates)
    absl::StrAppend(&out, " ", immediate);
  const DType element = instruction.result.type.element;
  if (instruction.opcode == Opcode::kConstant && IsFloat(element) &&
      !instruction.immediates.empty()) {
    const Scalar value = {element,
                          static_cast<uint64_t>(instruction.immediates[0])};
    absl::StrAppend(&out, "  ; ", value.ToDouble());
  }
  for (const Block& block : instruction.blocks) PrintBlock(block, depth, out);
  out += '\n';
}

void PrintBlock(const Block& block, int depth, std::string& out) {
  out += " {\n";
  for (const Instruction& instruction : block)
    PrintInstruction(instruction, depth + 1, out);
  out.append(size_t{2} * depth, ' ');
  out += '}';
}

std::string PrintAs(const Function& function, std::string_view name) {
  std::string out = absl::StrCat(function.exported ? "export " : "",
                                 kRoles[static_cast<size_t>(function.role)],
                                 " @", Quote(name));
  for (const Reg& parameter : function.parameters)
    absl::StrAppend(&out, " ", Definition(parameter));
  for (const Type& result : function.results)
    absl::StrAppend(&out, " -> ", ToString(result));
  PrintBlock(function.body, 0, out);
  out += '\n';
  return out;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) { Advance(); }

  absl::StatusOr<Module> ParseAll() {
    Module module;
    for (SkipEmptyLines(); !token_.empty(); SkipEmptyLines()) {
      const bool exported = Accept("export");
      if (Accept("data")) {
        module.data.push_back({.exported = exported});
        KILN_RETURN_IF_ERROR(ParseData(module.data.back()));
      } else {
        module.functions.push_back({.exported = exported});
        KILN_RETURN_IF_ERROR(ParseFunction(module.functions.back()));
      }
    }
    return module;
  }

 private:
  // A token is a line end, or runs to the next space outside quotes.
  std::string_view Advance() {
    if (token_ == "\n") ++line_;
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (rest_.starts_with(';'))
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    size_t size = 0;
    for (bool quoted = false; size < rest_.size(); ++size) {
      const char c = rest_[size];
      if (c == '\n' || (c == ' ' && !quoted)) break;
      if (c == '"') quoted = !quoted;
      if (c == '\\' && size + 1 < rest_.size()) ++size;
    }
    const std::string_view next = rest_.substr(0, std::max<size_t>(size, 1));
    rest_.remove_prefix(next.size());
    return std::exchange(token_, next);
  }

  bool Accept(std::string_view token) {
    if (token_ != token) return false;
    Advance();
    return true;
  }

  void SkipEmptyLines() {
    while (token_ == "\n") Advance();
  }

  absl::Status Expected(std::string_view what) const {
    return absl::InvalidArgumentError(absl::StrCat(
        "line ", line_, ": expected ", what, ", not ", Quote(token_)));
  }

  std::optional<int64_t> AcceptInteger() {
    int64_t value = 0;
    if (!absl::SimpleAtoi(token_, &value)) return std::nullopt;
    Advance();
    return value;
  }

  absl::StatusOr<std::string> ParseString(std::string_view opening) {
    std::string_view text = token_;
    std::string value;
    if (!absl::ConsumePrefix(&text, opening) ||
        !absl::ConsumeSuffix(&text, "\"") || !absl::CUnescape(text, &value)) {
      return Expected(absl::StrCat(opening, "...\""));
    }
    Advance();
    return value;
  }

  absl::StatusOr<std::string> ParseSymbol() { return ParseString("@\""); }

  // "%3", or "%3:f32" for a definition.
  absl::StatusOr<Reg> ParseReg(bool definition) {
    const size_t colon = definition ? token_.find(':') : token_.size();
    Reg reg;
    if (colon == std::string_view::npos ||
        !absl::SimpleAtoi(token_.substr(1, colon - 1), &reg.id) || reg.id < 0 ||
        reg.id >= kMaxRegisters) {
      return Expected(definition ? "%number:type" : "%number");
    }
    if (definition) {
      const std::optional<Type> type = ParseType(token_.substr(colon + 1));
      if (!type) return Expected("a type");
      reg.type = types_[reg.id] = *type;
      register_count_ = std::max(register_count_, reg.id + 1);
    }
    Advance();
    return reg;
  }

  absl::Status ParseMnemonic(Instruction& instruction) {
    const auto found = std::ranges::find(kMnemonics, token_);
    instruction.opcode = found == kMnemonics.end()
                             ? Opcode::kApply
                             : static_cast<Opcode>(found - kMnemonics.begin());
    if (instruction.opcode != Opcode::kApply) Advance();
    if (instruction.opcode == Opcode::kApply ||
        instruction.opcode == Opcode::kReduceLanes) {
      const std::optional<Op> op = ParseOp(token_);
      if (!op) return Expected("an operation");
      instruction.op = *op;
      Advance();
    }
    return absl::OkStatus();
  }

  absl::Status ParseInstruction(Instruction& instruction) {
    if (token_.starts_with('%')) {
      KILN_ASSIGN_OR_RETURN(instruction.result, ParseReg(true));
      if (!Accept("=")) return Expected("=");
    }
    KILN_RETURN_IF_ERROR(ParseMnemonic(instruction));
    if (token_.starts_with('@')) {
      KILN_ASSIGN_OR_RETURN(instruction.symbol, ParseSymbol());
    }
    while (token_.starts_with('%')) {
      KILN_ASSIGN_OR_RETURN(instruction.operands.emplace_back(),
                            ParseReg(false));
    }
    while (const auto value = AcceptInteger())
      instruction.immediates.push_back(*value);
    while (token_ == "{")
      KILN_RETURN_IF_ERROR(ParseBlock(instruction.blocks.emplace_back()));
    // Only now, because a while's condition is defined in its first block.
    for (Reg& operand : instruction.operands) operand.type = types_[operand.id];
    return token_ == "\n" ? absl::OkStatus() : Expected("the end of the line");
  }

  absl::Status ParseBlock(Block& block) {
    if (!Accept("{")) return Expected("{");
    if (++depth_ > kMaxDepth) return Expected("fewer nested blocks");
    for (SkipEmptyLines(); !Accept("}"); SkipEmptyLines()) {
      KILN_RETURN_IF_ERROR(ParseInstruction(block.emplace_back()));
    }
    --depth_;
    return absl::OkStatus();
  }

  absl::Status ParseFunction(Function& function) {
    const auto role = std::ranges::find(kRoles, token_);
    if (role == kRoles.end()) return Expected("a function or data");
    function.role = static_cast<Function::Role>(role - kRoles.begin());
    Advance();
    types_.clear();
    register_count_ = 0;
    KILN_ASSIGN_OR_RETURN(function.name, ParseSymbol());
    while (token_.starts_with('%')) {
      KILN_ASSIGN_OR_RETURN(function.parameters.emplace_back(), ParseReg(true));
    }
    if (Accept("->")) {
      const std::optional<Type> type = ParseType(token_);
      if (!type) return Expected("a type");
      function.results = {*type};
      Advance();
    }
    KILN_RETURN_IF_ERROR(ParseBlock(function.body));
    function.register_count = register_count_;
    return absl::OkStatus();
  }

  absl::Status ParseData(Data& data) {
    KILN_ASSIGN_OR_RETURN(data.name, ParseSymbol());
    const std::optional<int64_t> alignment =
        Accept("align") ? AcceptInteger() : std::nullopt;
    if (!alignment) return Expected("an alignment");
    data.alignment = static_cast<int>(*alignment);
    KILN_ASSIGN_OR_RETURN(data.bytes, ParseString("\""));
    while (const auto offset = AcceptInteger()) {
      KILN_ASSIGN_OR_RETURN(std::string symbol, ParseSymbol());
      data.relocations.push_back({*offset, std::move(symbol)});
    }
    return absl::OkStatus();
  }

  static constexpr int kMaxRegisters = 1 << 22;
  static constexpr int kMaxDepth = 200;

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
  absl::flat_hash_map<int, Type> types_;
  int register_count_ = 0;
  int depth_ = 0;
};

}  // namespace

std::string Print(const Function& function) {
  return PrintAs(function, function.name);
}

std::string Print(const Module& module) {
  std::string out;
  for (const Data& data : module.data) {
    absl::StrAppend(&out, data.exported ? "export " : "", "data @",
                    Quote(data.name), " align ", data.alignment, " ",
                    Quote(data.bytes));
    for (const auto& [offset, symbol] : data.relocations)
      absl::StrAppend(&out, " ", offset, " @", Quote(symbol));
    out += '\n';
  }
  for (const Function& function : module.functions) out += Print(function);
  return out;
}

absl::StatusOr<Module> ParseModule(std::string_view text) {
  return Parser(text).ParseAll();
}

std::string StructuralKey(const Function& function) {
  return PrintAs(function, "");
}

}  // namespace kiln::loops
