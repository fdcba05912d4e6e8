#include "compiler/support/interrupts.h"

#include <csignal>
#include <cstddef>

namespace kiln {
namespace {

constexpr std::array<int, 3> kSignals = {SIGINT, SIGTERM, SIGHUP};

volatile std::sig_atomic_t pending_signal = 0;

void Remember(int signal) { pending_signal = signal; }

}  // namespace

DeferredInterrupts::DeferredInterrupts() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    previous_[i] = std::signal(kSignals[i], Remember);
    if (previous_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);
  }
}

DeferredInterrupts::~DeferredInterrupts() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    std::signal(kSignals[i], previous_[i]);
  }
  if (const int signal = pending_signal) {
    pending_signal = 0;
    std::raise(signal);
  }
}

bool DeferredInterrupts::Pending() { return pending_signal != 0; }

}  // namespace kiln
