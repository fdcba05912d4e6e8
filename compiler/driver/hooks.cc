#include "compiler/driver/hooks.h"

#include <cstdint>
#include <iterator>
#include <string>

#include "compiler/graph/dim.h"
#include "compiler/graph/dtype.h"
#include "compiler/loops/builder.h"

namespace kiln {

void HookCaller::Call(const std::string& hook, OperandHooks::Label label,
                      const KernelSite& site,
                      absl::Span<const Operand> addresses, Routine& here) {
  if (std::ssize(addresses) > capacity_) {
    capacity_ = static_cast<int>(addresses.size());
    first_slot_ = program_.slot_count();
    for (int i = 0; i < 2 * capacity_; ++i) program_.NewSlot();
  }
  loops::LoopBuilder& b = here.b();
  const loops::Reg pointers = b.Offset(here.frame(), int64_t{8} * first_slot_);
  const loops::Reg sizes = b.Offset(pointers, int64_t{8} * capacity_);
  int64_t i = 0;
  for (const auto* types : {&site.inputs, &site.outputs}) {
    for (const PortTensor& type : *types) {
      const Dim bytes = Product(type.shape) * ByteSize(type.dtype);
      b.Store(b.Offset(pointers, i * program_.target().pointer_bytes),
              PointerAt(addresses[i], here));
      b.Store(b.Offset(sizes, 4 * i),
              b.Cast(DType::kI32, here.Evaluate(bytes)));
      ++i;
    }
  }
  b.Call(hook, {b.Int(kI32Type, label.id), b.Int(kI32Type, label.kind),
                b.Int(kI32Type, std::ssize(site.inputs)),
                b.Int(kI32Type, std::ssize(site.outputs)), pointers, sizes});
}

}  // namespace kiln
