#ifndef KILN_COMPILER_GRAPH_GRAPH_H_
#define KILN_COMPILER_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/graph/dim.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/value.h"

namespace kiln {

struct Node;
struct Schedule;  // in schedule.h

// Nodes in the order they run. They may use values and symbols of enclosing
// regions, and any constant.
struct Region {
  std::vector<Value> arguments;
  std::vector<Node> nodes;
  std::vector<Value> results;
};

// output[i] = body(i), where i is Axes(output shape).
struct Map {
  Expr body;
};

// output[i] = epilogue(i, combination over r of body(i, r)), where r is
// Axes(extents, output rank). Matrix products, convolutions and pooling are all
// of this form.
struct Reduce {
  Shape extents;
  Combiner combiner = Combiner::kSum;
  Expr body;
  Expr epilogue;
  // How the node runs. It may be null, and changes the result only by rounding.
  std::shared_ptr<const Schedule> schedule;
  // Where `body` is the last step of a fast method: the terms of the same sum
  // as they were first written, for the outputs that the method gets wrong.
  // Their axes follow those of `extents`.
  Shape direct_extents;
  Expr direct;
};

// The same bytes under the output's shape.
struct Reshape {
  Value input;
};

struct Concat {
  std::vector<Value> inputs;
  int axis = 0;
};

// A copy of `base` in which, for each point i of `extents` in row-major order
// where when(i) holds, the element at index(i) is replaced by update(i) or
// combined with it. `index` and `update` are evaluated only where `when` holds.
struct Scatter {
  Value base;
  Shape extents;
  std::vector<Expr> index;
  Expr update;
  Expr when;
  std::optional<Combiner> combiner;
};

// Running, inclusive combination along an axis.
struct PrefixScan {
  Value input;
  int axis = 0;
  Combiner combiner = Combiner::kSum;
};

// Gives the node's one defined symbol an i64 value, within the symbol's bounds.
struct DefineDim {
  Expr value;
};

// Ends the run with an error unless the condition holds. Later nodes may rely
// on it, so none may move ahead of it.
struct Check {
  Expr condition;
  std::string message;
};

// The outputs are the results of one branch. Where an output's dimension is a
// symbol that the node defines, it takes the size of the result's.
struct If {
  Expr condition;
  Region then_region;
  Region else_region;
};

// The body's arguments are the carried values. Its results are their next
// values, then one slice for each stacked output. The node's outputs are the
// last carried values, with the arguments' types, then the slices stacked along
// a new first axis.
//
// Where an argument's dimension is a symbol that the node defines, it takes the
// size of the value coming in. Where a stacked output's is, the first takes the
// number of iterations and any other the size of the slices (0 if there were
// none), which must not vary.
struct While {
  Dim iteration;                  // a run-time symbol, counting from 0
  std::optional<Dim> trip_count;  // at most this many iterations; not negative
  // Whether the first carried value, a bool scalar, must be true to go on.
  bool conditional = false;
  std::vector<Value> initial;
  Region body;
};

// Calls C code, with the convention of runtime/call.h. The outputs' shapes are
// known beforehand.
struct RuntimeCall {
  enum class Kind : uint8_t {
    kLibrary,  // a function of runtime/
    kUser,     // an operator that the bundle's caller supplies
    kSeed,     // no call: the output is the run's random seed, a u64 scalar
  };
  Kind kind = Kind::kLibrary;
  std::string function;
  std::vector<Value> inputs;
  std::vector<Dim> integers;
};

// Several nodes fused into one kernel, so that what passes between them stays
// in cache. For each point of `counts`, held by the run-time symbols `indices`,
// the body's one result is the tile of the output that starts at `origin`. No
// value of the body is larger than it is at point 0. The body has only Map,
// Reduce, Reshape and DefineDim nodes, and its last node makes the result. It
// may also have counted loops of Maps and Reduces, which stack nothing.
struct Tiled {
  // Along `axis`, a node of the body starts with `count` rows that it also made
  // in the tile before, along the last index. They began at row `from` there.
  // A kernel may keep them instead of computing them again.
  struct Carry {
    int member;
    int axis;
    Dim from;
    Dim count;
  };
  std::vector<Dim> indices;
  Shape counts;
  Index origin;
  Region body;
  std::vector<Carry> carries;
};

// The ONNX node that an operation came from.
struct Origin {
  std::string name;
  std::string op_type;
  int opset = 0;
  std::string output;  // its first output

  std::string ToString() const;  // node "add_3" (Add, opset 17)
};

struct Node {
  using Primitive =
      std::variant<Map, Reduce, Reshape, Concat, Scatter, PrefixScan, DefineDim,
                   Check, If, While, RuntimeCall, Tiled>;
  Primitive primitive;
  std::vector<Value> outputs;
  std::vector<Dim> defines;  // run-time symbols, usable from here on
  std::shared_ptr<const Origin> origin;  // may be null

  const Value& output() const { return outputs.front(); }
  template <typename T>
  T* As() {
    return std::get_if<T>(&primitive);
  }
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&primitive);
  }
};

// One tensor that crosses the bundle's boundary, as its caller sees it. For a
// 2- or 4-bit type the graph's value is the packed bytes, u8 of rank 1.
struct PortTensor {
  std::string role;  // empty for a plain tensor
  DType dtype = DType::kF32;
  Shape shape;  // on an input, each is a constant or one input symbol
  // For an output whose rank differs between runs: how many of those dimensions
  // it has. The rest are 1. A Check reads any run-time symbol in it.
  std::optional<Dim> rank;
};

// An input or output of the model. Past the importer everything is a tensor:
//   kTensor          the tensor
//   kSequence        "data" T[total], the elements end to end, and "shapes"
//                    i64[count, width], each row a rank, then dimensions, then
//                    ones up to the width
//   kMap             "keys" K[n] and "values" V[n]
//   kSequenceOfMaps  "keys" K[n] and "values" V[count, n]
// An optional has "present", a bool scalar, first. When that is false the other
// tensors still exist, and their contents mean nothing.
struct Port {
  enum class Kind : uint8_t { kTensor, kSequence, kMap, kSequenceOfMaps };
  std::string name;
  Kind kind = Kind::kTensor;
  bool optional = false;
  std::vector<PortTensor> tensors;
};

struct Graph {
  std::vector<Dim> symbols;  // the input symbols, with distinct names
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // Its arguments and results are the ports' tensors, in order. A result may be
  // an argument or a constant, and may be repeated.
  Region body;
  // The values that the user expects some of `symbols` to have.
  std::vector<std::pair<Dim, int64_t>> expected;
};

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_GRAPH_H_
