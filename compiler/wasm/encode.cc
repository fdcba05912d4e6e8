#include "compiler/wasm/encode.h"

#include <bit>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "compiler/wasm/bytes.h"
#include "compiler/wasm/lanes.h"
#include "compiler/wasm/order.h"

namespace kiln::wasm {
namespace {

void AppendCode(std::string& out, Code code) {
  if (code < kSimdBase) {
    out += static_cast<char>(code);
    return;
  }
  out += code < kMiscBase ? '\xfd' : '\xfc';
  AppendUnsigned(out, code - (code < kMiscBase ? kSimdBase : kMiscBase));
}

// How far the 64-bit form of an instruction is from the 32-bit one.
int DistanceToWide(Code code) {
  if (code >= kEqz && code <= kGeU) return 11;
  if (code >= kFloatEq && code <= kFloatLe) return 6;
  if (code >= kAdd && code <= kShrU) return 18;
  return code >= kFloatAbs && code <= kFloatDiv ? 14 : 0;
}

void AppendConstant(std::string& out, ValueType type, uint64_t bits) {
  AppendCode(out, Plus(kConst, Rank(type)));
  if (type == ValueType::kF32 || type == ValueType::kF64) {
    AppendFixed(out, bits, IsWide(type) ? 8 : 4);
  } else {
    AppendSigned(out, static_cast<int64_t>(bits));
  }
}

void AppendLocals(std::string& out, absl::Span<const ValueType> locals) {
  std::vector<std::pair<int, ValueType>> runs;
  for (const ValueType type : locals) {
    if (runs.empty() || runs.back().second != type) runs.emplace_back(0, type);
    ++runs.back().first;
  }
  AppendUnsigned(out, runs.size());
  for (const auto& [count, type] : runs) {
    AppendUnsigned(out, count);
    out += static_cast<char>(type);
  }
}

void AppendNode(const Node& node, const Nodes& nodes, Definition& function) {
  std::string& out = function.bytes;
  const Code code = node.code;
  const auto [first, second] = node.immediates;
  const auto refer = [&](Reference::Kind kind) {
    function.references.push_back(
        {out.size(), kind, nodes.symbols()[node.immediates[0]]});
  };
  if (code == kConst) {
    AppendConstant(out, node.type, first);
    return;
  }
  if (const auto word = KnownLane(&node, 4)) {  // takes half the bytes or less
    AppendConstant(out, ValueType::kI32, static_cast<int32_t>(*word));
    AppendCode(out, Plus(kSplat, 2));
    return;
  }
  const bool is_wide = !node.operands.empty() && IsWide(node.operands[0]->type);
  AppendCode(out, code == kAddress
                      ? kConst
                      : Plus(code, is_wide ? DistanceToWide(code) : 0));
  if (IsLoad(code) || IsStore(code)) {
    out += '\0';  // no promise of alignment
    AppendUnsigned(out, first);
    if (code >= kLoadLane && code < kLoad32Zero) AppendUnsigned(out, second);
  } else if (code == kVectorConst || code == kShuffle) {
    AppendFixed(out, first, 8);
    AppendFixed(out, second, 8);
  } else if (code == kLoop || code == kIf) {
    out += static_cast<char>(ValueType::kNone);
  } else if (code == kCall || code == kAddress) {
    refer(code == kCall ? Reference::Kind::kCallee
                        : Reference::Kind::kConstant);
  } else if (code == kCallIndirect) {
    refer(Reference::Kind::kType);
    out += '\0';
  } else if (code == kMemoryCopy) {
    out.append(2, '\0');
  } else if (code == kBr || code == kBrIf || code == kGlobalGet ||
             code == kGlobalSet || code == kMemoryFill ||
             (code >= kExtract8 && code <= kLastReplace)) {
    AppendUnsigned(out, first);
  }
}

}  // namespace

std::string Signature(absl::Span<const ValueType> parameters,
                      ValueType result) {
  std::string out = "\x60";
  AppendUnsigned(out, parameters.size());
  for (const ValueType type : parameters) out += static_cast<char>(type);
  AppendUnsigned(out, result == ValueType::kNone ? 0 : 1);
  if (result != ValueType::kNone) out += static_cast<char>(result);
  return out;
}

Definition Encode(const Nodes& nodes, ValueType result) {
  Steps steps = Order(nodes);
  ShareLocals(steps);
  const absl::Span<const ValueType> locals = steps.locals;
  Definition function = {
      Signature(locals.first(steps.parameter_count), result)};
  std::string& out = function.bytes;
  AppendLocals(out, locals.subspan(steps.parameter_count));
  if (!steps.list.empty() && steps.list.back().code == kReturn) {
    steps.list.pop_back();
  } else if (result != ValueType::kNone) {
    steps.list.push_back({kUnreachable});
  }
  for (size_t at = 0; at < steps.list.size(); ++at) {
    const Step& step = steps.list[at];
    if (step.code == kConst && at + 1 < steps.list.size() &&
        steps.list[at + 1].code == kMul &&
        std::has_single_bit(step.node->immediates[0])) {
      const ValueType type = step.node->type;
      AppendConstant(out, type, std::countr_zero(step.node->immediates[0]));
      AppendCode(out, Plus(kShl, IsWide(type) ? DistanceToWide(kShl) : 0));
      ++at;
    } else if (step.node != nullptr && step.local < 0) {
      AppendNode(*step.node, nodes, function);
    } else {
      AppendCode(out, step.code);
      if (step.local >= 0) AppendUnsigned(out, step.local);
    }
  }
  AppendCode(out, kEnd);
  return function;
}

}  // namespace kiln::wasm
