#ifndef KILN_COMPILER_WASM_BYTES_H_
#define KILN_COMPILER_WASM_BYTES_H_

// The numbers and strings of WebAssembly's binary format.

#include <cstdint>
#include <string>
#include <string_view>

#include "compiler/support/check.h"

namespace kiln::wasm {

inline void AppendUnsigned(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

inline void AppendSigned(std::string& out, int64_t value) {
  for (; value < -64 || value >= 64; value >>= 7) {
    out += static_cast<char>(value | 0x80);
  }
  out += static_cast<char>(value & 0x7f);
}

inline void AppendFixed(std::string& out, uint64_t bits, int bytes) {
  for (int i = 0; i < bytes; ++i) out += static_cast<char>(bits >> (8 * i));
}

inline void AppendSized(std::string& out, std::string_view bytes) {
  AppendUnsigned(out, bytes.size());
  out += bytes;
}

// For files that the build has made, and so can be trusted.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }
  const char* position() const { return rest_.data(); }

  std::string_view Take(size_t size) {
    KILN_CHECK(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  uint8_t Byte() { return Take(1)[0]; }
  uint32_t Unsigned() { return static_cast<uint32_t>(Number(false)); }
  int32_t Signed() { return static_cast<int32_t>(Number(true)); }
  std::string_view Sized() { return Take(Unsigned()); }

 private:
  uint64_t Number(bool is_signed) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const uint64_t byte = Byte();
      value |= (byte & 0x7f) << shift;
      if (byte >= 0x80) continue;
      return is_signed && byte >= 0x40 ? value - (uint64_t{0x80} << shift)
                                       : value;
    }
  }

  std::string_view rest_;
};

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_BYTES_H_
