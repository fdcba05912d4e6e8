#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/text.h"
#include "compiler/graph/traversal.h"

namespace kiln {
namespace {

bool SameType(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
}

class Verifier {
 public:
  absl::Status Run(const Graph& graph) {
    absl::flat_hash_set<std::string> names;
    for (Dim symbol : graph.symbols) {
      if (Define(symbol, DimAtom::Kind::kInputSymbol)) {
        Require(names.insert(symbol.AsAtom()->name).second,
                "two input symbols have one name");
      }
    }
    for (const Value& argument : graph.body.arguments) Define(argument);
    CheckPorts(graph.inputs, graph.body.arguments);
    CheckNodes(graph.body);
    CheckPorts(graph.outputs, graph.body.results);
    return status_;
  }

 private:
  bool Require(bool condition, std::string_view problem) {
    if (condition || !status_.ok()) return condition;
    std::string place;
    if (node_ != nullptr) {
      place = absl::StrCat(" at node ", position_);
      if (node_->origin)
        absl::StrAppend(&place, ", from ", node_->origin->ToString());
    }
    status_ = absl::InternalError(
        absl::StrCat("invalid graph", place, ": ", problem));
    return false;
  }

  bool Define(Dim symbol, DimAtom::Kind kind = DimAtom::Kind::kRuntimeSymbol) {
    const DimAtom* atom = symbol.AsAtom();
    if (!Require(atom != nullptr && atom->kind == kind,
                 "what is defined is not a symbol of the right kind")) {
      return false;
    }
    symbol_stack_.push_back(symbol);
    return Require(symbols_.insert(symbol).second,
                   absl::StrCat(symbol, " is defined twice"));
  }

  void Define(const Value& value) {
    Use(value.shape());
    Require(value.constant() == nullptr && values_.insert(value).second,
            "a value is defined twice");
    value_stack_.push_back(value);
  }

  void Use(const Value& value) {
    if (value.constant() != nullptr || values_.contains(value)) return;
    Require(false, absl::StrCat("a value of type ", value.TypeString(),
                                " is used where it is not defined"));
  }

  void Use(Dim dim, absl::Span<const Dim> space = {}) {
    ForEachLeaf(dim, [&](Dim leaf) {
      const DimAtom& atom = *leaf.AsAtom();
      if (atom.kind != DimAtom::Kind::kAxis) {
        if (symbols_.contains(leaf)) return;
        Require(false, absl::StrCat(leaf, " is used where it is not defined"));
      } else if (atom.position >= std::ssize(space) ||
                 atom.a != space[atom.position]) {
        Require(false, absl::StrCat(leaf, " with extent ", atom.a,
                                    " is not an axis of ", ToString(space)));
      }
    });
  }

  void Use(const Shape& shape) {
    for (Dim dim : shape) Use(dim);
  }

  void Use(const Expr& root, DType type, absl::Span<const Dim> space = {},
           std::optional<DType> accumulator = std::nullopt) {
    if (!Require(static_cast<bool>(root), "an expression is missing")) return;
    if (root.dtype() != type) {
      Require(false, absl::StrCat("an expression is ", Info(root.dtype()).name,
                                  ", not ", Info(type).name));
    }
    Visit(root, [&](const Expr& expr) {
      if (expr.op() == Op::kLoad) Use(expr.source());
      if (std::optional<Dim> dim = expr.AsDim()) Use(*dim, space);
      Require(expr.op() != Op::kAccumulator || expr.dtype() == accumulator,
              "an accumulator is out of place, or of the wrong type");
    });
  }

  void CheckPorts(const std::vector<Port>& ports,
                  const std::vector<Value>& values) {
    size_t count = 0;
    for (const Port& port : ports) {
      for (const PortTensor& tensor : port.tensors) {
        Use(tensor.shape);
        if (tensor.rank) Use(Shape{*tensor.rank});
        if (count++ >= values.size()) continue;
        const Value& value = values[count - 1];
        Require(
            Info(tensor.dtype).bits < 8
                ? value.dtype() == DType::kU8 && value.rank() == 1
                : value.dtype() == tensor.dtype &&
                      value.shape().size() == tensor.shape.size(),
            absl::StrCat("port ", port.name, " is not ", value.TypeString()));
      }
    }
    Require(count == values.size(), "the ports do not match the body");
  }

  void CheckNodes(const Region& region) {
    const Node* const outer = node_;
    for (const Node& node : region.nodes) {
      node_ = &node;
      ++position_;
      std::visit([&](const auto& primitive) { CheckNode(node, primitive); },
                 node.primitive);
      // A loop's own symbols are already in use inside it.
      if (node.As<While>() == nullptr) {
        for (Dim symbol : node.defines) Define(symbol);
      }
      for (const Value& output : node.outputs) Define(output);
    }
    node_ = outer;
    for (const Value& result : region.results) Use(result);
  }

  // What the region defines, `symbols` included, ends with it.
  void CheckRegion(const Region& region, absl::Span<const Dim> symbols = {},
                   const Shape& dims = {}) {
    const size_t value_count = value_stack_.size();
    const size_t symbol_count = symbol_stack_.size();
    for (Dim symbol : symbols) Define(symbol);
    Use(dims);
    for (const Value& argument : region.arguments) Define(argument);
    CheckNodes(region);
    for (; value_stack_.size() > value_count; value_stack_.pop_back()) {
      values_.erase(value_stack_.back());
    }
    for (; symbol_stack_.size() > symbol_count; symbol_stack_.pop_back()) {
      symbols_.erase(symbol_stack_.back());
    }
  }

  bool HasOneOutput(const Node& node) {
    return Require(node.outputs.size() == 1 && node.defines.empty(),
                   "expected one output and no symbol");
  }

  // `value` becomes the axes of `target` from `first` on.
  void CheckFlow(const Node& node, const Value& value, const Value& target,
                 int first = 0) {
    bool fits = value.dtype() == target.dtype() &&
                value.rank() + first == target.rank();
    for (int axis = 0; fits && axis < value.rank(); ++axis) {
      const Dim size = target.dim(first + axis);
      fits =
          size == value.dim(axis) || absl::c_linear_search(node.defines, size);
    }
    if (fits) return;
    Require(false, absl::StrCat(value.TypeString(), " cannot become ",
                                target.TypeString()));
  }

  void CheckNode(const Node& node, const Map& map) {
    if (!HasOneOutput(node)) return;
    Use(map.body, node.output().dtype(), node.output().shape());
  }

  void CheckNode(const Node& node, const Reduce& reduce) {
    if (!HasOneOutput(node)) return;
    const Value& output = node.output();
    const DType type =
        ComputeType(reduce.body ? reduce.body.dtype() : output.dtype());
    Shape space = output.shape();
    space.insert(space.end(), reduce.extents.begin(), reduce.extents.end());
    Use(reduce.extents);
    Use(reduce.body, type, space);
    Use(reduce.epilogue, output.dtype(), output.shape(), type);
    if (!reduce.direct) return;
    Use(reduce.direct_extents);
    space.insert(space.end(), reduce.direct_extents.begin(),
                 reduce.direct_extents.end());
    Use(reduce.direct, type, space);
  }

  // The sizes may be equal only by an earlier Check.
  void CheckNode(const Node& node, const Reshape& reshape) {
    Use(reshape.input);
    Require(
        HasOneOutput(node) && reshape.input.dtype() == node.output().dtype(),
        "a reshape changes the type");
  }

  void CheckNode(const Node& node, const Concat& concat) {
    if (!HasOneOutput(node)) return;
    const Value& output = node.output();
    if (!HasAxis(output, concat.axis)) return;
    Dim total;
    for (const Value& input : concat.inputs) {
      Use(input);
      if (Require(
              input.dtype() == output.dtype() && input.rank() == output.rank(),
              "a part of a concat has another type or rank")) {
        total = total + input.dim(concat.axis);
      }
    }
    Require(total == output.dim(concat.axis),
            "the parts of a concat do not add up");
  }

  bool HasAxis(const Value& value, int axis) {
    return Require(axis >= 0 && axis < value.rank(), "an axis is out of range");
  }

  void CheckNode(const Node& node, const Scatter& scatter) {
    if (!HasOneOutput(node)) return;
    Use(scatter.base);
    Use(scatter.extents);
    CheckFlow(node, scatter.base, node.output());
    Require(std::ssize(scatter.index) == scatter.base.rank(),
            "a scatter's index has the wrong rank");
    for (const Expr& index : scatter.index) {
      Use(index, DType::kI64, scatter.extents);
    }
    Use(scatter.update, scatter.base.dtype(), scatter.extents);
    Use(scatter.when, DType::kBool, scatter.extents);
  }

  void CheckNode(const Node& node, const PrefixScan& scan) {
    if (!HasOneOutput(node)) return;
    Use(scan.input);
    HasAxis(scan.input, scan.axis);
    CheckFlow(node, scan.input, node.output());
  }

  void CheckNode(const Node& node, const DefineDim& define) {
    Require(node.outputs.empty() && node.defines.size() == 1,
            "expected one symbol and no output");
    Use(define.value, DType::kI64);
  }

  void CheckNode(const Node& node, const Check& check) {
    Require(node.outputs.empty() && node.defines.empty(),
            "a check defines nothing");
    Use(check.condition, DType::kBool);
  }

  void CheckNode(const Node& node, const If& branch) {
    Use(branch.condition, DType::kBool);
    for (const Region* region : Regions(node)) {
      if (!Require(region->arguments.empty() &&
                       region->results.size() == node.outputs.size(),
                   "a branch does not match its node")) {
        return;
      }
      CheckRegion(*region);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        CheckFlow(node, region->results[i], node.outputs[i]);
      }
    }
  }

  void CheckNode(const Node& node, const While& loop) {
    const Region& body = loop.body;
    const size_t carried = loop.initial.size();
    if (!Require(body.arguments.size() == carried &&
                     body.results.size() == node.outputs.size() &&
                     body.results.size() >= carried,
                 "a loop's body does not match its node")) {
      return;
    }
    Require(!loop.conditional ||
                (carried > 0 && loop.initial[0].dtype() == DType::kBool &&
                 loop.initial[0].rank() == 0),
            "a loop's condition is not a bool scalar");
    Use(loop.trip_count.value_or(0));
    for (const Value& value : loop.initial) Use(value);
    for (Dim symbol : node.defines) Define(symbol);
    CheckRegion(body, {loop.iteration});
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      CheckFlow(node, body.results[i], node.outputs[i], i < carried ? 0 : 1);
      if (i >= carried) continue;
      CheckFlow(node, loop.initial[i], node.outputs[i]);
      Require(SameType(body.arguments[i], node.outputs[i]),
              "a loop's argument and output differ in type");
    }
  }

  void CheckNode(const Node& node, const RuntimeCall& call) {
    Require(node.defines.empty(), "a call defines no symbol");
    for (const Value& input : call.inputs) Use(input);
    Use(call.integers);
    Require(call.kind != RuntimeCall::Kind::kSeed ||
                (HasOneOutput(node) && node.output().dtype() == DType::kU64 &&
                 node.output().rank() == 0),
            "the seed is not a u64 scalar");
  }

  static bool Computes(const Node& node) {
    return node.As<Map>() != nullptr || node.As<Reduce>() != nullptr;
  }

  static bool IsPlainLoop(const Node& node) {
    const While* loop = node.As<While>();
    return loop != nullptr && loop->trip_count && !loop->conditional &&
           node.defines.empty() &&
           node.outputs.size() == loop->initial.size() &&
           absl::c_all_of(loop->body.nodes, Computes) &&
           absl::c_none_of(loop->body.results, [&](const Value& result) {
             return absl::c_linear_search(loop->body.arguments, result);
           });
  }

  void CheckNode(const Node& node, const Tiled& tiled) {
    if (!HasOneOutput(node)) return;
    const Region& body = tiled.body;
    Use(tiled.counts);
    Shape dims = tiled.origin;
    for (const Tiled::Carry& carry : tiled.carries) {
      dims.insert(dims.end(), {carry.from, carry.count});
      Require(!tiled.indices.empty() && carry.member >= 0 &&
                  carry.member < std::ssize(body.nodes) - 1 &&
                  HasOneOutput(body.nodes[carry.member]) &&
                  HasAxis(body.nodes[carry.member].output(), carry.axis),
              "a carry names no value inside the tile");
    }
    CheckRegion(body, tiled.indices, dims);
    Require(absl::c_all_of(body.nodes,
                           [](const Node& inner) {
                             return Computes(inner) || inner.As<Reshape>() ||
                                    inner.As<DefineDim>() || IsPlainLoop(inner);
                           }),
            "a tiled body has a node that cannot be tiled");
    Require(tiled.indices.size() == tiled.counts.size() &&
                std::ssize(tiled.origin) == node.output().rank() &&
                body.arguments.empty() && body.results.size() == 1 &&
                !body.nodes.empty() && !body.nodes.back().As<While>() &&
                body.nodes.back().outputs == body.results &&
                body.results[0].dtype() == node.output().dtype() &&
                body.results[0].rank() == node.output().rank(),
            "a tiled body does not match its node");
  }

  absl::Status status_;
  const Node* node_ = nullptr;
  int64_t position_ = -1;  // of the latest node, counting at every depth
  absl::flat_hash_set<Value> values_;
  absl::flat_hash_set<Dim> symbols_;
  std::vector<Value> value_stack_;
  std::vector<Dim> symbol_stack_;
};

}  // namespace

absl::Status Verify(const Graph& graph) { return Verifier().Run(graph); }

}  // namespace kiln
