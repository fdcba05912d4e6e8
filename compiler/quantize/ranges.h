#ifndef KILN_COMPILER_QUANTIZE_RANGES_H_
#define KILN_COMPILER_QUANTIZE_RANGES_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kiln::quantize {

// The values that a tensor took on the calibration data.
struct Distribution {
  float min = 0;
  float max = 0;
  std::vector<double> histogram;  // counts in equal bins from min to max
  std::vector<float> peaks;  // each channel's largest value, where asked for
};

// By Layer::operand.
using Profile = std::map<std::string, Distribution>;

enum class Method : uint8_t {
  kMinMax,
  kHistogram,  // clips rare values where that lowers the mean squared error
  kKl,         // likewise for the Kullback-Leibler divergence
};

// A byte stands for (byte - zero) * scale.
struct Encoding {
  float scale = 1;
  int zero = 0;
  std::vector<float> channel_scales;  // if any, in place of `scale`
};

inline constexpr int kHighestByte = 255;

Encoding ChooseEncoding(const Distribution& distribution, Method method);
// For a tensor without negative values.
Encoding EncodeByChannel(const Distribution& distribution);

}  // namespace kiln::quantize

#endif  // KILN_COMPILER_QUANTIZE_RANGES_H_
