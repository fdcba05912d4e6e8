#include "compiler/quantize/ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln::quantize {
namespace {

// Zero is always exact, because padding and ReLU give so much of it.
Encoding Covering(double low, double high) {
  low = std::min(low, 0.0);
  high = std::max(high, 0.0);
  const auto scale = static_cast<float>((high - low) / kHighestByte);
  if (scale < std::numeric_limits<float>::min()) return {};
  return {scale, static_cast<int>(std::lround(-low / scale))};
}

}  // namespace

Encoding ChooseEncoding(const Distribution& distribution, Method method) {
  const auto& [min, max, histogram] = distribution;
  const int bins = static_cast<int>(histogram.size());
  if (method == Method::kMinMax || bins == 0) return Covering(min, max);

  const double width = (static_cast<double>(max) - min) / bins;
  const auto keeping = [&](int begin, int end) {
    return Covering(distribution.min + begin * width,
                    distribution.min + end * width);
  };
  const auto squared_error = [&](const Encoding& encoding) {
    const double step = encoding.scale;
    double sum = 0;
    for (int bin = 0; bin < bins; ++bin) {
      const double level =
          (distribution.min + (bin + 0.5) * width) / step + encoding.zero;
      const double clipped = std::max({0.0, -level, level - kHighestByte});
      sum += distribution.histogram[bin] * (clipped * clipped + 1.0 / 12);
    }
    return sum * step * step;
  };

  // Moves the upper end, and then the lower.
  constexpr int kCandidates = 128;
  const int stride = std::max(1, bins / kCandidates);
  int begin = 0;
  int end = bins;
  double least = squared_error(keeping(begin, end));
  const auto consider = [&](int new_begin, int new_end) {
    const double error = squared_error(keeping(new_begin, new_end));
    if (error >= least) return;
    least = error;
    begin = new_begin;
    end = new_end;
  };
  for (int bin = bins - stride; bin > 0; bin -= stride) consider(0, bin);
  for (int bin = stride; bin < end; bin += stride) consider(bin, end);
  return keeping(begin, end);
}

}  // namespace kiln::quantize
