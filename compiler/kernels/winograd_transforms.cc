#include "compiler/kernels/winograd_transforms.h"

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/winograd.h"

namespace kiln::kernels {

using loops::Reg;
using Line = WinogradTransforms::Line;

Line WinogradTransforms::Input(const Line& patch) {
  const int side = static_cast<int>(patch.size());
  const bool integer = IsInteger(patch[0].type.element);
  const std::vector<double> points = FiniteWinogradPoints(side, integer);
  const auto without = [&](double point) {
    std::vector<double> roots = points;
    std::erase(roots, point);
    std::erase(roots, -point);
    return roots;
  };
  Line result;
  if (side % 2 == 0) result.push_back(Dot(without(0), patch, 0));
  for (double point : WinogradPoints(side, integer)) {
    const Reg shifted = Dot(without(point), patch, 1);
    const Reg plain = Dot(without(point), patch, 0);
    result.push_back(AddScaled(shifted, point, plain));
    result.push_back(AddScaled(shifted, -point, plain));
  }
  result.push_back(Dot(points, patch, 0));
  return result;
}

Line WinogradTransforms::Weights(const Line& window, const Tensor& matrix) {
  const auto entry = [&](int64_t row, int column) {
    return matrix.Get(row * 3 + column).ToDouble();
  };
  Line result = {AddScaled({}, entry(0, 0), window[0])};
  for (int64_t row = 1; row + 1 < matrix.shape()[0]; row += 2) {
    const Reg even = AddScaled(AddScaled({}, entry(row, 0), window[0]),
                               entry(row, 2), window[2]);
    result.push_back(AddScaled(even, entry(row, 1), window[1]));
    result.push_back(AddScaled(even, -entry(row, 1), window[1]));
  }
  result.push_back(window[2]);
  return result;
}

Line WinogradTransforms::Output(const Line& patch, int tile) {
  const int side = static_cast<int>(patch.size());
  Line result(tile);
  size_t next = 0;
  if (side % 2 == 0) result.front() = patch[next++];
  result.back() = patch.back();
  for (double point : WinogradPoints(side, IsInteger(patch[0].type.element))) {
    const Reg even = b_.Add(patch[next], patch[next + 1]);
    const Reg odd = b_.Sub(patch[next], patch[next + 1]);
    next += 2;
    double power = 1;
    for (int k = 0; k < tile; ++k, power *= point) {
      result[k] = AddScaled(result[k], power, k % 2 == 0 ? even : odd);
    }
  }
  return result;
}

Reg WinogradTransforms::AddScaled(Reg sum, double factor, Reg x) {
  if (factor == 0) return sum;
  if (factor == 1) return sum ? b_.Add(sum, x) : x;
  if (factor == -1 && sum) return b_.Sub(sum, x);
  const Reg scale = b_.Constant(Scalar::FromDouble(x.type.element, factor));
  if (!sum) return b_.Mul(scale, x);
  return IsFloat(x.type.element) ? b_.Apply(Op::kMulAdd, {scale, x, sum})
                                 : b_.Add(sum, b_.Mul(scale, x));
}

Reg WinogradTransforms::Dot(const std::vector<double>& roots, const Line& line,
                            int first) {
  const std::vector<double> coefficients = PolynomialWithRoots(roots);
  Reg sum;
  for (size_t k = coefficients.size(); k-- > 0;) {
    sum = AddScaled(sum, coefficients[k], line[first + k]);
  }
  return sum;
}

Expr TransformedData(const Reduce& reduce, Dim channel) {
  return reduce.body.operand(Uses(reduce.body.operand(0), channel) ? 0 : 1);
}

}  // namespace kiln::kernels
