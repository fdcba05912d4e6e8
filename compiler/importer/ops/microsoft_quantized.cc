#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/activation.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/pooling.h"
#include "compiler/importer/ops/quantization.h"
#include "compiler/importer/ops/reduction.h"
#include "compiler/importer/ops/signature.h"
#include "compiler/importer/ops/softmax.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

// The three inputs from `first`, in f32.
absl::StatusOr<Value> RealInput(OpContext& op, int first) {
  KILN_RETURN_IF_ERROR(RequireInputs(op, {first, first + 1}));
  const Quantized x = QuantizedInput(op, first);
  KILN_ASSIGN_OR_RETURN(
      const Quantization parameters,
      Quantization::Create(op, x.value.shape(), x.scale, x.zero_point));
  return parameters.Dequantized(op.b, DType::kF32, x.value);
}

// Quantises to the scale and zero point that are the inputs from `first`.
absl::Status SetQuantized(OpContext& op, DType type, const Value& y,
                          int first) {
  KILN_ASSIGN_OR_RETURN(const Quantization parameters,
                        Quantization::Create(op, y.shape(), op.input(first),
                                             op.input(first + 1)));
  return op.SetOutput(0, op.b.Map(type, y.shape(), [&](const Index& i) {
    return Quantize(type, y(i) / Cast(DType::kF32, parameters.Scale(i)),
                    parameters.ZeroPoint(i));
  }));
}

template <absl::StatusOr<Value> (*Function)(OpContext&, const Value&)>
absl::Status LowerUnary(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(Value x, RealInput(op, 0));
  const bool channels_last = op.Int("channels_last", 0) != 0;
  if (channels_last) {
    KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 2));
    x = ToChannelsFirst(op.b, x);
  }
  KILN_ASSIGN_OR_RETURN(const Value y, Function(op, x));
  return SetQuantized(op, op.input(0).dtype(),
                      channels_last ? ToChannelsLast(op.b, y) : y, 3);
}

absl::StatusOr<Value> Activate(OpContext& op, const Value& x) {
  const std::string_view name =
      op.op_type().substr(std::string_view("QLinear").size());
  KILN_ASSIGN_OR_RETURN(Activation activation, Activation::Named(name));
  if (op.has_attribute("alpha")) {
    activation.set_parameter(0, op.Float("alpha", 0));
  }
  return MapElements(op.b, x.dtype(), x, activation);
}

absl::StatusOr<Value> SoftmaxOfOpset(OpContext& op, const Value& x) {
  KILN_ASSIGN_OR_RETURN(const int axis, op.Axis(op.Int("axis", -1), x.rank()));
  return Softmax(op.b, x, axis, op.Int("opset", 13) < 13 ? x.rank() : axis + 1);
}

absl::StatusOr<Value> MeanOverAxes(OpContext& op, const Value& x) {
  const Shape axes = MakeShape(op.Ints("axes"));
  KILN_ASSIGN_OR_RETURN(std::vector<Dim> reduced,
                        ListedAxes(op, axes, x.rank()));
  if (axes.empty()) reduced.assign(x.rank(), 1);
  const Reduction over(op.b, x.shape(), reduced);
  const Value mean = over.Mean(x.dtype(), [&](const Index& i) { return x(i); });
  if (op.Int("keepdims", 1) != 0) return mean;
  return over.Squeeze(mean,
                      static_cast<int>(std::ranges::count(reduced, Dim(0))));
}

template <Op Operation>
absl::Status LowerBinary(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Value a, RealInput(op, 0));
  KILN_ASSIGN_OR_RETURN(const Value b, RealInput(op, 3));
  KILN_ASSIGN_OR_RETURN(const Shape shape,
                        op.BroadcastShapes(a.shape(), b.shape()));
  const Value y = op.b.Map(DType::kF32, shape, [&](const Index& i) {
    return Expr::Apply(
        Operation, {LoadBroadcast(a, i, shape), LoadBroadcast(b, i, shape)});
  });
  return SetQuantized(op, op.input(0).dtype(), y, 6);
}

absl::Status LowerWhere(OpContext& op) {
  const Value condition = op.b.Cast(DType::kBool, op.input(0));
  KILN_ASSIGN_OR_RETURN(const Value a, RealInput(op, 1));
  KILN_ASSIGN_OR_RETURN(const Value b, RealInput(op, 4));
  KILN_ASSIGN_OR_RETURN(const Shape shape,
                        op.BroadcastShapes({condition, a, b}));
  const Value y = op.b.Map(DType::kF32, shape, [&](const Index& i) {
    return Select(LoadBroadcast(condition, i, shape),
                  LoadBroadcast(a, i, shape), LoadBroadcast(b, i, shape));
  });
  return SetQuantized(op, op.input(1).dtype(), y, 7);
}

absl::Status LowerConcat(OpContext& op) {
  std::vector<Value> parts;
  for (int k = 2; k < op.input_count(); k += 3) {
    KILN_ASSIGN_OR_RETURN(parts.emplace_back(), RealInput(op, k));
  }
  KILN_ASSIGN_OR_RETURN(const Value y,
                        Concatenate(op, parts, op.Int("axis", 0)));
  return SetQuantized(op, op.input(2).dtype(), y, 0);
}

absl::Status SetRealProduct(OpContext& op, DType dtype, const Quantized& left,
                            const Quantized& right, const Value& bias) {
  KILN_ASSIGN_OR_RETURN(const IntegerSums product,
                        QuantizedProduct(op, left, right));
  KILN_ASSIGN_OR_RETURN(const Value y, Rescale(op, dtype, product, bias));
  return op.SetOutput(0, y);
}

absl::Status LowerDynamicQuantizeMatMul(OpContext& op) {
  return SetRealProduct(op, op.input(0).dtype(),
                        QuantizeDynamically(op.b, op.input(0)),
                        QuantizedInput(op, 1), op.input(4));
}

absl::Status LowerMatMulIntegerToFloat(OpContext& op) {
  return SetRealProduct(op, op.input(2).dtype(),
                        {op.input(0), op.input(2), op.input(4)},
                        {op.input(1), op.input(3), op.input(5)}, op.input(6));
}

absl::StatusOr<Quantized> GemmFactor(OpContext& op, int first,
                                     std::string_view transposes) {
  Quantized factor = QuantizedInput(op, first);
  KILN_RETURN_IF_ERROR(op.RequireRank(factor.value, 2));
  if (op.Int(transposes, 0) != 0) {
    factor.value = op.b.Transpose(factor.value, {1, 0});
  }
  return factor;
}

absl::Status LowerGemm(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Quantized a, GemmFactor(op, 0, "transA"));
  KILN_ASSIGN_OR_RETURN(const Quantized b, GemmFactor(op, 3, "transB"));
  KILN_ASSIGN_OR_RETURN(IntegerSums product, QuantizedProduct(op, a, b));
  KILN_ASSIGN_OR_RETURN(product.sums,
                        AddIntegerBias(op, product.sums, op.input(6)));
  product.scale =
      MapElements(op.b, DType::kF32, product.scale,
                  [&](const Expr& s) { return s * op.Float("alpha", 1); });
  KILN_ASSIGN_OR_RETURN(const Value y,
                        op.has_input(7)
                            ? Requantize(op, product, 7)
                            : Rescale(op, DType::kF32, product, Value()));
  return op.SetOutput(0, y);
}

}  // namespace

absl::Span<const Operator> MicrosoftQuantizedOperators() {
  static constexpr Operator kOperators[] = {
      Microsoft<LowerDynamicQuantizeMatMul, "FIFif">("DynamicQuantizeMatMul"),
      Microsoft<LowerMatMulIntegerToFloat, "IIFFiif">("MatMulIntegerToFloat"),
      Microsoft<LowerGemm, "IFiIFiifi">("QGemm"),
      Microsoft<LowerBinary<Op::kAdd>, "IFiIFiFi">("QLinearAdd"),
      Microsoft<LowerUnary<AveragePool>, "IFiFi">("QLinearAveragePool"),
      Microsoft<LowerConcat, "FIIFI">("QLinearConcat"),
      Microsoft<LowerUnary<GlobalAveragePool>, "IFiFi">(
          "QLinearGlobalAveragePool"),
      Microsoft<LowerUnary<Activate>, "IFiFi">("QLinearLeakyRelu"),
      Microsoft<LowerBinary<Op::kMul>, "IFiIFiFi">("QLinearMul"),
      Microsoft<LowerUnary<MeanOverAxes>, "IFiFi">("QLinearReduceMean"),
      Microsoft<LowerUnary<Activate>, "IFiFi">("QLinearSigmoid"),
      Microsoft<LowerUnary<SoftmaxOfOpset>, "IFiFi">("QLinearSoftmax"),
      Microsoft<LowerWhere, "NIFIIFIFI">("QLinearWhere"),
  };
  return kOperators;
}

}  // namespace kiln::importer
