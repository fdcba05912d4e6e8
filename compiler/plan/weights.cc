#include "compiler/plan/weights.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/graph/tensor.h"
#include "runtime/checksum.h"
#include "runtime/weights.h"

namespace kiln {
namespace {

std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()),
          static_cast<size_t>(tensor.byte_size())};
}

// A library's hash would differ between processes or hosts.
uint64_t Hash(std::string_view bytes) {
  constexpr size_t kRoundBytes = KILN_CHECKSUM_LANES * sizeof(uint64_t);
  std::array<uint64_t, 512> block;
  uint64_t sum = bytes.size();
  while (!bytes.empty()) {
    char* start = reinterpret_cast<char*>(block.data());
    const size_t count = bytes.copy(start, sizeof block);
    const size_t padding = -count % kRoundBytes;
    std::fill_n(start + count, padding, 0);
    sum = kiln_sum_block(sum, block.data(), count + padding);
    bytes.remove_prefix(count);
  }
  return sum;
}

}  // namespace

int64_t Weights::Add(const Tensor& constant) {
  const std::string_view bytes = BytesOf(constant);
  if (bytes.empty()) return 0;
  const auto known = by_address_.find({bytes.data(), bytes.size()});
  if (known != by_address_.end()) return known->second;

  const uint64_t hash = Hash(bytes);
  const auto [first, last] = by_hash_.equal_range(hash);
  for (auto it = first; it != last; ++it) {
    const Entry& entry = entries_[it->second];
    if (BytesOf(entry.constant) == bytes) return entry.offset;
  }
  const int64_t offset = size_;
  by_address_[{bytes.data(), bytes.size()}] = offset;
  by_hash_.emplace(hash, entries_.size());
  entries_.push_back({constant, offset});
  size_ += (constant.byte_size() + kAlignment - 1) / kAlignment * kAlignment;
  identity_ = kiln_mix_word(identity_, hash);
  return offset;
}

void Weights::MixIntoIdentity(std::string_view bytes) {
  identity_ = kiln_mix_word(identity_, Hash(bytes));
}

std::string Weights::Header() const {
  const kiln_weights_header header = {
      .magic = KILN_WEIGHTS_MAGIC,
      .version = KILN_WEIGHTS_VERSION,
      .size = static_cast<uint64_t>(size_),
      .identity = identity_ | 1,  // 0 marks a model that is not initialised
  };
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

std::string Weights::Seal() const {
  std::vector<uint64_t> block(KILN_CHECKSUM_BLOCK / sizeof(uint64_t));
  size_t filled = 0;
  uint64_t sum = 0;
  const auto flush = [&] {
    if (filled > 0) sum = kiln_sum_block(sum, block.data(), filled);
    filled = 0;
  };
  Stream([&](std::string_view piece) {
    while (!piece.empty()) {
      const size_t count =
          piece.copy(reinterpret_cast<char*>(block.data()) + filled,
                     KILN_CHECKSUM_BLOCK - filled);
      piece.remove_prefix(count);
      filled += count;
      if (filled == KILN_CHECKSUM_BLOCK) flush();
    }
  });
  flush();
  return Header().append(reinterpret_cast<const char*>(&sum), sizeof sum);
}

void Weights::Stream(absl::FunctionRef<void(std::string_view)> write) const {
  const auto write_padded = [&](std::string_view bytes) {
    static constexpr char kZeros[kAlignment] = {};
    write(bytes);
    const size_t padding = -bytes.size() % kAlignment;
    if (padding > 0) write({kZeros, padding});
  };
  write_padded(Header());
  for (const Entry& entry : entries_) write_padded(BytesOf(entry.constant));
}

}  // namespace kiln
