#include "tests/native/random_program.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/builder/builder.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/graph.h"

namespace kiln {
namespace {

using Values = std::vector<Value>;
using enum DType;

std::vector<Port> PortsOf(const Values& values, const char* prefix) {
  std::vector<Port> ports;
  for (const Value& value : values) {
    ports.push_back({.name = absl::StrCat(prefix, ports.size()),
                     .tensors = {{"", value.dtype(), value.shape()}}});
  }
  return ports;
}

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  Graph Generate() {
    const Dim n = Dim::InputSymbol("N");
    const Values inputs = {Value(kI32, {n}), Value(kI32, {n}),
                           Value(kI32, {4})};
    const Values pool = Extend(inputs, 10, /*depth=*/0);
    Values results;
    for (const Value& input : inputs) {
      const Value any = Pick(pool);
      results.push_back(any.size().has_runtime_symbols() || Below(2) == 0
                            ? Like(input, pool)
                            : any);
    }
    results.insert(results.end(), {Pick(pool), Pick(pool), pool.back()});
    return GraphOf({n}, b_.Finish(inputs, results));
  }

 private:
  int Below(size_t count) { return static_cast<int>(random_() % count); }

  // Mostly recent values, so that many die early.
  Value Pick(const Values& pool) {
    const size_t reach =
        Below(3) == 0 ? pool.size() : std::min<size_t>(3, pool.size());
    return pool[pool.size() - 1 - Below(reach)];
  }

  static Expr At(const Value& value, Dim index) {
    return Guard(InRange(index, value.size()), value(index),
                 Expr::Int(kI32, 7));
  }

  // One of the pool's values that has the same size, or else a new one.
  Value Like(const Value& model, const Values& pool) {
    for (int tries = 0; tries < 4; ++tries) {
      Value value = Pick(pool);
      if (value.shape() == model.shape()) return value;
    }
    return Resized(Pick(pool), model.size());
  }

  Value Resized(const Value& x, Dim size) {
    return b_.Map(kI32, {size},
                  [&](const Index& i) { return At(x, i[0]) + 1; });
  }

  Expr CoinFrom(const Value& x) { return Eq(At(x, 0) & 1, Expr::Int(kI32, 0)); }

  Dim SizeFrom(const Value& x) {
    return b_.ToDim(Cast(DType::kI64, At(x, 1) & 3), 0, 3);
  }

  Values Extend(Values pool, int count, int depth) {
    for (int i = 0; i < count; ++i) {
      const int kind = Below(depth < 2 ? 10 : 8);
      const Values made = kind == 8   ? Branch(pool, depth)
                          : kind == 9 ? Loop(pool, depth)
                                      : Values{Simple(kind, pool)};
      pool.insert(pool.end(), made.begin(), made.end());
    }
    return pool;
  }

  Value Simple(int kind, const Values& pool) {
    const Value x = Pick(pool);
    const Value y = Pick(pool);
    const int k = Below(100);
    const auto map = [&](GraphBuilder::IndexFn body) {
      return b_.Map(kI32, x.shape(), body);
    };
    switch (kind) {
      case 0:
        return map([&](const Index& i) { return (x(i) * 3) + k; });
      case 1:
        return map([&](const Index& i) { return x(i) - At(y, i[0]) + k; });
      case 2:
        return map([&](const Index& i) { return x(x.size() - 1 - i[0]) + k; });
      case 3:
        return b_.Concat({x, y}, 0);
      case 4:
        return b_.Scatter(x, {1}, Combiner::kSum, [&](const Index&) {
          return GraphBuilder::Update{
              {Expr(Dim(1))}, At(y, 0) + k, Lt(Dim(1), x.size())};
        });
      case 5:
        return Resized(x, SizeFrom(y) + Below(3));
      case 6:
        return b_.Reduce(
            kI32, x.shape(), {y.size()}, Combiner::kSum,
            [&](const Index& i, const Index& r) { return x(i) ^ y(r); });
      default: {
        const Value row = b_.Reshape(x, {1, x.size()});
        const Value sum = b_.Map(kI32, row.shape(),
                                 [&](const Index& i) { return row(i) + k; });
        return b_.Reshape(sum, x.shape());
      }
    }
  }

  Values Branch(const Values& pool, int depth) {
    const Value model = Pick(pool);
    const auto branch = [&] {
      const Values inner = Extend(pool, Below(4), depth + 1);
      return Values{Like(model, inner), Pick(inner)};
    };
    return b_.If(CoinFrom(Pick(pool)), branch, branch).value();
  }

  Values Loop(const Values& pool, int depth) {
    const bool conditional = Below(3) == 0;
    const bool reshapes = Below(3) == 0;
    const Dim trips = Below(3) == 0 ? SizeFrom(Pick(pool)) : Dim(2 + Below(2));
    Values initial = {Pick(pool), Pick(pool)};
    initial.push_back(Like(initial[0], pool));
    if (conditional) {
      initial.insert(initial.begin(), b_.Fill({}, Expr::Bool(true)));
    }
    const Value slice_model = Pick(pool);
    const uint32_t body_seed = random_();
    const auto body = [&](Dim iteration, const Values& arguments) {
      random_.seed(body_seed);  // the body may be built more than once
      const Values carried(arguments.begin() + (conditional ? 1 : 0),
                           arguments.end());
      Values inner = pool;
      inner.push_back(b_.Fill({2}, Cast(kI32, iteration)));
      inner.insert(inner.end(), carried.begin(), carried.end());
      inner = Extend(inner, Below(5), depth + 1);
      Values results;
      if (conditional) results.push_back(b_.Fill({}, CoinFrom(Pick(inner))));
      for (const Value& value : carried) results.push_back(Like(value, inner));
      if (reshapes) {
        results.back() =
            b_.Concat({carried.back(), Resized(Pick(inner), 2)}, 0);
      }
      results.push_back(Like(slice_model, inner));
      return results;
    };
    Values outputs = b_.While(trips, conditional, initial, body).value();
    if (conditional) outputs.erase(outputs.begin());
    outputs.back() = b_.Reshape(outputs.back(), {outputs.back().size()});
    return outputs;
  }

  std::mt19937 random_;
  GraphBuilder b_;
};

}  // namespace

Graph GraphOf(std::vector<Dim> symbols, Region body) {
  return {std::move(symbols), PortsOf(body.arguments, "in"),
          PortsOf(body.results, "out"), std::move(body)};
}

Graph RandomProgram(uint32_t seed) { return Generator(seed).Generate(); }

}  // namespace kiln
