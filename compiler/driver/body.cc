#include "compiler/driver/body.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/driver/abi.h"
#include "compiler/driver/kernel_cache.h"
#include "compiler/driver/operands.h"
#include "compiler/driver/program.h"
#include "compiler/driver/routine.h"
#include "compiler/driver/row_calls.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/traversal.h"
#include "compiler/kernels/kernel.h"
#include "compiler/plan/plan.h"
#include "runtime/frame.h"
#include "runtime/kiln.h"

namespace kiln {
namespace {

using loops::Reg;

constexpr char kTable[] = "kiln_driver_table";
// Writing an element takes about as long as this many operations.
constexpr int64_t kWorkPerElement = 8;

std::vector<Origin> OriginsOf(const Node& node) {
  std::vector<Origin> origins;
  absl::flat_hash_set<const Origin*> seen = {nullptr};
  const auto add = [&](const Node& part) {
    if (seen.insert(part.origin.get()).second) origins.push_back(*part.origin);
  };
  add(node);
  if (const auto* tiled = node.As<Tiled>()) {
    absl::c_for_each(tiled->body.nodes, add);
  }
  return origins;
}

// Calls of kernels go into a table, which the runtime walks: that is far less
// code, and less work for LLVM, than a call sequence for each. Any other step
// first flushes the entries that are waiting.
class BodyWriter {
 public:
  BodyWriter(Program& program, const Plan& plan, KernelHooks hooks,
             Weights& weights, Driver& driver)
      : program_(program),
        plan_(plan),
        hooks_(hooks),
        weights_(weights),
        driver_(driver),
        operands_(program, plan, driver.abi, weights),
        kernels_(program, weights) {}

  Body Write() {
    const std::string steps = WriteSteps(plan_.steps);
    Routine whole(program_, "body");
    whole.Call(operands_.FinishPrologue());
    whole.Call(steps);
    HandOverOutputs(whole);
    std::string bytes(reinterpret_cast<const char*>(table_.data()),
                      table_.size() * sizeof table_[0]);
    weights_.MixIntoIdentity(bytes);
    program_.module().data.push_back(
        {.name = kTable, .bytes = std::move(bytes), .alignment = 4});
    driver_.distinct_kernels = kernels_.size();
    return {whole.Finish(), context_slots_};
  }

 private:
  struct KernelCall {
    std::string function;
    Dim tasks;
    Dim work;
    std::vector<Operand> context;
    Dim scratch = 0;  // for each thread
  };

  struct Site {
    KernelSite description;
    std::vector<Operand> addresses;  // of its inputs, and then its outputs
  };

  Routine& r() { return *routine_; }
  loops::LoopBuilder& b() { return routine_->b(); }

  std::string WriteSteps(const Steps& steps) {
    Routine routine(program_, "steps");
    Routine* outer = std::exchange(routine_, &routine);
    operands_.ForgetRuntimeValues();
    for (const Step& step : steps) {
      origin_ = step.origin;
      const bool joins_table =
          std::holds_alternative<step::Compute>(step.action) ||
          std::holds_alternative<step::Copy>(step.action);
      if (!joins_table) Flush();
      const int slots = program_.slot_count();
      std::visit([&](const auto& action) { Write(action); }, step.action);
      if (!joins_table || program_.slot_count() != slots) r().NextStatement();
    }
    Flush();
    operands_.ForgetRuntimeValues();
    routine_ = outer;
    return routine.Finish();
  }

  Reg TableAddress(size_t word) {
    return b().Offset(b().AddressOf(kTable), static_cast<int64_t>(4 * word));
  }

  void CallThatMayStop(std::string function, absl::Span<const Reg> arguments) {
    FailIfStatusIs(
        b().Call(std::move(function), arguments, kI32Type), KILN_STOPPED,
        program_.Fault(KILN_STOPPED, nullptr, "the run was stopped"));
  }

  void Flush() {
    if (waiting_count_ == 0) return;
    const Reg arguments[] = {r().frame(), TableAddress(first_waiting_),
                             b().Int(kI32Type, waiting_count_)};
    if (program_.target().hosted) {
      CallThatMayStop("kiln_call_kernels_or_stop", arguments);
    } else {
      b().Call("kiln_call_kernels", arguments);
    }
    waiting_count_ = 0;
    r().NextStatement();
  }

  void AppendOperands(absl::Span<const Operand> operands) {
    for (const Operand& operand : operands) {
      table_.push_back(operand.slot);
      table_.push_back(operand.addend);
    }
    context_slots_ =
        std::max(context_slots_, static_cast<int>(operands.size()));
  }

  // Returns where the entry starts.
  size_t AppendEntry(const KernelCall& call) {
    // Beyond what the table holds, it matters only to a run that may stop.
    const bool may_be_sliced =
        program_.target().hosted && program_.target().pointer_bytes == 8;
    const Dim work = call.work.is_constant() && !may_be_sliced
                         ? Min(call.work, std::numeric_limits<int32_t>::max())
                         : call.work;
    const size_t start = table_.size();
    table_.push_back(operands_.FunctionSlot(call.function));
    table_.push_back(call.context.size());
    AppendOperands({operands_.Number(work, r()),
                    operands_.Number(call.tasks, r()),
                    operands_.Number(call.scratch, r())});
    AppendOperands(call.context);
    return start;
  }

  void Enqueue(const KernelCall& call) {
    const size_t start = AppendEntry(call);
    if (waiting_count_++ == 0) first_waiting_ = start;
  }

  Site SiteOf(std::string kernel, const Node& node,
              absl::Span<const Value> inputs) {
    Site site{{std::move(kernel), OriginsOf(node),
               node.outputs.empty() ? "" : node.output().TypeString()}};
    const auto add = [&](const Value& value, std::vector<PortTensor>& types) {
      types.push_back({value.constant() == nullptr ? "" : "weights",
                       value.dtype(), value.shape()});
      site.addresses.push_back(operands_.Address(value, r()));
    };
    for (const Value& value : inputs) add(value, site.description.inputs);
    for (const Value& value : node.outputs)
      add(value, site.description.outputs);
    return site;
  }

  void ShowOperands(const Site& site) {
    if (hooks_ != KernelHooks::kSitesAndOperands) return;
    const int64_t pointer_bytes = driver_.abi.pointer_bytes;
    const Reg addresses = b().Load(
        kPointerType,
        r().Field(KILN_SLOT_OPTIONS, OptionsOffset(OptionsField::kKernelUser,
                                                   driver_.abi.pointer_bytes)));
    const Reg sizes =
        b().Offset(addresses, std::ssize(site.addresses) * pointer_bytes);
    int64_t i = 0;
    for (const auto* types :
         {&site.description.inputs, &site.description.outputs}) {
      for (const PortTensor& type : *types) {
        const Dim bytes = Product(type.shape) * ByteSize(type.dtype);
        b().Store(b().Offset(addresses, i * pointer_bytes),
                  PointerAt(site.addresses[i], r()));
        b().Store(b().Offset(sizes, 4 * i),
                  b().Cast(DType::kI32, r().Evaluate(bytes)));
        ++i;
      }
    }
  }

  // Runs `call` between the hooks, if the bundle has them.
  void Instrumented(absl::FunctionRef<Site()> describe, Dim operations,
                    absl::FunctionRef<void()> call) {
    if (hooks_ == KernelHooks::kNone) return call();
    const Site site = describe();
    const int64_t index = std::ssize(driver_.abi.sites);
    driver_.abi.sites.push_back(site.description);
    Flush();
    ShowOperands(site);
    b().Call("kiln_before_kernel", {r().frame(), b().Index(index)});
    call();
    Flush();
    ShowOperands(site);
    b().Call("kiln_after_kernel",
             {r().frame(), b().Index(index), r().Evaluate(operations)});
  }

  void Write(const step::Compute& compute) {
    const Node& node = *compute.node;
    if (const auto* call = node.As<RuntimeCall>()) return Write(node, *call);
    const auto* scatter = node.As<Scatter>();
    const Dim written =
        scatter ? Product(scatter->extents) : node.output().size();
    if (written == 0 || node.output().size() == 0) return;

    const KernelCache::Use use = kernels_.For(node, plan_.inlays);
    const Kernel& kernel = use.kernel;
    Dim tasks = kernel.tasks;
    for (const Dim extent : node.output().shape())
      tasks = tasks * Min(extent, 1);
    KernelCall call{use.symbol, tasks,
                    kernel.operations + (written * kWorkPerElement)};
    for (const Dim dim : kernel.dims) {
      call.context.push_back(operands_.Number(dim, r()));
    }
    for (const Value& buffer : kernel.buffers) {
      call.context.push_back(operands_.Address(buffer, r()));
    }
    driver_.operations.push_back(kernel.operations);
    const auto site = [&] {
      std::vector<Value> inputs = Inputs(node);
      std::erase_if(inputs, [&](const Value& input) {
        return !absl::c_linear_search(kernel.buffers, input);
      });
      return SiteOf(kernel.function.name, node, inputs);
    };
    CallKernel(call, kernel.scratch_bytes, kernel.operations, site);
  }

  void CallKernel(KernelCall call, Dim scratch_bytes, Dim operations,
                  absl::FunctionRef<Site()> describe) {
    call.scratch =
        CeilDiv(Max(scratch_bytes, 0), KILN_ALIGNMENT) * KILN_ALIGNMENT;
    const auto site = [&] {
      Site site = describe();
      site.description.tasks = call.tasks;
      site.description.work = call.work;
      return site;
    };
    Instrumented(site, operations, [&] {
      if (call.scratch.has_runtime_symbols()) return CallWithHeapScratch(call);
      if (scratch_sizes_.insert(call.scratch).second) {
        driver_.scratch_sizes.push_back(call.scratch);
      }
      Enqueue(call);
    });
  }

  void CallWithHeapScratch(const KernelCall& call) {
    Flush();
    const Reg entry = TableAddress(AppendEntry(call));
    const Reg status =
        b().Call("kiln_heap_call_kernel",
                 {r().frame(), entry, r().Evaluate(call.scratch)}, kI32Type);
    FailIfStatusIs(status, KILN_OUT_OF_MEMORY, OutOfMemory());
  }

  void Write(const step::Copy& copy) {
    if (copy.bytes == 0) return;
    const Operand to = operands_.Address(copy.to, copy.to_offset, r());
    const Operand from = operands_.Address(copy.from, 0, r());
    const auto site = [&] {
      const PortTensor bytes{.dtype = DType::kU8, .shape = {copy.bytes}};
      return Site{{"copy",
                   origin_ ? std::vector{*origin_} : std::vector<Origin>(),
                   absl::StrCat("u8[", copy.bytes, "]"),
                   {bytes},
                   {bytes},
                   copy.bytes,
                   copy.bytes},
                  {from, to}};
    };
    Instrumented(site, 0, [&] { EnqueueCopy(to, from, copy.bytes); });
  }

  void EnqueueCopy(Operand to, Operand from, Dim bytes) {
    Enqueue({"kiln_copy_bytes", bytes, bytes, {to, from}});
  }

  void Write(const Node& node, const RuntimeCall& call) {
    if (call.kind == RuntimeCall::Kind::kSeed) {
      driver_.abi.uses_seed = true;
      const auto seed = static_cast<uint32_t>(
          OptionsOffset(OptionsField::kSeed, driver_.abi.pointer_bytes));
      EnqueueCopy(operands_.Address(node.output(), r()),
                  {KILN_SLOT_OPTIONS, seed}, 8);
      return;
    }
    const auto site = [&] { return SiteOf(call.function, node, call.inputs); };
    if (const std::optional<RowCall> rows = MatchRowCall(node);
        rows && !program_.target().microcontroller) {
      KernelCall kernel{
          "kiln_invoke_rows",
          rows->tasks,
          rows->work,
          {{operands_.FunctionSlot("kiln_rt_" + call.function), 0}}};
      for (const Dim number :
           Shape{rows->rows_per_task, rows->input_row_bytes,
                 rows->output_row_bytes, std::ssize(call.inputs),
                 std::ssize(node.outputs), std::ssize(call.integers)}) {
        kernel.context.push_back(operands_.Number(number, r()));
      }
      absl::c_copy(OperandsOf(node, call), std::back_inserter(kernel.context));
      return CallKernel(kernel, rows->scratch_bytes, 0, site);
    }
    Flush();
    Instrumented(site, 0, [&] { Invoke(node, call); });
    r().NextStatement();
  }

  std::vector<Operand> OperandsOf(const Node& node, const RuntimeCall& call) {
    std::vector<Operand> context;
    for (const auto* values : {&call.inputs, &node.outputs}) {
      for (const Value& value : *values) {
        context.push_back(operands_.Address(value, r()));
      }
    }
    for (const Dim integer : call.integers) {
      context.push_back(operands_.Number(integer, r()));
    }
    return context;
  }

  void Invoke(const Node& node, const RuntimeCall& call) {
    const std::vector<Operand> context = OperandsOf(node, call);
    const Reg entry = TableAddress(table_.size());
    table_.push_back(call.inputs.size());
    table_.push_back(node.outputs.size());
    table_.push_back(call.integers.size());
    AppendOperands(context);

    const bool allocates = absl::c_any_of(node.outputs, [](const Value& v) {
      return v.dtype() == DType::kString;
    });
    const Reg allocator = b().AddressOf(
        allocates ? "kiln_heap_allocate_until_end" : "kiln_allocate_nothing");
    driver_.abi.uses_heap |= allocates;
    const auto fails = [&](Reg status, kiln_status given, kiln_status reported,
                           std::string_view message) {
      FailIfStatusIs(status, given, program_.Fault(reported, origin_, message));
    };
    if (call.kind == RuntimeCall::Kind::kLibrary) {
      const Reg function = b().AddressOf("kiln_rt_" + call.function);
      const Reg status =
          b().Call("kiln_invoke_library",
                   {r().frame(), entry, allocator, function}, kI32Type);
      fails(status, KILN_OUT_OF_MEMORY, KILN_OUT_OF_MEMORY, "out of memory");
      fails(status, KILN_INVALID_INPUT, KILN_INVALID_INPUT,
            "its inputs are not valid");
      return;
    }
    if (!absl::c_linear_search(driver_.abi.user_operators, call.function)) {
      driver_.abi.user_operators.push_back(call.function);
    }
    const Reg name = b().Offset(b().AddressOf(Program::kMessages),
                                program_.Intern(call.function));
    const Reg status = b().Call(
        "kiln_invoke_user", {r().frame(), entry, allocator, name}, kI32Type);
    const std::string quoted = absl::StrCat("operator \"", call.function, "\"");
    fails(status, KILN_INVALID_ARGUMENT, KILN_OPERATOR_FAILED,
          quoted + " was not supplied");
    fails(status, KILN_OPERATOR_FAILED, KILN_OPERATOR_FAILED,
          quoted + " failed");
  }

  void FailIfStatusIs(Reg status, kiln_status value, int32_t fault) {
    r().FailIf(b().Apply(Op::kEq, {status, b().Int(kI32Type, value)}), fault);
  }

  int32_t OutOfMemory() {
    driver_.abi.uses_heap = true;
    return program_.Fault(KILN_OUT_OF_MEMORY, origin_, "out of memory");
  }

  Reg Block(BufferId buffer) {
    return r().Load(operands_.HeapSlot(buffer), kPointerType);
  }

  void SetBlock(BufferId buffer, const char* allocator,
                absl::Span<const Reg> arguments) {
    const Reg block = b().Call(allocator, arguments, kPointerType);
    r().FailIf(b().Apply(Op::kEq, {block, b().Int(kPointerType, 0)}),
               OutOfMemory());
    r().Store(operands_.HeapSlot(buffer), block);
  }

  Reg Pointer(Operand address) { return PointerAt(address, r()); }

  void Write(const step::Allocate& allocate) {
    const Reg bytes = r().Evaluate(allocate.bytes);
    if (allocate.grow) {
      SetBlock(allocate.buffer, "kiln_heap_grow",
               {r().frame(), Block(allocate.buffer), bytes});
    } else {
      SetBlock(allocate.buffer, "kiln_heap_allocate", {r().frame(), bytes});
    }
  }

  void Write(const step::CopyStrings& copy) {
    SetBlock(copy.to, "kiln_heap_copy_strings",
             {r().frame(), Pointer(operands_.Address(copy.from, 0, r())),
              r().ToIndex(r().Evaluate(copy.count))});
  }

  void Write(const step::Release& release) {
    b().Call("kiln_heap_release", {r().frame(), Block(release.buffer)});
  }

  void Write(const step::Replace& replace) {
    Write(step::Release{replace.to});
    r().Store(operands_.HeapSlot(replace.to), Block(replace.from));
  }

  Reg Evaluate(const Expr& expr) {
    // Operands may emit code, which must not end up inside a branch.
    absl::flat_hash_map<Value, Operand> addresses;
    Visit(expr, [&](const Expr& e) {
      if (e.op() != Op::kLoad || addresses.contains(e.source())) return;
      addresses[e.source()] = operands_.Address(e.source(), r());
    });
    return r().Evaluate(expr, [&](const Value& value) {
      const auto it = addresses.find(value);
      return Pointer(it != addresses.end() ? it->second
                                           : operands_.Address(value, r()));
    });
  }

  void Write(const step::Define& define) {
    std::vector<Reg> values;
    values.reserve(define.symbols.size());
    for (const auto& [symbol, value] : define.symbols) {
      values.push_back(Evaluate(value));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      r().SetSymbol(define.symbols[i].first, values[i]);
    }
    operands_.ForgetRuntimeValues();
  }

  void Write(const step::Require& require) {
    r().Require(Evaluate(require.condition), require, origin_);
  }

  void Write(const step::CheckSize& check) { r().CheckSize(check, origin_); }

  void Write(const step::Branch& branch) {
    const Reg condition = Evaluate(branch.condition);
    const std::string then_routine = WriteSteps(branch.then_steps);
    const std::string else_routine = WriteSteps(branch.else_steps);
    b().If(
        condition, [&] { r().Call(then_routine); },
        [&] { r().Call(else_routine); });
    r().ForgetSymbols();
  }

  void Write(const step::Loop& loop) {
    const Reg limit = r().Evaluate(loop.trip_count.value_or(kNoUpperBound));
    const Operand condition =
        loop.condition ? operands_.Address(*loop.condition, 0, r()) : Operand();
    const std::string body = WriteSteps(loop.body);
    const int counter = program_.SlotOf(loop.iteration);
    r().Store(counter, r().Int(0));
    const auto goes_on = [&] {
      const Reg within = b().Less(r().Load(counter), limit);
      if (!loop.condition) return within;
      return b().Apply(Op::kAnd,
                       {within, b().Load({DType::kBool}, Pointer(condition))});
    };
    b().While(goes_on, [&] {
      // The body may have no kernel.
      if (program_.target().hosted) {
        CallThatMayStop("kiln_ask_to_stop", {r().frame()});
      }
      r().Call(body);
      r().Store(counter, b().Add(r().Load(counter), r().Int(1)));
    });
    r().ForgetSymbols();
  }

  // Nothing can fail from here on, so the caller gets all blocks or none.
  void HandOverOutputs(Routine& routine) {
    routine_ = &routine;
    for (size_t i = 0; i < plan_.results.size(); ++i) {
      const AbiTensor& tensor = driver_.abi.output_tensors[i];
      r().NextStatement();
      int64_t offset = tensor.shape_offset;
      for (const Dim extent : ShapeFields(tensor.type)) {
        b().Store(r().Field(KILN_SLOT_OUTPUTS, offset), r().Evaluate(extent));
        offset += 8;
      }
      if (!tensor.allocated_by_run) continue;
      const Reg block = Block(plan_.results[i]);
      b().Call("kiln_heap_hand_over", {block});
      b().Store(r().Field(KILN_SLOT_OUTPUTS, tensor.pointer_offset), block);
    }
  }

  Program& program_;
  const Plan& plan_;
  const KernelHooks hooks_;
  Weights& weights_;
  Driver& driver_;
  Operands operands_;
  KernelCache kernels_;

  Routine* routine_ = nullptr;
  const Origin* origin_ = nullptr;
  std::vector<uint32_t> table_;
  size_t first_waiting_ = 0;
  int waiting_count_ = 0;
  int context_slots_ = 0;
  absl::flat_hash_set<Dim> scratch_sizes_;
};

}  // namespace

Body GenerateBody(Program& program, const Plan& plan, KernelHooks hooks,
                  Weights& weights, Driver& driver) {
  return BodyWriter(program, plan, hooks, weights, driver).Write();
}

}  // namespace kiln
