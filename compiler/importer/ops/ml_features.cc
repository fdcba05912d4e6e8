// The operators of ai.onnx.ml that prepare features and present results.

#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/item.h"
#include "compiler/importer/node_view.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/lookup.h"
#include "compiler/importer/ops/ml_scores.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/reduction.h"
#include "compiler/importer/ops/sorting.h"
#include "compiler/importer/ops/string_elements.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

absl::Status LowerArrayFeatureExtractor(OpContext& op) {
  Value x = op.input(0);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 1));
  if (x.rank() == 1) x = FeatureRows(op.b, x);
  const Value columns = op.b.Reshape(op.input(1), {op.input(1).size()});
  KILN_RETURN_IF_ERROR(op.b.RequireAll(
      columns.shape(),
      [&](const Index& i) { return InRange(columns(i), x.dim(-1)); },
      "an index is out of range"));
  return op.SetOutput(
      0, op.b.Map(x.dtype(), Replaced(x.shape(), -1, columns.size()),
                  [&](const Index& i) {
                    std::vector<Expr> index(i.begin(), i.end());
                    index.back() = columns(i.back());
                    return Load(x, index);
                  }));
}

absl::Status LowerBinarizer(OpContext& op) {
  const Value x = op.input(0);
  return op.SetOutput(0,
                      MapElements(op.b, x.dtype(), x, [&](const Expr& element) {
                        return Gt(ToReal(element), op.Float("threshold", 0));
                      }));
}

// A list with an element for each feature of `x`, or one for all.
absl::StatusOr<Value> PerFeature(OpContext& op, const Value& x,
                                 const Tensor& list, std::string_view what) {
  if (list.size() == 1) return op.b.Constant(list.Reshaped({}));
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 1));
  KILN_RETURN_IF_ERROR(op.RequireEqual(list.size(), x.dim(-1), what));
  return op.b.Constant(list);
}

Expr AtFeature(const Value& list, const Index& index) {
  return list.rank() == 0 ? list(Index{}) : list(index.back());
}

absl::Status LowerImputer(OpContext& op) {
  const Value x = op.input(0);
  const bool real = IsFloat(x.dtype());
  KILN_ASSIGN_OR_RETURN(
      const Value imputed,
      PerFeature(op, x,
                 real ? ListOf(op.Floats("imputed_value_floats"), x.dtype())
                      : ListOf(op.Ints("imputed_value_int64s"), x.dtype()),
                 "the number of imputed values"));
  const auto is_missing = [&](const Expr& element) {
    if (!real) {
      return Eq(Cast(DType::kI64, element), op.Int("replaced_value_int64", 0));
    }
    const double missing = op.Float("replaced_value_float", 0);
    return std::isnan(missing) ? IsNan(element) : Eq(element, missing);
  };
  return op.SetOutput(0, op.b.Map(x.dtype(), x.shape(), [&](const Index& i) {
    return Select(is_missing(x(i)), AtFeature(imputed, i), x(i));
  }));
}

absl::Status LowerScaler(OpContext& op) {
  const Value x = op.input(0);
  const DType real = x.dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
  const auto list = [&](std::string_view name, double fallback) {
    std::vector<double> values = op.Floats(name);
    if (values.empty()) values = {fallback};
    return PerFeature(op, x, ListOf(values, real),
                      absl::StrCat("the length of ", name));
  };
  KILN_ASSIGN_OR_RETURN(const Value offset, list("offset", 0));
  KILN_ASSIGN_OR_RETURN(const Value scale, list("scale", 1));
  return op.SetOutput(0, op.b.Map(DType::kF32, x.shape(), [&](const Index& i) {
    return (Cast(real, x(i)) - AtFeature(offset, i)) * AtFeature(scale, i);
  }));
}

absl::Status LowerNormalizer(OpContext& op) {
  enum class Norm { kMax, kL1, kL2 };
  KILN_ASSIGN_OR_RETURN(const Norm norm,
                        Choice<Norm>(op, "norm", {"MAX", "L1", "L2"}));
  const Value x = op.input(0);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 1));
  const Reduction over(op.b, x.shape(), x.rank() - 1, x.rank());
  const Value total =
      over.Combine(x.dtype() == DType::kF32 ? DType::kF32 : DType::kF64,
                   norm == Norm::kMax ? Combiner::kMax : Combiner::kSum,
                   [&](const Index& i) {
                     const Expr element = ToReal(x(i));
                     if (norm == Norm::kMax) return element;
                     return NormTerm(element, norm == Norm::kL1 ? 1 : 2);
                   });
  return op.SetOutput(0, op.b.Map(DType::kF32, x.shape(), [&](const Index& i) {
    const Expr size = NormRoot(over.At(total, i), norm == Norm::kL2 ? 2 : 1);
    return ToReal(x(i)) / Select(Eq(size, 0), Like(size, 1), size);
  }));
}

absl::Status LowerFeatureVectorizer(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(
      const Shape widths,
      ValidShape(op.b, MakeShape(op.Ints("inputdimensions"))));
  if (!widths.empty() && std::ssize(widths) != op.input_count()) {
    return Invalid("inputdimensions must have an element for each input");
  }
  std::vector<Value> parts;
  for (int k = 0; k < op.input_count(); ++k) {
    KILN_RETURN_IF_ERROR(RequireInputs(op, {k}));
    const Value x = FeatureRows(op.b, op.input(k));
    parts.push_back(op.b.Map(
        DType::kF32, {x.dim(0), widths.empty() ? x.dim(1) : widths[k]},
        [&](const Index& i) {
          return Guard(Lt(i[1], x.dim(1)), x(i), Expr(Scalar{x.dtype(), 0}));
        }));
  }
  KILN_ASSIGN_OR_RETURN(const Value y, Concatenate(op, parts, 1));
  return op.SetOutput(0, y);
}

// Whichever of the two attributes suits the type of `x`.
Tensor Categories(const OpContext& op, const Value& x, std::string_view strings,
                  std::string_view integers) {
  return x.dtype() == DType::kString ? ListOf(op.Strings(strings))
                                     : ListOf(op.Ints(integers));
}

absl::Status LowerOneHotEncoder(OpContext& op) {
  Value x = op.input(0);
  const Tensor categories = Categories(op, x, "cats_strings", "cats_int64s");
  if (categories.size() == 0) {
    return Invalid("it has no categories for ", x.TypeString());
  }
  if (IsFloat(x.dtype())) {
    x = MapElements(op.b, DType::kI64, x, [](const Expr& element) {
      return Select(IsNan(element), Expr(Scalar::Lowest(DType::kI64)),
                    Cast(DType::kI64, element));
    });
  }
  const Value found = Find(op.b, op.b.Cast(categories.dtype(), x), categories);
  if (op.Int("zeros", 1) == 0) {
    KILN_RETURN_IF_ERROR(op.b.RequireAll(
        x.shape(), [&](const Index& i) { return Ge(found(i), 0); },
        "an element is in none of the categories"));
  }
  return op.SetOutput(0,
                      op.b.Map(DType::kF32, Join(x.shape(), categories.size()),
                               [&](const Index& i) {
                                 return Eq(found(Before(i, -1)), i.back());
                               }));
}

// What a key that is not listed maps to.
absl::StatusOr<Expr> DefaultValue(OpContext& op, DType dtype) {
  if (op.has_attribute("default_tensor")) {
    KILN_ASSIGN_OR_RETURN(const Tensor given,
                          op.TensorAttribute("default_tensor"));
    if (given.dtype() != dtype || given.size() != 1) {
      return Invalid("default_tensor must be one ", Info(dtype).name);
    }
    return op.b.Constant(given.Reshaped({}))(Index{});
  }
  if (dtype == DType::kString) {
    return StringConstant(op.b, op.String("default_string", "_Unused"));
  }
  return IsFloat(dtype) ? Expr::Float(dtype, op.Float("default_float", -0.0))
                        : Expr::Int(dtype, op.Int("default_int64", -1));
}

absl::Status Translate(OpContext& op, const Tensor& keys,
                       const Tensor& values) {
  const Value x = op.input(0);
  if (keys.dtype() != x.dtype() || keys.size() != values.size()) {
    return Invalid("it needs a key of type ", Info(x.dtype()).name,
                   " for each value");
  }
  KILN_ASSIGN_OR_RETURN(const Expr absent, DefaultValue(op, values.dtype()));
  return op.SetOutput(0, Lookup(op.b, Find(op.b, x, keys), values, absent));
}

absl::Status TranslateEitherWay(OpContext& op, const Tensor& strings,
                                const Tensor& integers) {
  return op.input(0).dtype() == DType::kString
             ? Translate(op, strings, integers)
             : Translate(op, integers, strings);
}

absl::Status LowerCategoryMapper(OpContext& op) {
  return TranslateEitherWay(op, ListOf(op.Strings("cats_strings")),
                            ListOf(op.Ints("cats_int64s")));
}

absl::StatusOr<Tensor> EncoderList(const OpContext& op,
                                   const std::string& side) {
  if (op.has_attribute(side + "_strings")) {
    return ListOf(op.Strings(side + "_strings"));
  }
  if (op.has_attribute(side + "_int64s"))
    return ListOf(op.Ints(side + "_int64s"));
  if (op.has_attribute(side + "_floats")) {
    return ListOf(op.Floats(side + "_floats"));
  }
  return op.TensorAttribute(side + "_tensor");
}

absl::Status LowerLabelEncoder(OpContext& op) {
  if (op.opset() < 2) {
    const Tensor classes = ListOf(op.Strings("classes_strings"));
    std::vector<int64_t> positions(classes.size());
    std::iota(positions.begin(), positions.end(), 0);
    return TranslateEitherWay(op, classes, ListOf(positions));
  }
  KILN_ASSIGN_OR_RETURN(const Tensor keys, EncoderList(op, "keys"));
  KILN_ASSIGN_OR_RETURN(const Tensor values, EncoderList(op, "values"));
  return Translate(op, keys, values);
}

absl::Status LowerZipMap(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Tensor labels, ClassLabels(op));
  const Value x = FeatureRows(op.b, op.input(0));
  KILN_RETURN_IF_ERROR(
      op.RequireEqual(x.dim(1), labels.size(), "the number of labels"));
  return op.node().SetOutput(
      0, Item::OfMaps(op.b.Constant(labels),
                      op.b.Reshape(x, {x.dim(0), labels.size()})));
}

absl::StatusOr<Item> InputMap(const OpContext& op) {
  const Item& map = op.node().input(0);
  if (map.kind == Port::Kind::kMap && !map.present) return map;
  return Invalid("it needs a map, not ", map.TypeString());
}

// A row of `width` blanks, with each value at its place if that is in the row.
Value Placed(GraphBuilder& b, const Value& values, const Value& places,
             Dim width, const Expr& blank) {
  return b.Scatter(
      b.Fill({1, width}, blank), values.shape(), std::nullopt,
      [&](const Index& i) -> GraphBuilder::Update {
        return {{Dim(0), places(i)}, values(i), InRange(places(i), width)};
      });
}

absl::Status LowerDictVectorizer(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Item map, InputMap(op));
  const Tensor vocabulary =
      Categories(op, map.keys(), "string_vocabulary", "int64_vocabulary");
  if (vocabulary.size() == 0) {
    return Invalid("it has no vocabulary for ", map.TypeString());
  }
  const Value places =
      Find(op.b, op.b.Cast(vocabulary.dtype(), map.keys()), vocabulary);
  return op.SetOutput(0, Placed(op.b, map.values(), places, vocabulary.size(),
                                Zero(op.b, map.dtype)));
}

absl::Status LowerCastMap(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Item map, InputMap(op));
  KILN_ASSIGN_OR_RETURN(
      const int choice,
      ChoiceIndex(op, "cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"}));
  KILN_ASSIGN_OR_RETURN(const bool sparse,
                        ChoiceIndex(op, "map_form", {"DENSE", "SPARSE"}));
  constexpr DType kTypes[] = {DType::kF32, DType::kString, DType::kI64};
  const DType to = kTypes[choice];
  Value values = map.values();
  if (values.dtype() != to) {
    if (values.dtype() == DType::kString) {
      KILN_ASSIGN_OR_RETURN(values, ParseNumbers(op.b, values, to));
    }
    values = to == DType::kString ? FormatNumbers(op.b, values)
                                  : op.b.Cast(to, values);
  }
  if (sparse) {
    KILN_ASSIGN_OR_RETURN(const Shape width,
                          ValidShape(op.b, {op.Int("max_map", 1)}));
    const Expr blank =
        to == DType::kString ? StringConstant(op.b, "0") : Zero(op.b, to);
    return op.SetOutput(0, Placed(op.b, values, map.keys(), width[0], blank));
  }
  const Value order =
      ExtremePositions(op.b, map.keys(), 0, values.size(), /*largest=*/false);
  return op.SetOutput(0, op.b.Map(to, {1, values.size()}, [&](const Index& i) {
    return values(order(i[1]));
  }));
}

}  // namespace

absl::Span<const Operator> MlFeatureOperators() {
  static constexpr Operator kOperators[] = {
      Ml("ArrayFeatureExtractor", LowerArrayFeatureExtractor),
      Ml("Binarizer", LowerBinarizer),
      Ml("CastMap", LowerCastMap, /*takes_containers=*/true),
      Ml("CategoryMapper", LowerCategoryMapper),
      Ml("DictVectorizer", LowerDictVectorizer, /*takes_containers=*/true),
      Ml("FeatureVectorizer", LowerFeatureVectorizer),
      Ml("Imputer", LowerImputer),
      Ml("LabelEncoder", LowerLabelEncoder),
      Ml("Normalizer", LowerNormalizer),
      Ml("OneHotEncoder", LowerOneHotEncoder),
      Ml("Scaler", LowerScaler),
      Ml("ZipMap", LowerZipMap),
  };
  return kOperators;
}

}  // namespace kiln::importer
