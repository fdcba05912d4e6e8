#include "compiler/analysis/winograd.h"

#include <cmath>
#include <cstddef>
#include <vector>

namespace kiln {
namespace {

// The coefficients, lowest first and padded to one more than there are points,
// of the monic polynomial whose roots are the points but the one at `skip`.
std::vector<double> Polynomial(const std::vector<double>& points, size_t skip) {
  std::vector<double> coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (size_t p = 0; p < points.size(); ++p) {
    if (p == skip) continue;
    for (size_t k = coefficients.size(); k-- > 0;) {
      coefficients[k] =
          (k > 0 ? coefficients[k - 1] : 0) - points[p] * coefficients[k];
    }
  }
  return coefficients;
}

}  // namespace

WinogradMatrices MakeWinogradMatrices(int tile) {
  const std::vector<double> points =
      tile == 2 ? std::vector<double>{0, 1, -1}
                : std::vector<double>{0, kWinogradNear, -kWinogradNear,
                                      kWinogradFar, -kWinogradFar};
  const int side = tile + 2;
  std::vector<double> input;
  std::vector<double> weights;
  for (size_t p = 0; p <= points.size(); ++p) {
    const std::vector<double> row = Polynomial(points, p);
    input.insert(input.end(), row.begin(), row.end());
    if (p == points.size()) break;
    double at_point = 1;
    for (size_t q = 0; q < points.size(); ++q) {
      if (q != p) at_point *= points[p] - points[q];
    }
    for (int k = 0; k < 3; ++k) {
      weights.push_back(std::pow(points[p], k) / at_point);
    }
  }
  weights.insert(weights.end(), {0, 0, 1});
  std::vector<double> output;
  for (int k = 0; k < tile; ++k) {
    for (double point : points) output.push_back(std::pow(point, k));
    output.push_back(k == tile - 1 ? 1 : 0);
  }
  return {Tensor::FromDoubles(DType::kF32, {side, side}, input),
          Tensor::FromDoubles(DType::kF32, {side, 3}, weights),
          Tensor::FromDoubles(DType::kF32, {tile, side}, output)};
}

}  // namespace kiln
