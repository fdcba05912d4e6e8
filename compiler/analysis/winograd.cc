#include "compiler/analysis/winograd.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "compiler/analysis/access.h"

namespace kiln {
namespace {

// Exact for these points, and so the same on every machine.
double Power(double point, int exponent) {
  return exponent == 0 ? 1 : point * Power(point, exponent - 1);
}

}  // namespace

std::vector<double> WinogradPoints(int side, bool integer) {
  if (side <= 4) return {1};
  if (integer) return {1, 2};
  // These lose less precision than the usual 1 and 2.
  if (side <= 6) return {0.625, 1.5};
  // Without 0 among them, the last output would lose the most.
  if (side == 7) return {0.25, 0.875, 1.75};
  return {0.5, 1, 2};
}

std::vector<double> FiniteWinogradPoints(int side, bool integer) {
  std::vector<double> points;
  if (side % 2 == 0) points.push_back(0);
  for (double point : WinogradPoints(side, integer)) {
    points.insert(points.end(), {point, -point});
  }
  return points;
}

std::vector<double> PolynomialWithRoots(const std::vector<double>& roots) {
  std::vector<double> coefficients(roots.size() + 1);
  coefficients[0] = 1;
  for (double root : roots) {
    for (size_t k = coefficients.size(); k-- > 0;) {
      coefficients[k] =
          (k > 0 ? coefficients[k - 1] : 0) - root * coefficients[k];
    }
  }
  return coefficients;
}

WinogradMatrices MakeWinogradMatrices(int tile, int window, bool integer) {
  const int side = tile + window - 1;
  const std::vector<double> points = FiniteWinogradPoints(side, integer);
  const double factor = integer ? kIntegerWinogradFactor : 1;
  std::vector<double> input;
  std::vector<double> weights;
  for (double point : points) {
    std::vector<double> others = points;
    std::erase(others, point);
    for (double x : PolynomialWithRoots(others)) input.push_back(x);
    input.push_back(0);
    double at_point = 1;
    for (double other : others) at_point *= point - other;
    for (int k = 0; k < window; ++k) {
      weights.push_back(factor * Power(point, k) / at_point);
    }
  }
  for (double x : PolynomialWithRoots(points)) input.push_back(x);
  weights.resize(weights.size() + window - 1);
  weights.push_back(factor);
  std::vector<double> output;
  for (int k = 0; k < tile; ++k) {
    for (double point : points) output.push_back(Power(point, k));
    output.push_back(k == tile - 1 ? 1 : 0);
  }
  const DType operand = integer ? DType::kI16 : DType::kF32;
  return {Tensor::FromDoubles(operand, {side, side}, input),
          Tensor::FromDoubles(operand, {side, window}, weights),
          Tensor::FromDoubles(integer ? DType::kI32 : DType::kF32, {tile, side},
                              output)};
}

Index DirectAxes(const Node& node) {
  const Reduce& reduce = *node.As<Reduce>();
  return ProperAxes(
      Axes(reduce.direct_extents,
           node.output().rank() + static_cast<int>(reduce.extents.size())));
}

Dim LineAxis(const Node& node) {
  const Index axes = Axes(node.output().shape());
  const Expr& term = node.As<Reduce>()->body;
  const Expr& coefficient =
      term.operand(Uses(term.operand(0), axes.back()) ? 1 : 0);
  return *std::ranges::find_if(
      axes, [&](Dim axis) { return Uses(coefficient, axis); });
}

}  // namespace kiln
