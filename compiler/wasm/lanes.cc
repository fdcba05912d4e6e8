#include "compiler/wasm/lanes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

namespace kiln::wasm {
namespace {

using Bytes = std::array<uint8_t, kPartBytes>;

int PartCount(int bytes) { return (bytes + kPartBytes - 1) / kPartBytes; }

uint64_t LaneMask(int width) { return ~uint64_t{0} >> (64 - 8 * width); }

uint64_t LaneOf(const Node* constant, int lane, int width) {
  const int bit = 8 * lane * width;
  return (constant->immediates[bit / 64] >> (bit % 64)) & LaneMask(width);
}

// The type through which a lane goes in and out of a vector.
DType CarrierOf(const Value& x) {
  return x.element == DType::kBool ? IntegerType(8 * x.width, true) : x.element;
}

Code SplatCode(DType element) {
  const bool is_float = element == DType::kF32 || element == DType::kF64;
  return Plus(kSplat, Log2(ByteSize(element)) + (is_float ? 2 : 0));
}

Code ExtractCode(DType element) {
  const int bytes = ByteSize(element);
  if (bytes >= 4) return Plus(kExtract32, 2 * Rank(TypeOf(element)));
  return Plus(bytes == 1 ? kExtract8 : kExtract16,
              IsSignedInteger(element) ? 0 : 1);
}

Code ReplaceCode(DType element) {
  const int bytes = ByteSize(element);
  if (bytes >= 4) return Plus(kReplace32, 2 * Rank(TypeOf(element)));
  return bytes == 1 ? kReplace8 : kReplace16;
}

// 0 unless it is a load of a scalar.
int LoadedBytes(const Node* x) {
  if (x->code < kLoad || x->code >= kStore) return 0;
  if (x->code >= kLoad8) return x->code >= kLoad16 ? 2 : 1;
  return IsWide(x->type) ? 8 : 4;
}

Address AddressOf(const Node* load) {
  return {load->operands[0], static_cast<uint32_t>(load->immediates[0])};
}

Address Past(Address address, int bytes) {
  return {address.base, address.offset + bytes};
}

// Cuts `bytes` into powers of two, each within one part and aligned in it.
void ForEachPiece(int bytes, absl::FunctionRef<void(int at, int size)> visit) {
  for (int at = 0; at < bytes;) {
    const auto size = static_cast<int>(
        std::bit_floor<unsigned>(std::min(bytes - at, kPartBytes)));
    visit(at, size);
    at += size;
  }
}

}  // namespace

int UsualWidth(DType element, int lanes) {
  if (element != DType::kBool || lanes == 1) return ByteSize(element);
  return std::max(kPartBytes / static_cast<int>(std::bit_ceil<unsigned>(lanes)),
                  1);
}

std::optional<uint64_t> KnownLane(const Node* part, int width) {
  if (part->code != kVectorConst) return std::nullopt;
  for (int lane = 1; lane < kPartBytes / width; ++lane) {
    if (LaneOf(part, lane, width) != LaneOf(part, 0, width))
      return std::nullopt;
  }
  return LaneOf(part, 0, width);
}

Node* Lanes::Repeat(uint64_t bits, int width) {
  const uint64_t word = (bits & LaneMask(width)) * (~0ULL / LaneMask(width));
  return nodes_.Pure(kVectorConst, ValueType::kV128, {}, {word, word});
}

Value Lanes::Constant(DType element, int lanes,
                      absl::FunctionRef<uint64_t(int)> bits) {
  if (lanes == 1) {
    return ScalarValue(element, scalars_.Constant(element, bits(0)));
  }
  Value x = {element, lanes, UsualWidth(element, lanes)};
  for (int start = 0; start < x.bytes(); start += kPartBytes) {
    Immediates words = {};
    for (int at = 0; at < kPartBytes; at += x.width) {
      uint64_t lane = bits(std::min((start + at) / x.width, lanes - 1));
      if (element == DType::kBool) lane = -(lane & 1);
      words[at / 8] |= (lane & LaneMask(x.width)) << (8 * (at % 8));
    }
    x.parts.push_back(nodes_.Pure(kVectorConst, ValueType::kV128, {}, words));
  }
  return x;
}

Value Lanes::Splat(DType element, Node* x, int lanes) {
  if (lanes == 1) return ScalarValue(element, x);
  if (Known(x)) {
    return Constant(element, lanes, [&](int) { return x->immediates[0]; });
  }
  Value result = {element, lanes, UsualWidth(element, lanes)};
  Node* part = nullptr;
  if (element == DType::kBool) {
    part = Part(SplatCode(DType::kI32), {ints_.Sub(ints_.I32(0), x)});
  } else if (LoadedBytes(x) == result.width && nodes_.CanReload(x)) {
    part = nodes_.Load(Plus(kLoadSplat, Log2(result.width)), ValueType::kV128,
                       AddressOf(x));
  } else if (x->code == ExtractCode(element) && result.width >= 4) {
    Bytes picks;
    for (int at = 0; at < kPartBytes; ++at) {
      picks[at] = x->immediates[0] * result.width + at % result.width;
    }
    part = Mix(x->operands[0], x->operands[0], picks);
  } else {
    part = Part(SplatCode(element), {x});
  }
  result.parts.assign(PartCount(result.bytes()), part);
  return result;
}

Node* Lanes::Extract(const Value& x, int lane) {
  if (x.lanes == 1) return x.parts[0];
  const DType carrier = CarrierOf(x);
  Node* part = x.parts[lane * x.width / kPartBytes];
  lane %= kPartBytes / x.width;
  // A narrower scalar may have been extended by another sign.
  const bool can_reuse = x.width >= 4;
  while (part->code == ReplaceCode(carrier) && part->immediates[0] != lane) {
    part = part->operands[0];
  }
  Node* scalar = nullptr;
  if (part->code == kVectorConst) {
    scalar = scalars_.Constant(carrier, LaneOf(part, lane, x.width));
  } else if (can_reuse && (part->code == ReplaceCode(carrier) ||
                           part->code == SplatCode(carrier))) {
    scalar = part->operands.back();
  } else {
    scalar = nodes_.Pure(ExtractCode(carrier), TypeOf(carrier), {part},
                         {static_cast<uint64_t>(lane)});
  }
  return carrier == x.element ? scalar
                              : scalars_.Cast(x.element, carrier, scalar);
}

Value Lanes::Insert(Value x, int lane, Node* scalar) {
  if (x.lanes == 1) return ScalarValue(x.element, scalar);
  const DType carrier = CarrierOf(x);
  if (x.element == DType::kBool) {
    scalar = scalars_.Apply(Op::kNeg, carrier,
                            {scalars_.Cast(carrier, x.element, scalar)});
  }
  Node*& part = x.parts[lane * x.width / kPartBytes];
  lane %= kPartBytes / x.width;
  part = LoadedBytes(scalar) == x.width && nodes_.CanReload(scalar)
             ? nodes_.Load(Plus(kLoadLane, Log2(x.width)), ValueType::kV128,
                           AddressOf(scalar), lane, part)
             : nodes_.Pure(ReplaceCode(carrier), ValueType::kV128,
                           {part, scalar}, {static_cast<uint64_t>(lane)});
  return x;
}

Node* Lanes::Mix(Node* a, Node* b, Bytes picks) {
  bool is_identity = true;
  bool moves_words = true;
  for (int at = 0; at < kPartBytes; ++at) {
    is_identity &= picks[at] == at;
    moves_words &= picks[at] == picks[at / 4 * 4] / 4 * 4 + at % 4;
  }
  if (is_identity) return a;
  const auto words = std::bit_cast<Immediates>(picks);
  // V8 builds the mask of an unusual shuffle each time; this one is hoisted.
  if (a == b && !moves_words) {
    return Part(kSwizzle,
                {a, nodes_.Pure(kVectorConst, ValueType::kV128, {}, words)});
  }
  return nodes_.Pure(kShuffle, ValueType::kV128, {a, b}, words);
}

Operands Lanes::PickBytes(const Operands& parts, absl::Span<const int> picks) {
  Operands result;
  for (size_t start = 0; start < picks.size(); start += kPartBytes) {
    const auto wanted = picks.subspan(start, kPartBytes);
    Operands sources;
    for (const int pick : wanted) {
      Node* source = parts[pick / kPartBytes];
      if (std::ranges::count(sources, source) == 0) sources.push_back(source);
    }
    // Each round adds the bytes of one more source to those that are in place.
    Node* part = sources[0];
    for (size_t k = sources.size() == 1 ? 0 : 1; k < sources.size(); ++k) {
      Bytes order;
      std::iota(order.begin(), order.end(), 0);
      for (size_t at = 0; at < wanted.size(); ++at) {
        const Node* source = parts[wanted[at] / kPartBytes];
        if (k <= 1 && source == sources[0]) {
          order[at] = wanted[at] % kPartBytes;
        } else if (source == sources[k]) {
          order[at] = kPartBytes + wanted[at] % kPartBytes;
        }
      }
      part = Mix(part, sources[k], order);
    }
    result.push_back(part);
  }
  return result;
}

Value Lanes::Shuffle(Value a, Value b, absl::Span<const int64_t> picks) {
  const int lanes = a.lanes;
  if (picks.size() == 1) {
    return ScalarValue(a.element, Extract(picks[0] < lanes ? a : b,
                                          static_cast<int>(picks[0] % lanes)));
  }
  if (lanes == 1) {
    a = Splat(a.element, a.parts[0], 2);
    b = Splat(b.element, b.parts[0], 2);
  }
  b = Resize(b, a.width, true);
  const auto second = static_cast<int>(kPartBytes * a.parts.size());
  std::vector<int> bytes;
  for (const int64_t pick : picks) {
    for (int k = 0; k < a.width; ++k) {
      bytes.push_back((pick < lanes ? 0 : second) +
                      static_cast<int>(pick % lanes) * a.width + k);
    }
  }
  a.parts.insert(a.parts.end(), b.parts.begin(), b.parts.end());
  return {a.element, static_cast<int>(picks.size()), a.width,
          PickBytes(a.parts, bytes)};
}

Value Lanes::Slice(const Value& x, int first, int count) {
  if (count == x.lanes) return x;
  std::vector<int64_t> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return Shuffle(x, x, picks);
}

Value Lanes::Widen(const Value& x, bool is_signed) {
  Value wide = {x.element, x.lanes, 2 * x.width};
  for (int k = 0; k < PartCount(wide.bytes()); ++k) {
    Node* part = x.parts[k / 2];
    const bool is_loaded =
        (part->code == kLoad64Zero && k == 0) || part->code == kVectorLoad;
    wide.parts.push_back(
        is_loaded && nodes_.CanReload(part)
            ? nodes_.Load(
                  Plus(kLoadExtend, 2 * Log2(x.width) + (is_signed ? 0 : 1)),
                  ValueType::kV128, Past(AddressOf(part), k % 2 * 8))
            : Part(Plus(OnLanes(kExtendLow, wide.width),
                        k % 2 + (is_signed ? 0 : 2)),
                   {part}));
  }
  return wide;
}

Value Lanes::Narrow(Value x, int width) {
  const auto pick_low_bytes = [&](int kept) {
    std::vector<int> picks;
    picks.reserve(static_cast<size_t>(x.lanes) * kept);
    for (int at = 0; at < x.lanes * kept; ++at) {
      picks.push_back(at / kept * x.width + at % kept);
    }
    x.parts = PickBytes(x.parts, picks);
    x.width = kept;
  };
  if (x.width == 8) pick_low_bytes(4);
  if (x.parts.size() == 1) pick_low_bytes(width);
  if (x.width == width) return x;
  // The instruction saturates, so the lanes must fit already.
  const bool is_mask = x.element == DType::kBool;
  for (Node*& part : x.parts) {
    if (!is_mask) {
      part = Part(kVectorAnd, {part, Repeat(LaneMask(width), x.width)});
    }
  }
  while (x.width > width) {
    x.width /= 2;
    Operands halves;
    for (size_t k = 0; k < x.parts.size(); k += 2) {
      halves.push_back(
          Part(Plus(OnLanes(kNarrow, x.width), is_mask ? 0 : 1),
               {x.parts[k], x.parts[std::min(k + 1, x.parts.size() - 1)]}));
    }
    x.parts = std::move(halves);
  }
  return x;
}

Value Lanes::Resize(Value x, int width, bool is_signed) {
  if (x.width == width) return x;
  const std::optional<uint64_t> known = KnownLane(x.parts[0], x.width);
  if (known && std::ranges::count(x.parts, x.parts[0]) == std::ssize(x.parts)) {
    const Scalar lane = {IntegerType(8 * x.width, is_signed), *known};
    x.width = width;
    x.parts.assign(PartCount(x.bytes()), Repeat(lane.ToInt(), width));
    return x;
  }
  if (x.width > width) return Narrow(std::move(x), width);
  while (x.width < width) x = Widen(x, is_signed);
  return x;
}

Value Lanes::ToBytes(Value x) {
  if (x.element != DType::kBool || x.lanes == 1) return x;
  x = Resize(x, 1, true);
  for (Node*& part : x.parts) part = Part(kVectorAnd, {part, Repeat(1, 1)});
  x.element = DType::kU8;
  return x;
}

Value Lanes::FromBytes(Value x) {
  if (x.element != DType::kBool) return x;
  for (Node*& part : x.parts) {
    part = Part(Plus(kLanesEq, kNe - kEq), {part, Repeat(0, 1)});
  }
  return x;
}

Value Lanes::Bitcast(DType element, int lanes, const Value& x) {
  if (lanes == 1 && x.lanes == 1) {
    return ScalarValue(element,
                       scalars_.Bitcast(element, x.element, x.parts[0]));
  }
  const Value result = {
      element, lanes == 1 ? 2 : lanes, ByteSize(element),
      (x.lanes == 1 ? Splat(x.element, x.parts[0], 2) : ToBytes(x)).parts};
  return lanes == 1 ? ScalarValue(element, Extract(result, 0))
                    : FromBytes(result);
}

Value Lanes::Load(DType element, int lanes, Address address, int count) {
  if (lanes == 1) {
    return ScalarValue(element, count > 0 ? scalars_.Load(element, address)
                                          : scalars_.Constant(element, 0));
  }
  Value x = {element, lanes, ByteSize(element)};
  x.parts.assign(PartCount(x.bytes()), nullptr);
  ForEachPiece(count * x.width, [&](int at, int size) {
    Node*& part = x.parts[at / kPartBytes];
    if (part == nullptr && size >= 4) {
      const Code code = size == 4   ? kLoad32Zero
                        : size == 8 ? kLoad64Zero
                                    : kVectorLoad;
      part = nodes_.Load(code, ValueType::kV128, Past(address, at));
    } else {
      part = nodes_.Load(Plus(kLoadLane, Log2(size)), ValueType::kV128,
                         Past(address, at), at % kPartBytes / size,
                         part != nullptr ? part : Repeat(0, 1));
    }
  });
  for (Node*& part : x.parts) {
    if (part == nullptr) part = Repeat(0, 1);
  }
  return FromBytes(std::move(x));
}

void Lanes::Store(Address address, const Value& x, int count) {
  if (x.lanes == 1) {
    if (count > 0) scalars_.Store(x.element, address, x.parts[0]);
    return;
  }
  const Value stored = ToBytes(x);
  ForEachPiece(count * stored.width, [&](int at, int size) {
    nodes_.Effect(
        size == kPartBytes ? kVectorStore : Plus(kStoreLane, Log2(size)),
        ValueType::kNone, {address.base, stored.parts[at / kPartBytes]},
        {Past(address, at).offset,
         static_cast<uint64_t>(at % kPartBytes / size)});
  });
}

}  // namespace kiln::wasm
