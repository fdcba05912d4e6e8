#ifndef KILN_COMPILER_LOOPS_IR_H_
#define KILN_COMPILER_LOOPS_IR_H_

// The loop IR: structured control flow, typed SSA registers with explicit
// vector widths, and mutable variables for what loops carry.

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/graph/dtype.h"
#include "compiler/graph/scalar_op.h"

namespace kiln::loops {

// An element is bool, an integer of 8 to 64 bits, f32 or f64; or f16, only to
// be loaded, stored, bitcast, or cast to and from f32 on targets that can.
struct Type {
  DType element = DType::kI64;
  int lanes = 1;
  bool pointer = false;

  static Type Pointer() { return {DType::kU8, 1, true}; }
  bool operator==(const Type&) const = default;
};

// A register, defined once. It is visible in the rest of its block.
struct Reg {
  int id = -1;
  Type type;

  explicit operator bool() const { return id >= 0; }
};

// LoopBuilder's method of the same name says what each does.
enum class Opcode : uint8_t {
  kConstant,
  kApply,
  kSplat,
  kIota,
  kExtract,
  kInsert,
  kShuffle,
  kReduceLanes,
  kDot,
  kLoad,
  kStore,
  kLoadPartial,
  kStorePartial,
  kOffset,
  kStack,
  kPrefetch,
  kCopy,
  kVariable,
  kGet,
  kSet,
  kFor,
  kWhile,
  kIf,
  kCall,
  kCallIndirect,
  kReturn,
  kAddressOf,
  kAccumulate,
  kFence,
  kLookUp,
};

enum class DotKind : uint8_t {
  kExact,
  // May saturate where two neighbouring products of bytes do not add up to an
  // i16. With relaxed SIMD, the engine also decides whether `a` is signed.
  kSmall,
  kShort,  // adds pairs of i8 by u8 below 128 into i16, and promises they fit
  // Each four sums are a 2x2 matrix, of the two rows of eight i8 under them in
  // one operand by the two such columns in the other.
  kMatrix,
};

struct Instruction;
using Block = std::vector<Instruction>;

struct Instruction {
  Opcode opcode = Opcode::kConstant;
  Op op = Op::kConstant;  // of kApply and kReduceLanes
  Reg result;             // a kFor's is its counter
  std::vector<Reg> operands;
  std::vector<int64_t> immediates;
  std::string symbol;
  std::vector<Block> blocks;
};

struct Function {
  enum class Role : uint8_t {
    kKernel,    // optimised for speed, and never inlined
    kDriver,    // straight-line glue, where compile time and size matter more
    kBaseline,  // a driver that any CPU of the architecture can run
  };
  std::string name;
  Role role = Role::kKernel;
  bool exported = false;
  std::vector<Reg> parameters;
  std::vector<Type> results;  // none or one
  Block body;
  int register_count = 0;
};

// Read-only bytes. Each relocation puts a symbol's address at an offset.
struct Data {
  struct Relocation {
    int64_t offset;
    std::string symbol;
  };
  std::string name;
  std::string bytes;
  int alignment = 1;
  bool exported = false;
  std::vector<Relocation> relocations;
};

// A symbol that is used but not defined here comes from runtime/, or else is
// left for the linker.
struct Module {
  std::vector<Function> functions;
  std::vector<Data> data;
};

}  // namespace kiln::loops

#endif  // KILN_COMPILER_LOOPS_IR_H_
