// Goes through the loop IR, and makes the nodes for each instruction.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/loops/text.h"
#include "compiler/support/check.h"
#include "compiler/support/status.h"
#include "compiler/wasm/encode.h"
#include "compiler/wasm/runtime.h"
#include "compiler/wasm/vectors.h"
#include "compiler/wasm/wasm.h"

namespace kiln::wasm {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Reg;
using Signatures = absl::flat_hash_map<std::string, std::string>;

constexpr int kStackAlignment = 16;

DType ElementOf(loops::Type type) {
  return type.pointer ? DType::kU32 : type.element;
}

std::vector<ValueType> TypesOf(absl::Span<const Reg> scalars) {
  std::vector<ValueType> types;
  for (const Reg& reg : scalars) types.push_back(TypeOf(ElementOf(reg.type)));
  return types;
}

ValueType ResultOf(const loops::Function& function) {
  return function.results.empty() ? ValueType::kNone
                                  : TypeOf(ElementOf(function.results[0]));
}

void ForEachInside(absl::Span<const loops::Block> blocks,
                   absl::FunctionRef<void(const Instruction&)> visit) {
  for (const loops::Block& block : blocks) {
    for (const Instruction& instruction : block) {
      visit(instruction);
      ForEachInside(instruction.blocks, visit);
    }
  }
}

// Or else leaves the function, or makes a call.
bool MayWriteMemory(const Instruction& in) {
  return in.opcode == Opcode::kStore || in.opcode == Opcode::kStorePartial ||
         in.opcode == Opcode::kCopy || in.opcode == Opcode::kCall ||
         in.opcode == Opcode::kCallIndirect || in.opcode == Opcode::kReturn;
}

class Lowering {
 public:
  Lowering(const loops::Function& function, const Target& target,
           const Signatures& signatures, Object& object)
      : function_(function),
        signatures_(signatures),
        object_(object),
        nodes_(TypesOf(function.parameters)),
        ints_(nodes_),
        lanes_(nodes_),
        vectors_(nodes_, target.Has(kRelaxedDot)),
        values_(function.register_count),
        addresses_(function.register_count),
        variables_(function.register_count) {}

  absl::StatusOr<Definition> Run() {
    for (int i = 0; const Reg& parameter : function_.parameters) {
      values_[parameter.id] =
          ScalarValue(ElementOf(parameter.type), nodes_.Get(i++));
    }
    MakeFrame();
    if (LowerBlock(function_.body)) LeaveFrame();
    KILN_RETURN_IF_ERROR(wrong_call_);
    return Encode(nodes_, ResultOf(function_));
  }

 private:
  // Gives each kStack its value.
  void MakeFrame() {
    std::vector<std::pair<int, int64_t>> slots;
    bool makes_calls = false;
    int64_t size = 0;
    int64_t alignment = kStackAlignment;
    ForEachInside({&function_.body, 1}, [&](const Instruction& in) {
      makes_calls |= in.opcode == Opcode::kCall ||
                     in.opcode == Opcode::kCallIndirect || in.op == Op::kRem;
      if (in.opcode != Opcode::kStack) return;
      alignment = std::max(alignment, in.immediates[1]);
      size += -size & (in.immediates[1] - 1);
      slots.emplace_back(in.result.id, size);
      size += in.immediates[0];
    });
    if (slots.empty()) return;
    Node* top = nodes_.Effect(kGlobalGet, ValueType::kI32, {});
    Node* frame = ints_.Binary(kAnd, ints_.Sub(top, ints_.I32(size)),
                               ints_.I32(-alignment));
    if (makes_calls) {
      stack_before_ = top;
      nodes_.Effect(kGlobalSet, ValueType::kNone, {frame});
    }
    for (const auto& [id, offset] : slots) {
      values_[id] =
          ScalarValue(DType::kU32, ints_.Add(frame, ints_.I32(offset)));
    }
  }

  void LeaveFrame() {
    if (stack_before_ == nullptr) return;
    nodes_.Effect(kGlobalSet, ValueType::kNone, {stack_before_});
  }

  Node* Scalar(Reg reg) const { return values_[reg.id].parts[0]; }

  Address Unfolded(Reg pointer) const {
    const Address known = addresses_[pointer.id];
    return known.base != nullptr ? known : Address{Scalar(pointer)};
  }
  Address AddressIn(Reg pointer) { return ints_.Fold(Unfolded(pointer)); }

  // Returns whether control can reach the end.
  bool LowerBlock(const loops::Block& block) {
    for (const Instruction& instruction : block) {
      if (std::optional<Value> result = Lower(instruction)) {
        values_[instruction.result.id] = *std::move(result);
      }
    }
    return block.empty() || block.back().opcode != Opcode::kReturn;
  }

  std::optional<Value> Lower(const Instruction& in) {
    const DType element = ElementOf(in.result.type);
    const int lanes = in.result.type.lanes;
    const std::vector<int64_t>& n = in.immediates;
    const auto x = [&](int k) -> const Value& {
      return values_[in.operands[k].id];
    };
    const auto scalar = [&](int k) { return Scalar(in.operands[k]); };
    switch (in.opcode) {
      case Opcode::kConstant:
        return lanes_.Constant(element, lanes, [&](int) { return n[0]; });
      case Opcode::kIota:
        return lanes_.Constant(element, lanes, [&](int lane) {
          return kiln::Scalar::FromInt(element, lane).bits;
        });
      case Opcode::kApply:
        return Apply(in);
      case Opcode::kSplat:
        return lanes_.Splat(element, scalar(0), lanes);
      case Opcode::kExtract:
        return lanes_.Slice(x(0), static_cast<int>(n[0]), 1);
      case Opcode::kInsert:
        return lanes_.Insert(x(0), static_cast<int>(n[0]), scalar(1));
      case Opcode::kShuffle:
        return lanes_.Shuffle(x(0), x(1), n);
      case Opcode::kReduceLanes:
        return vectors_.ReduceLanes(in.op, x(0));
      case Opcode::kDot:
        return vectors_.Dot(static_cast<loops::DotKind>(n[0]), x(0), x(1),
                            x(2));
      case Opcode::kAccumulate:
        return vectors_.Apply(Op::kMulAdd, {x(1), x(2), x(0)});
      case Opcode::kFence:
        return x(0);
      case Opcode::kLookUp:
        KILN_BUG("WebAssembly looks bytes up one by one");
      case Opcode::kOffset:
        return Offset(in);
      case Opcode::kAddressOf:
        return ScalarValue(element, nodes_.Pure(kAddress, ValueType::kI32, {},
                                                {nodes_.Symbol(in.symbol)}));
      case Opcode::kLoad:
        return lanes_.Load(element, lanes, AddressIn(in.operands[0]), lanes);
      case Opcode::kLoadPartial:
        return LoadPartial(element, lanes, AddressIn(in.operands[0]),
                           scalar(1));
      case Opcode::kGet:
        return Get(variables_[in.operands[0].id], element, lanes);
      case Opcode::kCall:
      case Opcode::kCallIndirect:
        return Call(in);
      case Opcode::kStore:
        lanes_.Store(AddressIn(in.operands[0]), x(1), x(1).lanes);
        break;
      case Opcode::kStorePartial:
        ForEachCount(scalar(2), x(1).lanes, [&](int count) {
          lanes_.Store(AddressIn(in.operands[0]), x(1), count);
        });
        break;
      case Opcode::kCopy:
        Copy(in.operands[0], in.operands[1], scalar(2));
        break;
      case Opcode::kVariable:
        variables_[in.result.id] = NewVariables(x(0));
        break;
      case Opcode::kSet:
        Set(variables_[in.operands[0].id], x(1));
        break;
      case Opcode::kFor:
        For(in);
        break;
      case Opcode::kWhile:
        While(in);
        break;
      case Opcode::kIf:
        nodes_.If(
            scalar(0), [&] { LowerBlock(in.blocks[0]); },
            [&] { LowerBlock(in.blocks[1]); });
        break;
      case Opcode::kReturn:
        LeaveFrame();
        nodes_.Effect(kReturn, ValueType::kNone,
                      in.operands.empty() ? Operands() : x(0).parts);
        break;
      case Opcode::kStack:
      case Opcode::kPrefetch:
        break;
    }
    return std::nullopt;
  }

  Value Apply(const Instruction& in) {
    absl::InlinedVector<Value, 3> x;
    for (const Reg& operand : in.operands) x.push_back(values_[operand.id]);
    const DType element = ElementOf(in.result.type);
    if (in.op == Op::kCast) return vectors_.Cast(element, x[0]);
    if (in.op == Op::kBitcast) {
      return lanes_.Bitcast(element, in.result.type.lanes, x[0]);
    }
    return in.op == Op::kDiv && !in.immediates.empty()
               ? vectors_.DivPositive(x[0], x[1])
               : vectors_.Apply(in.op, x);
  }

  // A constant of any size can be an access's offset, if it cannot wrap.
  Value Offset(const Instruction& in) {
    const int64_t bytes = Known(Scalar(in.operands[1])).value_or(-1);
    if (in.immediates.empty() && bytes >= 0) {
      Address& address = addresses_[in.result.id] = Unfolded(in.operands[0]);
      address.offset += bytes;
    }
    return ScalarValue(
        DType::kU32, ints_.Add(Scalar(in.operands[0]), Scalar(in.operands[1])));
  }

  Value AsKept(const Value& x) {
    return lanes_.Resize(x, UsualWidth(x.element, x.lanes), true);
  }

  std::vector<int> NewVariables(const Value& initial) {
    std::vector<int> parts;
    for (Node* part : AsKept(initial).parts) {
      parts.push_back(nodes_.NewVariable(part));
    }
    return parts;
  }

  Value Get(absl::Span<const int> parts, DType element, int lanes) {
    Value x = {element, lanes, UsualWidth(element, lanes)};
    for (const int part : parts) x.parts.push_back(nodes_.Get(part));
    return x;
  }

  void Set(absl::Span<const int> parts, const Value& x) {
    for (int k = 0; Node* part : AsKept(x).parts) nodes_.Set(parts[k++], part);
  }

  // Branches to the case of `count`, as clamped to 0..lanes.
  void ForEachCount(Node* count, int lanes, absl::FunctionRef<void(int)> body) {
    if (lanes == 0) {
      body(0);
      return;
    }
    nodes_.If(
        ints_.Compare(kLeS, ints_.I32(lanes), count), [&] { body(lanes); },
        [&] { ForEachCount(count, lanes - 1, body); });
  }

  Value LoadPartial(DType element, int lanes, Address address, Node* count) {
    const std::vector<int> parts =
        NewVariables(lanes_.Constant(element, lanes, [](int) { return 0; }));
    ForEachCount(count, lanes, [&](int loaded) {
      Set(parts, lanes_.Load(element, lanes, address, loaded));
    });
    return Get(parts, element, lanes);
  }

  // Engines make a call for the instruction.
  void Copy(Reg to, Reg from, Node* bytes) {
    constexpr int64_t kMostInline = 64;
    const int64_t size = Known(bytes).value_or(-1);
    if (size < 0 || size > kMostInline) {
      nodes_.Effect(kMemoryCopy, ValueType::kNone,
                    {Scalar(to), Scalar(from), bytes});
      return;
    }
    const auto count = static_cast<int>(size);
    lanes_.Store(
        AddressIn(to),
        lanes_.Load(DType::kU8, std::max(count, 1), AddressIn(from), count),
        count);
  }

  std::optional<Value> Call(const Instruction& in) {
    const bool is_indirect = in.opcode == Opcode::kCallIndirect;
    const auto arguments =
        absl::MakeConstSpan(in.operands).subspan(is_indirect ? 1 : 0);
    Operands operands;
    for (const Reg& argument : arguments) operands.push_back(Scalar(argument));
    const DType element = ElementOf(in.result.type);
    ValueType type = in.result ? TypeOf(element) : ValueType::kNone;
    const auto signature = [&] { return Signature(TypesOf(arguments), type); };
    Node* result = nullptr;
    if (is_indirect) {
      operands.push_back(Scalar(in.operands[0]));
      result = nodes_.Effect(kCallIndirect, type, operands,
                             {nodes_.Symbol(signature())});
    } else if (in.symbol == "memset" || in.symbol == "memcpy") {
      nodes_.Effect(in.symbol == "memset" ? kMemoryFill : kMemoryCopy,
                    ValueType::kNone, operands);
      result = operands[0];
    } else {
      const auto defined = signatures_.find(in.symbol);
      const std::string& wanted =
          defined != signatures_.end()
              ? defined->second
              : object_.imports.emplace(in.symbol, signature()).first->second;
      // A caller may ignore a result.
      if (!in.result && wanted.back() != 0) {
        type = static_cast<ValueType>(wanted.back());
      }
      if (signature() != wanted) {
        wrong_call_ = absl::InternalError(absl::StrCat(
            function_.name, " calls ", in.symbol, " with the wrong signature"));
      }
      result = nodes_.Effect(kCall, type, operands, {nodes_.Symbol(in.symbol)});
    }
    if (!in.result) return std::nullopt;
    return ScalarValue(element, result);
  }

  void Loop(const Instruction& loop, std::vector<int> assigned,
            Nodes::Body body) {
    bool writes_memory = false;
    ForEachInside(loop.blocks, [&](const Instruction& in) {
      writes_memory |= MayWriteMemory(in);
      if (in.opcode != Opcode::kSet) return;
      const std::vector<int>& parts = variables_[in.operands[0].id];
      assigned.insert(assigned.end(), parts.begin(), parts.end());
    });
    nodes_.Loop(assigned, writes_memory, body);
  }

  void For(const Instruction& in) {
    Node* begin = Scalar(in.operands[0]);
    Node* end = Scalar(in.operands[1]);
    Node* step = ints_.Like(begin, in.immediates[0]);
    const auto body = [&](Node* counter) {
      values_[in.result.id] = ScalarValue(in.result.type.element, counter);
      LowerBlock(in.blocks[0]);
    };
    const auto rounds = [&] {
      if (Known(ints_.Compare(kLtS, ints_.Add(begin, step), end)) == 0) {
        body(begin);
        return;
      }
      const int counter = nodes_.NewVariable(begin);
      Loop(in, {counter}, [&] {
        body(nodes_.Get(counter));
        Node* last = nodes_.Get(counter);
        Node* next = ints_.Add(last, step);
        // V8 counts the rounds, and unrolls them all, only in this form.
        if (Known(begin) >= 0 && Known(end)) {
          nodes_.RepeatIf(ints_.Compare(kLtU, last, ints_.Sub(end, step)),
                          counter, next);
          return;
        }
        nodes_.Set(counter, next);
        nodes_.Forget(counter);
        nodes_.Effect(kBrIf, ValueType::kNone,
                      {ints_.Compare(kLtS, nodes_.Get(counter), end)});
      });
    };
    nodes_.If(ints_.Compare(kLtS, begin, end), rounds, [] {});
  }

  void While(const Instruction& in) {
    Loop(in, {}, [&] {
      LowerBlock(in.blocks[0]);
      Node* condition = Scalar(in.operands[0]);
      const uint64_t depth = nodes_.Decided(condition) ? 0 : 1;
      nodes_.If(
          condition,
          [&] {
            LowerBlock(in.blocks[1]);
            nodes_.Effect(kBr, ValueType::kNone, {}, {depth});
          },
          [] {});
    });
  }

  const loops::Function& function_;
  const Signatures& signatures_;
  Object& object_;
  Nodes nodes_;
  Integers ints_;
  Lanes lanes_;
  Vectors vectors_;
  // By register.
  std::vector<Value> values_;
  std::vector<Address> addresses_;
  std::vector<std::vector<int>> variables_;
  Node* stack_before_ = nullptr;
  absl::Status wrong_call_;
};

Definition Define(const loops::Data& data) {
  Definition definition = {.bytes = data.bytes, .alignment = data.alignment};
  for (const auto& [offset, symbol] : data.relocations) {
    definition.references.push_back(
        {static_cast<size_t>(offset), Reference::Kind::kWord, symbol});
  }
  std::ranges::sort(definition.references, {}, &Reference::position);
  return definition;
}

}  // namespace

absl::StatusOr<Object> Generate(const loops::Module& module,
                                const Target& target) {
  KILN_RETURN_IF_ERROR(loops::Verify(module));
  Signatures signatures(Runtime().imports.begin(), Runtime().imports.end());
  for (const auto& [name, definition] : Runtime().definitions) {
    if (!definition.signature.empty()) signatures[name] = definition.signature;
  }
  for (const loops::Function& function : module.functions) {
    signatures[function.name] =
        Signature(TypesOf(function.parameters), ResultOf(function));
  }
  Object object;
  for (const loops::Function& function : module.functions) {
    KILN_ASSIGN_OR_RETURN(object.definitions[function.name],
                          Lowering(function, target, signatures, object).Run());
  }
  for (const loops::Data& data : module.data) {
    object.definitions[data.name] = Define(data);
  }
  return object;
}

}  // namespace kiln::wasm
