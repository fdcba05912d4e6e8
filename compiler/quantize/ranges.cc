#include "compiler/quantize/ranges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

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

double BinWidth(const Distribution& distribution) {
  return (static_cast<double>(distribution.max) - distribution.min) /
         static_cast<double>(distribution.histogram.size());
}

// Where the middle of each bin lies among the bytes, unrounded and unclipped.
std::vector<double> Levels(const Distribution& distribution,
                           const Encoding& encoding) {
  const double width = BinWidth(distribution);
  std::vector<double> levels(distribution.histogram.size());
  for (size_t bin = 0; bin < levels.size(); ++bin) {
    const double middle =
        distribution.min + (static_cast<double>(bin) + 0.5) * width;
    levels[bin] = middle / encoding.scale + encoding.zero;
  }
  return levels;
}

double SquaredError(const Distribution& distribution,
                    const Encoding& encoding) {
  const std::vector<double> levels = Levels(distribution, encoding);
  double sum = 0;
  for (size_t bin = 0; bin < levels.size(); ++bin) {
    const double level = levels[bin];
    const double clipped = std::max({0.0, -level, level - kHighestByte});
    sum += distribution.histogram[bin] * (clipped * clipped + 1.0 / 12);
  }
  return sum * encoding.scale * encoding.scale;
}

// D(P || Q), times the number of values. P is the histogram with what is
// clipped added to the outermost bins that remain. Q is those bins without it,
// evened out over the occupied bins of each byte.
double Divergence(const Distribution& distribution, const Encoding& encoding) {
  constexpr double kLeastCount = 1e-4;  // stands for an empty bin of Q
  const std::vector<double> levels = Levels(distribution, encoding);
  const auto first_from = [&](double level) -> size_t {
    return std::ranges::lower_bound(levels, level) - levels.begin();
  };
  const size_t begin = first_from(-0.5);
  const size_t end = first_from(kHighestByte + 0.5);
  if (begin == end) return std::numeric_limits<double>::infinity();

  // Zero is exact, so a ReLU's spike there loses nothing. Counted, it would
  // outweigh all else, and shrink the range until it had a byte to itself.
  std::vector<double> counts = distribution.histogram;
  if (distribution.min <= 0 && distribution.max >= 0) {
    const auto bin =
        static_cast<size_t>(-distribution.min / BinWidth(distribution));
    counts[std::min(bin, counts.size() - 1)] = 0;
  }
  std::vector<double> p(counts.size());
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    p[std::clamp(bin, begin, end - 1)] += counts[bin];
  }
  struct Byte {
    double count = 0;
    int bins = 0;
  };
  std::array<Byte, kHighestByte + 1> bytes;
  const auto byte_of = [&](size_t bin) -> Byte& {
    return bytes[std::clamp<int64_t>(std::lround(levels[bin]), 0,
                                     kHighestByte)];
  };
  for (size_t bin = begin; bin < end; ++bin) {
    byte_of(bin).count += counts[bin];
    byte_of(bin).bins += p[bin] > 0 ? 1 : 0;
  }
  double sum = 0;
  for (size_t bin = begin; bin < end; ++bin) {
    if (p[bin] == 0) continue;
    const double q = byte_of(bin).count / byte_of(bin).bins;
    sum += p[bin] * std::log(p[bin] / std::max(q, kLeastCount));
  }
  return sum;
}

}  // namespace

Encoding ChooseEncoding(const Distribution& distribution, Method method) {
  const auto& [min, max, histogram, peaks] = distribution;
  const int bins = static_cast<int>(histogram.size());
  if (method == Method::kMinMax || bins == 0 || min == max ||
      (method == Method::kKl && bins <= kHighestByte)) {
    return Covering(min, max);
  }

  const double width = BinWidth(distribution);
  const auto keeping = [&](int begin, int end) {
    return Covering(distribution.min + begin * width,
                    distribution.min + end * width);
  };
  const auto loss = method == Method::kKl ? Divergence : SquaredError;

  // Moves the upper end, and then the lower.
  constexpr int kCandidates = 128;
  const int stride = std::max(1, bins / kCandidates);
  int begin = 0;
  int end = bins;
  double least = loss(distribution, keeping(begin, end));
  const auto consider = [&](int new_begin, int new_end) {
    const double error = loss(distribution, keeping(new_begin, new_end));
    if (error >= least) return;
    least = error;
    begin = new_begin;
    end = new_end;
  };
  for (int bin = bins - stride; bin > 0; bin -= stride) consider(0, bin);
  for (int bin = stride; bin < end; bin += stride) consider(bin, end);
  return keeping(begin, end);
}

Encoding EncodeByChannel(const Distribution& distribution) {
  // A channel has had few values to show its range by, and perhaps only zeros.
  constexpr float kMargin = 2;
  constexpr float kLeastShare = 1.0F / 64;
  const float largest = distribution.max;
  Encoding encoding;
  for (const float peak : distribution.peaks) {
    encoding.channel_scales.push_back(
        Covering(0, std::clamp(kMargin * peak, kLeastShare * largest, largest))
            .scale);
  }
  return encoding;
}

}  // namespace kiln::quantize
