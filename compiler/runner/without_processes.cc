// Stands for node.cc and isolation.cc in the compiler as WebAssembly. Models
// run in a worker, which web/compiler/library.js reaches.

#include <cstddef>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/runner/isolation.h"
#include "compiler/runner/node.h"

// Gives the size of the reply, or -1 if there is none by the deadline.
extern "C" int kiln_ask_host(const char* request, size_t size);
extern "C" void kiln_take_reply(char* reply);
extern "C" void kiln_set_deadline(double seconds_from_now);

namespace kiln {

absl::StatusOr<MessageReader> ExchangeWithNode(const MessageWriter& request) {
  const int size =
      kiln_ask_host(request.bytes().data(), request.bytes().size());
  if (size < 0) return absl::DeadlineExceededError("no result");
  std::string reply(size, '\0');
  kiln_take_reply(reply.data());
  return MessageReader(std::move(reply));
}

absl::Status RunIsolated(
    size_t count, double timeout_seconds,
    absl::FunctionRef<absl::Status(size_t)> job,
    absl::FunctionRef<void(size_t, const absl::Status&)> report) {
  for (size_t index = 0; index < count; ++index) {
    kiln_set_deadline(timeout_seconds);
    const absl::Status outcome = job(index);
    report(index, absl::IsDeadlineExceeded(outcome)
                      ? absl::DeadlineExceededError(absl::StrCat(
                            "no result after ", timeout_seconds, " s"))
                      : outcome);
  }
  return absl::OkStatus();
}

}  // namespace kiln
