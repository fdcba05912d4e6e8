#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

// A letter, or for the axes under an ellipsis, -1 for the last and so on back.
using Label = int;
using Labels = std::vector<Label>;

struct Term {
  Value value;
  Labels labels;
};

bool Has(const Labels& labels, Label label) {
  return std::ranges::find(labels, label) != labels.end();
}

// An ellipsis stands for as many axes as `ellipsis_rank` gives for the number
// of letters.
absl::StatusOr<Labels> ParseLabels(std::string_view text,
                                   absl::FunctionRef<int(int)> ellipsis_rank) {
  const auto letters =
      static_cast<int>(std::ranges::count_if(text, absl::ascii_isalpha));
  Labels labels;
  bool has_ellipsis = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (absl::ascii_isalpha(text[at])) {
      labels.push_back(static_cast<unsigned char>(text[at]));
    } else if (!has_ellipsis && text.substr(at, 3) == "...") {
      for (int k = ellipsis_rank(letters); k > 0; --k) labels.push_back(-k);
      has_ellipsis = true;
      at += 2;
    } else {
      return Invalid("cannot read the term \"", text, "\" of the equation");
    }
  }
  return labels;
}

class Einsum {
 public:
  explicit Einsum(OpContext& op) : op_(op) {}

  absl::Status Lower() {
    KILN_RETURN_IF_ERROR(Parse());
    Term result = terms_[0];
    for (size_t k = 1; k < terms_.size(); ++k) {
      const Term left = SumUnneeded(result, NeededBeyond(k, {}));
      const Term right =
          SumUnneeded(terms_[k], NeededBeyond(k + 1, left.labels));
      result = Contract({left, right}, NeededBeyond(k + 1, {}));
    }
    result = SumUnneeded(result, output_);
    return op_.SetOutput(
        0, op_.b.Map(op_.input(0).dtype(), SizesOf(output_),
                     [&](const Index& i) { return At(result, output_, i); }));
  }

 private:
  absl::Status Parse() {
    const std::string equation =
        absl::StrReplaceAll(op_.String("equation", ""), {{" ", ""}});
    const std::vector<std::string_view> sides = absl::StrSplit(equation, "->");
    const std::vector<std::string_view> texts = absl::StrSplit(sides[0], ',');
    if (sides.size() > 2 || std::ssize(texts) != op_.input_count()) {
      return Invalid("the equation \"", equation, "\" does not fit ",
                     op_.input_count(), " inputs");
    }
    for (int k = 0; k < op_.input_count(); ++k) {
      KILN_RETURN_IF_ERROR(RequireInputs(op_, {k}));
      KILN_RETURN_IF_ERROR(AddTerm(op_.input(k), texts[k]));
    }
    if (sides.size() == 1) {
      for (const auto& [label, use] : uses_) {
        if (label < 0 || use.count == 1) output_.push_back(label);
      }
      return absl::OkStatus();
    }
    const int widest = uses_.empty() ? 0 : -uses_.begin()->first;
    KILN_ASSIGN_OR_RETURN(output_,
                          ParseLabels(sides[1], [&](int) { return widest; }));
    for (const Label label : output_) {
      if (!uses_.contains(label) || std::ranges::count(output_, label) > 1) {
        return Invalid("the output of \"", equation,
                       "\" repeats a letter or has one that no input has");
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddTerm(const Value& value, std::string_view text) {
    KILN_ASSIGN_OR_RETURN(const Labels labels, ParseLabels(text, [&](int n) {
                            return value.rank() - n;
                          }));
    if (std::ssize(labels) != value.rank()) {
      return Invalid("the term \"", text, "\" does not fit ",
                     value.TypeString());
    }
    for (int k = 0; k < value.rank(); ++k) {
      Use& use = uses_[labels[k]];
      ++use.count;
      if (labels[k] < 0 || use.size == Dim(1) || value.dim(k) == Dim(1)) {
        KILN_ASSIGN_OR_RETURN(
            const Shape both,
            op_.BroadcastShapes(Shape{use.size}, Shape{value.dim(k)}));
        use.size = both[0];
      } else {
        KILN_ASSIGN_OR_RETURN(use.size, CommonDim(op_, use.size, value.dim(k),
                                                  "the sizes of one letter"));
      }
    }
    terms_.push_back({value, labels});
    return absl::OkStatus();
  }

  // `labels`, and those of the output and of the terms from `first` on.
  Labels NeededBeyond(size_t first, Labels labels) const {
    labels.insert(labels.end(), output_.begin(), output_.end());
    for (const Term& term : absl::MakeConstSpan(terms_).subspan(first)) {
      labels.insert(labels.end(), term.labels.begin(), term.labels.end());
    }
    return labels;
  }

  Shape SizesOf(const Labels& labels) const {
    Shape shape;
    for (const Label label : labels) shape.push_back(uses_.at(label).size);
    return shape;
  }

  // The term's element at a point of the space that `labels` span.
  Expr At(const Term& term, const Labels& labels, const Index& point) const {
    Index index;
    for (const Label label : term.labels) {
      index.push_back(point[std::ranges::find(labels, label) - labels.begin()]);
    }
    return LoadBroadcast(term.value, index, SizesOf(term.labels));
  }

  Term SumUnneeded(const Term& term, const Labels& needed) const {
    const bool all_needed = std::ranges::all_of(
        term.labels, [&](Label label) { return Has(needed, label); });
    return all_needed ? term : Contract({term}, needed);
  }

  // Multiplies one or two terms and sums over the labels that are not needed.
  // Shared labels come first, then the left's own, then the right's: a stack of
  // matrix products.
  Term Contract(absl::Span<const Term> factors, const Labels& needed) const {
    Labels kept;
    Labels summed;
    for (const Term& factor : factors) {
      for (const Label label : factor.labels) {
        Labels& list = Has(needed, label) ? kept : summed;
        if (!Has(list, label)) list.push_back(label);
      }
    }
    std::ranges::stable_partition(kept, [&](Label label) {
      return Has(factors.front().labels, label) &&
             Has(factors.back().labels, label);
    });
    Labels all = kept;
    all.insert(all.end(), summed.begin(), summed.end());
    const auto product = [&](const Index& i, const Index& r) {
      const Expr left = At(factors.front(), all, Join(i, r));
      return factors.size() == 1 ? left
                                 : left * At(factors.back(), all, Join(i, r));
    };
    const DType dtype = ComputeType(factors[0].value.dtype());
    if (summed.empty()) {
      return {op_.b.Map(dtype, SizesOf(kept),
                        [&](const Index& i) { return product(i, {}); }),
              kept};
    }
    return {op_.b.Reduce(dtype, SizesOf(kept), SizesOf(summed), Combiner::kSum,
                         product),
            kept};
  }

  struct Use {
    Dim size = 1;
    int count = 0;
  };

  OpContext& op_;
  std::vector<Term> terms_;
  std::map<Label, Use> uses_;
  Labels output_;
};

absl::Status LowerEinsum(OpContext& op) { return Einsum(op).Lower(); }

}  // namespace

absl::Span<const Operator> EinsumOperators() {
  static constexpr Operator kOperators[] = {{"Einsum", LowerEinsum}};
  return kOperators;
}

}  // namespace kiln::importer
