#include "compiler/driver/driver.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "compiler/driver/abi.h"
#include "compiler/driver/body.h"
#include "compiler/driver/cpu_check.h"
#include "compiler/driver/program.h"
#include "compiler/driver/routine.h"
#include "compiler/driver/short_forms.h"
#include "compiler/loops/builder.h"
#include "compiler/plan/plan.h"
#include "compiler/support/check.h"
#include "runtime/frame.h"
#include "runtime/kiln.h"

namespace kiln {
namespace {

using loops::LoopBuilder;
using loops::Reg;
using Role = loops::Function::Role;

Reg IsNull(LoopBuilder& b, Reg pointer) {
  return b.Apply(Op::kEq, {pointer, b.Int(kPointerType, 0)});
}

void ReturnIf(LoopBuilder& b, Reg condition, int32_t result) {
  b.If(condition, [&] { b.Return(b.Int(kI32Type, result)); });
}

Reg Element(LoopBuilder& b, Reg array, int64_t index) {
  return b.Offset(array, 8 * index);
}

Reg Failed(LoopBuilder& b, Reg fault) {
  return b.Apply(Op::kNe, {fault, b.Int(kI32Type, 0)});
}

std::string BoundsMessage(Dim symbol) {
  return absl::StrCat(
      "dimension \"", symbol.AsAtom()->name, "\" must be ",
      symbol.upper() == kNoUpperBound
          ? absl::StrCat("at least ", symbol.lower())
          : absl::StrCat("from ", symbol.lower(), " to ", symbol.upper()));
}

// Whatever may be called before NAME_init has checked the CPU is baseline code.
class EntryPointWriter {
 public:
  EntryPointWriter(Program& program, const Plan& plan, Driver& driver)
      : program_(program), plan_(plan), driver_(driver), abi_(driver.abi) {}

  void Write(const Body& body) {
    measure_ = WriteMeasure(body);
    WriteInit();
    WriteWorkspaceSizes();
    WriteOutputShapes();
    WriteRun(abi_.uses_heap ? WithHeap(body.routine) : body.routine);
    WriteReleaseOutputs();
    if (program_.target().family == Target::Family::kWasm) WriteWarmUp();
  }

 private:
  std::string Define(std::string name, Role role, bool exported,
                     absl::FunctionRef<void(LoopBuilder&)> write) {
    LoopBuilder b(std::move(name), role, abi_.pointer_bytes);
    write(b);
    loops::Function function = b.Finish();
    function.exported = exported;
    return program_.Add(std::move(function));
  }

  std::string Export(std::string_view suffix, Role role,
                     absl::FunctionRef<void(LoopBuilder&)> write) {
    return Define(EntryPoint(abi_, suffix), role, true, write);
  }

  // A frame that is enough for routines that need only the input symbols.
  Reg SymbolFrame(LoopBuilder& b, Reg dims) {
    const auto count = static_cast<int64_t>(abi_.symbols.size());
    const Reg frame = b.Stack(8 * (KILN_SLOT_SYMBOLS + count), 8);
    b.Store(Element(b, frame, KILN_SLOT_OVERFLOW), b.Int(kI64Type, 0));
    if (count > 0) {
      ReturnIf(b, IsNull(b, dims), KILN_INVALID_ARGUMENT);
      b.Copy(Element(b, frame, KILN_SLOT_SYMBOLS), dims, b.Index(8 * count));
    }
    return frame;
  }

  int32_t TooLarge() {
    return program_.Fault(KILN_INVALID_SIZE, nullptr,
                          "the workspace is too large for this target");
  }

  // Checks the symbols. Leaves the sizes of the activations and of one thread's
  // scratch in their slots.
  std::string WriteValidation() {
    Routine r(program_, "validate", Role::kBaseline);
    for (const Dim symbol : abi_.symbols) {
      r.NextStatement();
      const Reg value = r.Evaluate(symbol);
      const Reg below = r.b().Less(value, r.Int(symbol.lower()));
      const Reg above = r.b().Less(r.Int(symbol.upper()), value);
      r.FailIf(
          r.b().Apply(Op::kOr, {below, above}),
          program_.Fault(KILN_INVALID_SIZE, nullptr, BoundsMessage(symbol)));
    }
    Dim largest = 0;
    for (const Step& step : plan_.preconditions) {
      r.NextStatement();
      if (const auto* check = std::get_if<step::CheckSize>(&step.action)) {
        // Most are smaller than one that has been checked.
        const Dim size = check->size;
        if (size.lower() >= 0 && (largest - size).lower() >= 0) continue;
        if ((size - largest).lower() >= 0) largest = size;
        r.CheckSize(*check, step.origin);
        continue;
      }
      const auto& require = std::get<step::Require>(step.action);
      const Reg holds = r.Evaluate(require.condition, [](const Value&) -> Reg {
        KILN_BUG("a precondition has no loads");
      });
      r.Require(holds, require, step.origin);
    }
    r.Store(KILN_SLOT_ACTIVATIONS,
            r.EvaluateSize(plan_.activation_bytes, TooLarge()));
    int64_t fixed_scratch = 0;
    for (const Dim size : driver_.scratch_sizes) {
      fixed_scratch = std::max(fixed_scratch, size.AsConstant().value_or(0));
    }
    r.Store(KILN_SLOT_SCRATCH_STRIDE, r.Int(fixed_scratch));
    for (const Dim size : driver_.scratch_sizes) {
      if (size.upper() <= fixed_scratch) continue;
      r.NextStatement();
      const Reg bytes = r.EvaluateSize(size, TooLarge());
      r.Store(KILN_SLOT_SCRATCH_STRIDE,
              r.b().Max(r.Load(KILN_SLOT_SCRATCH_STRIDE), bytes));
    }
    return r.Finish();
  }

  // `i32 (dims, threads, sizes)`, as runtime/frame.c calls it.
  std::string WriteMeasure(const Body& body) {
    const std::string validate = WriteValidation();
    const int64_t frame_bytes = int64_t{8} * program_.slot_count();
    const int64_t before_activations =
        (frame_bytes + (int64_t{8} * body.context_slots) + KILN_ALIGNMENT - 1) /
        KILN_ALIGNMENT * KILN_ALIGNMENT;
    driver_.overhead_bytes = before_activations + KILN_ALIGNMENT;
    const int64_t room = MaxBytes(program_.target()) - driver_.overhead_bytes;

    const auto write = [&](LoopBuilder& b) {
      const Reg dims = b.AddParameter(kPointerType);
      const Reg threads_index = b.AddParameter(b.index_type());
      const Reg sizes = b.AddParameter(kPointerType);
      const auto number = [&](int64_t value) { return b.Int(kI64Type, value); };
      const Reg frame = SymbolFrame(b, dims);
      const Reg fault = b.Call(validate, {frame}, kI32Type);
      b.If(Failed(b, fault), [&] { b.Return(fault); });

      const Reg activations =
          b.Load(kI64Type, Element(b, frame, KILN_SLOT_ACTIVATIONS));
      const Reg stride =
          b.Load(kI64Type, Element(b, frame, KILN_SLOT_SCRATCH_STRIDE));
      const Reg threads = b.Cast(DType::kI64, threads_index);
      const Reg left = b.Sub(number(room), activations);
      ReturnIf(b, b.Less(left, stride), TooLarge());
      const loops::Variable scratch = b.NewVariable(stride);
      ReturnIf(b, b.Less(threads, number(0)), TooLarge());
      b.If(b.Less(number(1), threads), [&] {
        ReturnIf(b, b.Less(b.DivPositive(left, threads), stride), TooLarge());
        b.Set(scratch, b.Mul(stride, threads));
      });
      const Reg before_scratch = b.Add(number(before_activations), activations);
      const auto give = [&](int index, Reg value) {
        b.Store(Element(b, sizes, index), value);
      };
      give(KILN_SIZE_FRAME, number(frame_bytes));
      give(KILN_SIZE_BEFORE_ACTIVATIONS, number(before_activations));
      give(KILN_SIZE_BEFORE_SCRATCH, before_scratch);
      give(KILN_SIZE_SCRATCH_STRIDE, stride);
      give(KILN_SIZE_WORKSPACE, b.Add(b.Add(before_scratch, b.Get(scratch)),
                                      number(KILN_ALIGNMENT)));
      b.Return(b.Int(kI32Type, 0));
    };
    return Define(program_.NewName("measure"), Role::kBaseline, false, write);
  }

  void WriteInit() {
    Export(kInitSuffix, Role::kBaseline, [&](LoopBuilder& b) {
      const Reg model = b.AddParameter(kPointerType);
      const Reg weights = b.AddParameter(kPointerType);
      const Reg size = b.AddParameter(b.index_type());
      ReturnIf(b, IsNull(b, model), KILN_INVALID_ARGUMENT);
      for (int i = 0; i < kModelBytes / 8; ++i) {
        b.Store(Element(b, model, i), b.Int(kI64Type, 0));
      }
      EmitCpuCheck(b, program_.target());
      b.Return(b.Call("kiln_accept_weights",
                      {model, weights, size, b.AddressOf(kWeightsHeaderSymbol)},
                      kI32Type));
    });
  }

  void WriteWorkspaceSizes() {
    const std::string for_threads = Export(
        kWorkspaceSizeForThreadsSuffix, Role::kBaseline, [&](LoopBuilder& b) {
          const Reg dims = b.AddParameter(kPointerType);
          const Reg threads = b.AddParameter(b.index_type());
          const Reg sizes = b.Stack(int64_t{8} * KILN_SIZE_COUNT, 8);
          b.If(Failed(b, b.Call(measure_, {dims, threads, sizes}, kI32Type)),
               [&] { b.Return(b.Index(0)); });
          const Reg total =
              b.Load(kI64Type, Element(b, sizes, KILN_SIZE_WORKSPACE));
          b.Return(b.Cast(b.index_type().element, total));
        });
    Export(kWorkspaceSizeSuffix, Role::kBaseline, [&](LoopBuilder& b) {
      const Reg dims = b.AddParameter(kPointerType);
      b.Return(b.Call(for_threads, {dims, b.Index(1)}, b.index_type()));
    });
  }

  void WriteOutputShapes() {
    Routine r(program_, "shapes", Role::kBaseline);
    for (const AbiTensor& tensor : abi_.output_tensors) {
      r.NextStatement();
      int64_t offset = tensor.shape_offset;
      for (const Dim extent : ShapeFields(tensor.type)) {
        r.b().Store(
            r.Field(KILN_SLOT_OUTPUTS, offset),
            r.Evaluate(extent.has_runtime_symbols() ? Dim(-1) : extent));
        offset += 8;
      }
    }
    const std::string store_shapes = r.Finish();
    Export(kOutputShapesSuffix, Role::kBaseline, [&](LoopBuilder& b) {
      const Reg dims = b.AddParameter(kPointerType);
      const Reg outputs = b.AddParameter(kPointerType);
      ReturnIf(b, IsNull(b, outputs), KILN_INVALID_ARGUMENT);
      const Reg sizes = b.Stack(int64_t{8} * KILN_SIZE_COUNT, 8);
      const Reg fault = b.Call(measure_, {dims, b.Index(1), sizes}, kI32Type);
      b.If(Failed(b, fault), [&] {
        const Reg mask = b.Int(kI32Type, (1 << KILN_STATUS_BITS) - 1);
        b.Return(b.Apply(Op::kAnd, {fault, mask}));
      });
      const Reg frame = SymbolFrame(b, dims);
      b.Store(Element(b, frame, KILN_SLOT_OUTPUTS), outputs);
      b.Return(b.Call(store_shapes, {frame}, kI32Type));
    });
  }

  std::string WithHeap(const std::string& body) {
    const Target& target = program_.target();
    const bool has_malloc =
        target.hosted || target.family == Target::Family::kWasm;
    Routine r(program_, "with_heap");
    r.Propagate(
        r.b().Call(has_malloc ? "kiln_heap_enter_hosted" : "kiln_heap_enter",
                   {r.frame(), r.b().AddressOf(body)}, kI32Type));
    return r.Finish();
  }

  // Visits the pointer of each output that a run allocates.
  void ForEachAllocatedOutput(LoopBuilder& b, Reg outputs,
                              absl::FunctionRef<void(Reg field)> visit) {
    b.If(b.Apply(Op::kNot, {IsNull(b, outputs)}), [&] {
      for (const AbiTensor& tensor : abi_.output_tensors) {
        if (tensor.allocated_by_run) {
          visit(b.Offset(outputs, tensor.pointer_offset));
        }
      }
    });
  }

  void WriteRun(const std::string& body) {
    Export(kRunSuffix, Role::kBaseline, [&](LoopBuilder& b) {
      const Reg model = b.AddParameter(kPointerType);
      const Reg inputs = b.AddParameter(kPointerType);
      const Reg outputs = b.AddParameter(kPointerType);
      const Reg workspace = b.AddParameter(kPointerType);
      const Reg options = b.AddParameter(kPointerType);
      ForEachAllocatedOutput(b, outputs, [&](Reg field) {
        b.Store(field, b.Int(kPointerType, 0));
      });
      b.Return(b.Call(
          "kiln_execute",
          {model, inputs, outputs, workspace, options, b.AddressOf(measure_),
           b.AddressOf(body), b.AddressOf(Program::kMessages),
           b.AddressOf(kWeightsHeaderSymbol)},
          kI32Type));
    });
  }

  void WriteReleaseOutputs() {
    Export(kReleaseOutputsSuffix, Role::kBaseline, [&](LoopBuilder& b) {
      ForEachAllocatedOutput(b, b.AddParameter(kPointerType), [&](Reg field) {
        b.Call("kiln_heap_release_output", {field});
      });
      b.Return();
    });
  }

  // An engine starts with slow code, optimises in the background what has been
  // called often, and never replaces a call that is under way. Empty calls let
  // it do so while the weights arrive.
  void WriteWarmUp() {
    constexpr int64_t kCalls = 4096;
    Export(kWarmUpSuffix, Role::kBaseline, [&](LoopBuilder& b) {
      const Reg null = b.Int(kPointerType, 0);
      b.For(b.Index(0), b.Index(kCalls), 1, [&](Reg) {
        for (const loops::Function& kernel : program_.module().functions) {
          if (kernel.role != Role::kKernel) continue;
          b.Call(kernel.name, {null, b.Index(0), b.Index(0), null});
        }
      });
      b.Return();
    });
  }

  Program& program_;
  const Plan& plan_;
  Driver& driver_;
  const Abi& abi_;
  std::string measure_;
};

}  // namespace

Driver GenerateDriver(const Plan& plan, Abi abi, const Target& target,
                      KernelHooks hooks, Weights& weights) {
  Driver driver{.abi = std::move(abi)};
  Program program(target, driver.abi.symbols);
  weights.MixIntoIdentity(driver.abi.name);
  const Body body = GenerateBody(program, plan, hooks, weights, driver);
  EntryPointWriter(program, plan, driver).Write(body);
  driver.module = program.Finish();
  AddShortForms(driver.abi, driver.module);
  return driver;
}

}  // namespace kiln
