#include "compiler/graph/parse_expr.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/graph/lanes.h"
#include "compiler/graph/syntax.h"

namespace kiln::syntax {
namespace {

bool IsNumber(std::string_view token) {
  return token == "inf" || token == "nan" ||
         (!token.empty() && absl::ascii_isdigit(token[0]));
}

std::optional<Scalar> ReadNumber(const std::string& text, DType type) {
  if (IsFloat(type)) {
    double wide = 0;
    float narrow = 0;
    if (!absl::SimpleAtod(text, &wide) || !absl::SimpleAtof(text, &narrow)) {
      return std::nullopt;
    }
    return Scalar::FromDouble(type, type == DType::kF32 ? narrow : wide);
  }
  const bool negative = text.starts_with('-');
  uint64_t magnitude = 0;
  if (!absl::SimpleAtoi(text.substr(negative ? 1 : 0), &magnitude)) {
    return std::nullopt;
  }
  return Scalar::FromInt(
      type, static_cast<int64_t>(negative ? -magnitude : magnitude));
}

class ExprParser {
 public:
  ExprParser(Tokens& tokens, const Scope& scope)
      : tokens_(tokens), scope_(scope) {}

  Expr Parse() {
    while (tokens_.peek().starts_with('$') && Second() == "=") {
      const std::string_view name = tokens_.Take();
      tokens_.Take();
      const Expr part = Sum().expr;
      parts_[name] = part;
      tokens_.Expect(";");
    }
    return Sum().expr;
  }

 private:
  struct Operand {
    Expr expr = Dim(0);
    std::string number;  // the text of a bare number, which may take any type
  };

  std::string_view Second() const {
    Tokens ahead = tokens_;
    ahead.Take();
    return ahead.peek();
  }

  Operand Fail(std::string_view message) {
    tokens_.Fail(message);
    return {};
  }

  Operand Number(std::string text, DType type) {
    const std::optional<Scalar> value = ReadNumber(text, type);
    if (!value) return Fail(absl::StrCat(text, " is not a ", Info(type).name));
    return {Expr(*value), std::move(text)};
  }

  Operand Sum() {
    Operand sum = Term();
    while (tokens_.peek() == "+" || tokens_.peek() == "-") {
      const Op op = tokens_.Take() == "+" ? Op::kAdd : Op::kSub;
      sum = Apply(op, {sum, Term()});
    }
    return sum;
  }

  Operand Term() {
    Operand product = Factor();
    while (tokens_.peek() == "*" || tokens_.peek() == "/") {
      const Op op = tokens_.Take() == "*" ? Op::kMul : Op::kDiv;
      product = Apply(op, {product, Factor()});
    }
    return product;
  }

  Operand Factor() {
    constexpr int kMaxDepth = 500;
    if (depth_ == kMaxDepth) return Fail("an expression is nested too deeply");
    ++depth_;
    const bool negative = tokens_.TakeIf("-");
    Operand factor;
    if (IsNumber(tokens_.peek())) {
      const std::string_view digits = tokens_.Take();
      factor =
          Number(absl::StrCat(negative ? "-" : "", digits),
                 absl::c_all_of(digits, absl::ascii_isdigit) ? DType::kI64
                                                             : DType::kF32);
    } else {
      factor = negative ? Apply(Op::kNeg, {Primary()}) : Primary();
    }
    --depth_;
    return factor;
  }

  Operand Primary() {
    const std::string_view token = tokens_.peek();
    if (tokens_.TakeIf("(")) {
      Operand inner = Sum();
      tokens_.Expect(")");
      return inner;
    }
    if (token.starts_with('%')) return ParseLoad();
    if (!token.empty() && IsWordCharacter(token[0]) && Second() == "(") {
      return Call(tokens_.Take());
    }
    if (token == "true" || token == "false") {
      return {Expr(ParseScalar(tokens_, DType::kBool))};
    }
    if (scope_.accumulator && tokens_.TakeIf("acc")) {
      return {Expr::Accumulator(*scope_.accumulator)};
    }
    if (auto part = parts_.find(token); part != parts_.end()) {
      tokens_.Take();
      return {part->second};
    }
    if (std::optional<int> position = AxisPosition(token)) {
      tokens_.Take();
      if (*position >= std::ssize(scope_.space)) {
        return Fail(absl::StrCat("there is no axis ", token));
      }
      return {Dim::Axis(*position, scope_.space[*position])};
    }
    const std::string name = tokens_.TakeName();
    const auto symbol = scope_.symbols.find(name);
    if (symbol != scope_.symbols.end()) return {symbol->second};
    return Fail(absl::StrCat(name, " is not defined"));
  }

  Operand ParseLoad() {
    const Value source = ParseUse(tokens_, scope_);
    std::vector<Expr> index;
    tokens_.TakeList("[", "]", [&] { index.push_back(Sum().expr); });
    if (std::ssize(index) != source.rank() ||
        !absl::c_all_of(index,
                        [](const Expr& i) { return IsInteger(i.dtype()); })) {
      return Fail(absl::StrCat("wrong index for ", source.TypeString()));
    }
    return {Load(source, index)};
  }

  Operand ParseBitcast() {
    tokens_.Expect("(");
    const DType type = ParseType(tokens_);
    tokens_.Expect(",");
    const Expr x = Sum().expr;
    tokens_.Expect(")");
    if (ByteSize(type) != ByteSize(x.dtype())) {
      return Fail("a bitcast cannot change the size");
    }
    return {Bitcast(type, x)};
  }

  Operand Call(std::string_view name) {
    if (name == "bitcast") return ParseBitcast();
    std::vector<Operand> x;
    tokens_.TakeList("(", ")", [&] { x.push_back(Sum()); });
    if (std::optional<DType> type = ParseDType(name); type && x.size() == 1) {
      if (!x[0].number.empty()) return {Number(x[0].number, *type).expr};
      if (*type != DType::kString && x[0].expr.dtype() != DType::kString) {
        return {Cast(*type, x[0].expr)};
      }
    }
    const std::optional<Op> op = ParseOp(name);
    if (op && (op >= Op::kNeg || op == Op::kGuard || op == Op::kSelect) &&
        std::ssize(x) == Arity(*op)) {
      return Apply(*op, std::move(x));
    }
    if (x.size() == 2) {
      const std::optional<Dim> a = x[0].expr.AsDim();
      const std::optional<Dim> b = x[1].expr.AsDim();
      if (a && b && name == "floordiv") return {FloorDiv(*a, *b)};
      if (a && b && name == "mod") return {Mod(*a, *b)};
      if (a && b && name == "broadcast") return {Broadcast(*a, *b)};
    }
    return Fail(absl::StrCat("no function ", name, " takes these operands"));
  }

  Operand Apply(Op op, std::vector<Operand> operands) {
    const bool chooses = op == Op::kGuard || op == Op::kSelect;
    const size_t first = chooses ? 1 : 0;
    DType type = operands[first].expr.dtype();
    for (size_t i = first; i < operands.size(); ++i) {
      if (operands[i].number.empty()) type = operands[i].expr.dtype();
    }
    if (!chooses) type = ComputeType(type);
    bool valid = chooses ? operands[0].expr.dtype() == DType::kBool
                         : IsDefinedOn(op, type);
    std::vector<Expr> exprs;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Operand& operand = operands[i];
      exprs.push_back(i < first || operand.number.empty()
                          ? operand.expr
                          : Number(operand.number, type).expr);
      valid &= i < first || ComputeType(exprs[i].dtype()) == ComputeType(type);
    }
    if (!valid) return Fail(absl::StrCat("wrong operand types for ", Name(op)));
    return {Expr::Apply(op, exprs)};
  }

  Tokens& tokens_;
  const Scope& scope_;
  absl::flat_hash_map<std::string_view, Expr> parts_;
  int depth_ = 0;
};

}  // namespace

Expr ParseExpr(Tokens& tokens, const Scope& scope) {
  return ExprParser(tokens, scope).Parse();
}

Dim ParseDim(Tokens& tokens, const Scope& scope) {
  const std::optional<Dim> dim = ParseExpr(tokens, scope).AsDim();
  if (!dim) tokens.Fail("expected a dimension");
  return dim.value_or(0);
}

Value ParseUse(Tokens& tokens, const Scope& scope) {
  const auto it = scope.values.find(tokens.peek());
  if (it == scope.values.end()) {
    tokens.FailExpecting("a value that is defined");
    return {DType::kF32, {}};
  }
  tokens.Take();
  return it->second;
}

Scalar ParseScalar(Tokens& tokens, DType type) {
  if (tokens.TakeIf("true")) return Scalar::FromInt(type, 1);
  if (tokens.TakeIf("false")) return Scalar::FromInt(type, 0);
  const std::string_view sign = tokens.TakeIf("-") ? "-" : "";
  const std::optional<Scalar> value =
      ReadNumber(absl::StrCat(sign, tokens.peek()), type);
  if (!value) tokens.FailExpecting("a number");
  tokens.Take();
  return value.value_or(Scalar{type, 0});
}

DType ParseType(Tokens& tokens) {
  const std::optional<DType> type = ParseDType(tokens.peek());
  if (!type) tokens.FailExpecting("a type");
  tokens.Take();
  return type.value_or(DType::kF32);
}

}  // namespace kiln::syntax
