#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/activation.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/quantization.h"
#include "compiler/importer/ops/signature.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

using Values = GraphBuilder::Values;

enum Input : uint8_t {
  kInput,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kFirstState,
  kPeepholes = 7,
  kWeightsScale,  // each is followed by its zero point
  kRecurrenceScale = 10,
};

enum class Direction : uint8_t { kForward, kReverse, kBidirectional };

struct Sizes {
  Dim steps;
  Dim batch;
  Dim hidden;
};

// W and R, as [direction, gate * hidden, depth].
struct Weights {
  Value input;
  Value recurrent;
  bool round_operands = false;  // to 256 levels over their range

  Value Operand(GraphBuilder& b, const Value& x) const {
    if (!round_operands) return x;
    const Quantized levels = QuantizeDynamically(b, x);
    return MapElements(b, x.dtype(), levels.value, [&](const Expr& level) {
      return Dequantize(level, levels.scale(), levels.zero_point());
    });
  }
};

// What a cell needs to take one step in one direction. States are shaped
// [batch, hidden], and the first is the hidden state.
struct Step {
  OpContext& op;
  const Weights& weights;
  Sizes sizes;
  int direction;
  absl::Span<const Activation> activations;
  Value projected;  // the input's product with the weights, plus its bias
  Dim time;

  DType dtype() const { return projected.dtype(); }

  Value NewState(GraphBuilder::IndexFn element) const {
    return op.b.Map(dtype(), {sizes.batch, sizes.hidden}, element);
  }

  // The product of `state` with the recurrent weights of `count` gates.
  Value Recur(const Value& state, int first_gate, int count) const {
    const Value operand = weights.Operand(op.b, state);
    return op.b.Reduce(
        dtype(), {sizes.batch, sizes.hidden * count}, {sizes.hidden},
        Combiner::kSum, [&](const Index& i, const Index& r) {
          return operand(i[0], r[0]) *
                 weights.recurrent(direction, sizes.hidden * first_gate + i[1],
                                   r[0]);
        });
  }

  Expr FromInput(int gate, const Index& i) const {
    return projected(time, i[0], sizes.hidden * gate + i[1]);
  }

  Expr Gate(const Value& product, int gate, const Index& i) const {
    return product(i[0], sizes.hidden * gate + i[1]);
  }

  // Adds factor times an element of an optional input of per-gate vectors.
  Expr Plus(const Expr& sum, Input input, int gate, const Index& i,
            const Expr& factor = {}) const {
    if (!op.has_input(input)) return sum;
    const Expr term = op.input(input)(direction, sizes.hidden * gate + i[1]);
    return sum + (factor ? term * factor : term);
  }

  Expr Activate(int function, const Expr& x) const {
    if (!op.has_attribute("clip")) return activations[function](x);
    const double clip = op.Float("clip", 0);
    return activations[function](Min(Max(x, -clip), clip));
  }
};

struct Cell {
  int gates;
  int states;
  std::vector<std::string> activations;
  Values (*advance)(const Step& step, const Values& states);
  // Whether the cell itself adds the last gate's recurrent bias.
  bool adds_last_bias = false;
};

Values AdvanceRnn(const Step& step, const Values& states) {
  const Value product = step.Recur(states[0], 0, 1);
  return {step.NewState([&](const Index& i) {
    return step.Activate(0, product(i) + step.FromInput(0, i));
  })};
}

bool ResetsAfterProduct(const OpContext& op) {
  return op.Int("linear_before_reset", 0) != 0;
}

Values AdvanceGru(const Step& step, const Values& states) {
  enum Gate : uint8_t { kUpdate, kReset, kCandidate, kGates };
  const Value& hidden = states[0];
  const bool reset_after = ResetsAfterProduct(step.op);
  const Value product =
      step.Recur(hidden, 0, reset_after ? kGates : kCandidate);
  const auto gate = [&](int which, const Index& i) {
    return step.Activate(
        0, step.Gate(product, which, i) + step.FromInput(which, i));
  };
  Value of_reset;
  if (!reset_after) {
    const Value reset = step.NewState(
        [&](const Index& i) { return gate(kReset, i) * hidden(i); });
    of_reset = step.Recur(reset, kCandidate, 1);
  }
  return {step.NewState([&](const Index& i) {
    const Expr recurrent =
        reset_after
            ? gate(kReset, i) * step.Plus(step.Gate(product, kCandidate, i),
                                          kBias, kGates + kCandidate, i)
            : of_reset(i);
    const Expr candidate =
        step.Activate(1, recurrent + step.FromInput(kCandidate, i));
    const Expr update = gate(kUpdate, i);
    return (1 - update) * candidate + update * hidden(i);
  })};
}

Values AdvanceLstm(const Step& step, const Values& states) {
  enum Gate : uint8_t { kIn, kOut, kForget, kCandidate, kGates };
  const Value product = step.Recur(states[0], 0, kGates);
  const auto sum = [&](int which, const Index& i) {
    return step.Gate(product, which, i) + step.FromInput(which, i);
  };
  const auto gate = [&](int which, const Value& memory, const Index& i) {
    return step.Activate(
        0, step.Plus(sum(which, i), kPeepholes, which, i, memory(i)));
  };
  const Value memory = step.NewState([&](const Index& i) {
    const Expr in = gate(kIn, states[1], i);
    const Expr forget = step.op.Int("input_forget", 0) != 0
                            ? 1 - in
                            : gate(kForget, states[1], i);
    return forget * states[1](i) + in * step.Activate(1, sum(kCandidate, i));
  });
  const Value hidden = step.NewState([&](const Index& i) {
    return gate(kOut, memory, i) * step.activations[2](memory(i));
  });
  return {hidden, memory};
}

// Each activation takes the next alpha and beta only if it has a use for them.
absl::StatusOr<std::vector<Activation>> ReadActivations(const OpContext& op,
                                                        const Cell& cell,
                                                        int directions) {
  std::vector<std::string> names = op.Strings("activations");
  const size_t count = cell.activations.size() * directions;
  if (names.empty()) {
    for (size_t k = 0; k < count; ++k) {
      names.push_back(cell.activations[k % cell.activations.size()]);
    }
  }
  if (names.size() < count) return Invalid("expected ", count, " activations");
  const std::array parameters = {op.Floats("activation_alpha"),
                                 op.Floats("activation_beta")};
  std::array<size_t, 2> used = {0, 0};
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    KILN_ASSIGN_OR_RETURN(Activation activation, Activation::Named(name));
    for (int k = 0; k < activation.parameter_count(); ++k) {
      if (used[k] < parameters[k].size()) {
        activation.set_parameter(k, parameters[k][used[k]++]);
      }
    }
    activations.push_back(activation);
  }
  return activations;
}

// Runs a cell over the sequences, in each direction.
class Recurrence {
 public:
  Recurrence(OpContext& op, Cell cell)
      : Recurrence(op, std::move(cell),
                   {op.input(kWeights), op.input(kRecurrence)}) {}
  Recurrence(OpContext& op, Cell cell, Weights weights)
      : op_(op),
        weights_(std::move(weights)),
        cell_(std::move(cell)),
        batch_first_(op.Int("layout", 0) != 0),
        dtype_(op.input(kInput).dtype()),
        lengths_(op.input(kLengths)) {}

  absl::Status Lower() {
    Direction direction = Direction::kForward;
    // The first version of GRU misspells its default.
    if (op_.String("direction", "") != "foward") {
      KILN_ASSIGN_OR_RETURN(direction, Choice<Direction>(op_, "direction",
                                                         {"forward", "reverse",
                                                          "bidirectional"}));
    }
    directions_ = direction == Direction::kBidirectional ? 2 : 1;
    KILN_RETURN_IF_ERROR(CheckShapes());
    KILN_ASSIGN_OR_RETURN(activations_,
                          ReadActivations(op_, cell_, directions_));
    std::vector<Values> outputs(1 + cell_.states);
    for (int d = 0; d < directions_; ++d) {
      const bool reverse = d == 1 || direction == Direction::kReverse;
      KILN_ASSIGN_OR_RETURN(const Values results, Run(d, reverse));
      if (op_.has_output(0)) {
        outputs[0].push_back(AllSteps(results.back(), reverse));
      }
      for (int s = 0; s < cell_.states; ++s) {
        outputs[1 + s].push_back(LastState(results[s]));
      }
    }
    for (int k = 0; k <= cell_.states; ++k) {
      if (!op_.has_output(k)) continue;
      const int axis = (k == 0 ? 1 : 0) + (batch_first_ ? 1 : 0);
      KILN_RETURN_IF_ERROR(op_.SetOutput(k, op_.b.Concat(outputs[k], axis)));
    }
    return absl::OkStatus();
  }

 private:
  // Puts the batch axis where the layout has it.
  std::vector<Dim> Arrange(const std::vector<Dim>& outer, Dim batch,
                           Dim inner) const {
    return batch_first_ ? Join(batch, outer, inner) : Join(outer, batch, inner);
  }

  Value InputOrWeights(int input) const {
    if (input == kWeights) return weights_.input;
    return input == kRecurrence ? weights_.recurrent : op_.input(input);
  }

  absl::Status CheckShapes() {
    const Value x = op_.input(kInput);
    KILN_RETURN_IF_ERROR(op_.RequireRank(x, 3));
    KILN_RETURN_IF_ERROR(op_.RequireRank(weights_.recurrent, 3));
    sizes_ = {.steps = x.dim(batch_first_ ? 1 : 0),
              .batch = x.dim(batch_first_ ? 0 : 1),
              .hidden = weights_.recurrent.dim(2)};
    if (op_.has_attribute("hidden_size")) {
      KILN_ASSIGN_OR_RETURN(
          sizes_.hidden,
          CommonDim(op_, sizes_.hidden, op_.Int("hidden_size", 0),
                    "the width of R and hidden_size"));
    }
    const Dim rows = sizes_.hidden * cell_.gates;
    const Shape state = Arrange({directions_}, sizes_.batch, sizes_.hidden);
    const std::pair<std::string_view, Shape> expected[] = {
        {"W", {directions_, rows, x.dim(2)}},
        {"R", {directions_, rows, sizes_.hidden}},
        {"B", {directions_, rows * 2}},
        {"sequence_lens", {sizes_.batch}},
        {"initial_h", state},
        {"initial_c", state},
        {"P", {directions_, sizes_.hidden * 3}},
    };
    int input = kWeights;
    for (const auto& [name, shape] : expected) {
      if (const Value value = InputOrWeights(input++)) {
        KILN_RETURN_IF_ERROR(RequireShape(op_, value, shape, name));
      }
    }
    if (!lengths_) return absl::OkStatus();
    return op_.b.RequireAll(
        {sizes_.batch},
        [&](const Index& i) { return InRange(Length(i[0]), sizes_.steps + 1); },
        "a sequence length is out of range");
  }

  Expr Length(Dim batch) const { return Cast(DType::kI64, lengths_(batch)); }

  // `value`, or `otherwise` where the sequence has ended by `time`.
  Expr WhileRunning(Dim time, Dim batch, const Expr& value,
                    const Expr& otherwise) const {
    return lengths_ ? Select(Lt(time, Length(batch)), value, otherwise) : value;
  }

  Value ProjectInput(int direction) const {
    const Value x = weights_.Operand(op_.b, op_.input(kInput));
    const Value& weights = weights_.input;
    const Value bias = op_.input(kBias);
    const DType wide = ComputeType(dtype_);
    const Dim rows = sizes_.hidden * cell_.gates;
    const Shape shape = {sizes_.steps, sizes_.batch, rows};
    Value product = op_.b.Reduce(wide, shape, {weights.dim(2)}, Combiner::kSum,
                                 [&](const Index& i, const Index& r) {
                                   return x(Arrange({i[0]}, i[1], r[0])) *
                                          weights(direction, i[2], r[0]);
                                 });
    if (!bias) return product;
    const Value both = op_.b.Map(wide, {rows}, [&](const Index& i) {
      const Expr own = Widen(bias(direction, i[0]));
      const Expr sum = own + bias(direction, rows + i[0]);
      if (!cell_.adds_last_bias) return sum;
      return Select(Lt(i[0], rows - sizes_.hidden), sum, own);
    });
    return op_.b.Map(wide, shape,
                     [&](const Index& i) { return product(i) + both(i[2]); });
  }

  // The last states, then the hidden states in the order they were made.
  absl::StatusOr<Values> Run(int direction, bool reverse) const {
    const size_t count = cell_.activations.size();
    Step step = {
        .op = op_,
        .weights = weights_,
        .sizes = sizes_,
        .direction = direction,
        .activations =
            absl::MakeConstSpan(activations_).subspan(direction * count, count),
        .projected = ProjectInput(direction)};
    Values initial;
    for (int s = 0; s < cell_.states; ++s) {
      const Value given = op_.input(kFirstState + s);
      initial.push_back(step.NewState([&](const Index& i) {
        return given ? given(Arrange({direction}, i[0], i[1]))
                     : Expr::Float(dtype_, 0);
      }));
    }
    const auto body = [&](Dim iteration, const Values& states) {
      step.time = reverse ? sizes_.steps - 1 - iteration : iteration;
      Values next = cell_.advance(step, states);
      for (int s = 0; lengths_ && s < cell_.states; ++s) {
        next[s] = step.NewState([&](const Index& i) {
          return WhileRunning(step.time, i[0], next[s](i), states[s](i));
        });
      }
      if (op_.has_output(0)) next.push_back(next[0]);
      return next;
    };
    if (sizes_.steps != Dim(1)) {
      return op_.b.While(sizes_.steps, /*conditional=*/false, initial, body);
    }
    Values results = body(0, initial);
    if (op_.has_output(0)) {
      results.back() =
          op_.b.Reshape(results.back(), Join(1, results.back().shape()));
    }
    return results;
  }

  Value AllSteps(const Value& stacked, bool reverse) const {
    const Shape shape = Arrange({sizes_.steps, 1}, sizes_.batch, sizes_.hidden);
    return op_.b.Map(dtype_, shape, [&](const Index& i) {
      const Dim time = i[batch_first_ ? 1 : 0];
      const Dim batch = i[batch_first_ ? 0 : 2];
      const Expr value =
          stacked(reverse ? sizes_.steps - 1 - time : time, batch, i[3]);
      return WhileRunning(time, batch, value, Like(value, 0));
    });
  }

  // A sequence of length 0 gives zeros, as it does in onnxruntime.
  Value LastState(const Value& state) const {
    const Shape shape = Arrange({1}, sizes_.batch, sizes_.hidden);
    return op_.b.Map(dtype_, shape, [&](const Index& i) {
      const Dim batch = i[batch_first_ ? 0 : 1];
      const Expr value = state(batch, i[2]);
      return WhileRunning(0, batch, value, Like(value, 0));
    });
  }

  OpContext& op_;
  Weights weights_;
  Cell cell_;
  bool batch_first_;
  DType dtype_;
  Value lengths_;
  int directions_ = 1;
  Sizes sizes_;
  std::vector<Activation> activations_;
};

absl::Status LowerRnn(OpContext& op) {
  return Recurrence(op, {.gates = 1,
                         .states = 1,
                         .activations = {"Tanh"},
                         .advance = AdvanceRnn})
      .Lower();
}

absl::Status LowerGru(OpContext& op) {
  return Recurrence(op, {.gates = 3,
                         .states = 1,
                         .activations = {"Sigmoid", "Tanh"},
                         .advance = AdvanceGru,
                         .adds_last_bias = ResetsAfterProduct(op)})
      .Lower();
}

Cell LstmCell() {
  return {.gates = 4,
          .states = 2,
          .activations = {"Sigmoid", "Tanh", "Tanh"},
          .advance = AdvanceLstm};
}

absl::Status LowerLstm(OpContext& op) {
  return Recurrence(op, LstmCell()).Lower();
}

// From [direction, depth, gate * hidden], with a scale and a zero point for
// each direction or each column.
absl::StatusOr<Value> RealWeights(OpContext& op, Input input,
                                  Input first_parameter) {
  const Value levels = op.input(input);
  const Value scale = op.input(first_parameter);
  const Value zero = op.input(first_parameter + 1);
  KILN_RETURN_IF_ERROR(op.RequireRank(levels, 3));
  const Shape shape = {levels.dim(0), levels.dim(2), levels.dim(1)};
  const int rank = scale.rank() == 1 ? 1 : 2;
  KILN_RETURN_IF_ERROR(RequireShape(op, scale, Before(shape, rank), "a scale"));
  KILN_RETURN_IF_ERROR(
      RequireShape(op, zero, Before(shape, rank), "a zero point"));
  return op.b.Map(DType::kF32, shape, [&](const Index& i) {
    return Dequantize(levels(i[0], i[2], i[1]), scale(Before(i, rank)),
                      zero(Before(i, rank)));
  });
}

absl::Status LowerDynamicQuantizeLstm(OpContext& op) {
  for (const int k : std::array<int, 5>{kInput, kBias, kFirstState,
                                        kFirstState + 1, kPeepholes}) {
    if (op.has_input(k) && op.input(k).dtype() != DType::kF32) {
      return Invalid("input ", k, " must be f32");
    }
  }
  Weights weights = {.round_operands = true};
  KILN_ASSIGN_OR_RETURN(weights.input,
                        RealWeights(op, kWeights, kWeightsScale));
  KILN_ASSIGN_OR_RETURN(weights.recurrent,
                        RealWeights(op, kRecurrence, kRecurrenceScale));
  return Recurrence(op, LstmCell(), weights).Lower();
}

}  // namespace

absl::Span<const Operator> RecurrentOperators() {
  static constexpr Operator kOperators[] = {
      Microsoft<LowerDynamicQuantizeLstm, "FIIfifffFIFI">(
          "DynamicQuantizeLSTM"),
      {"GRU", LowerGru},
      {"LSTM", LowerLstm},
      {"RNN", LowerRnn},
  };
  return kOperators;
}

}  // namespace kiln::importer
