#ifndef KILN_COMPILER_SUPPORT_INTERRUPTS_H_
#define KILN_COMPILER_SUPPORT_INTERRUPTS_H_

#include <array>

namespace kiln {

// Holds back Ctrl-C and other requests to stop while it lives, so that what is
// declared after it gets to clean up. The request then takes effect.
class DeferredInterrupts {
 public:
  DeferredInterrupts();
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts();

  static bool Pending();

 private:
  std::array<void (*)(int), 3> previous_ = {};
};

}  // namespace kiln

#endif  // KILN_COMPILER_SUPPORT_INTERRUPTS_H_
