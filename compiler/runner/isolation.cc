#include "compiler/runner/isolation.h"

#include <cstdio>
#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "compiler/runner/child_process.h"
#include "compiler/runner/wire.h"
#include "compiler/support/status.h"

namespace kiln {
namespace {

// Starting a process costs more than a small job, but the compiler interns
// things for good, so none may live for ever.
constexpr size_t kJobsPerProcess = 250;

void Serve(int socket, absl::FunctionRef<absl::Status(size_t)> job) {
  while (std::optional<MessageReader> request =
             MessageReader::Receive(socket)) {
    const absl::Status outcome = job(request->Integer());
    std::fflush(stdout);
    MessageWriter()
        .Integer(outcome.raw_code())
        .Bytes(outcome.message())
        .Send(socket);
  }
}

// Ends the worker if it is of no more use.
absl::Status Delegate(std::unique_ptr<ChildProcess>& worker, size_t index,
                      double timeout_seconds) {
  MessageWriter().Number(static_cast<double>(index)).Send(worker->socket());
  if (!worker->Await(timeout_seconds)) {
    worker.reset();
    return absl::DeadlineExceededError(
        absl::StrCat("no result after ", timeout_seconds, " s"));
  }
  std::optional<MessageReader> reply = MessageReader::Receive(worker->socket());
  if (!reply) {
    absl::Status crash =
        absl::InternalError(absl::StrCat("crashed: ", worker->CauseOfDeath()));
    worker.reset();
    return crash;
  }
  std::fputs(worker->TakeErrorOutput().c_str(), stderr);
  const auto code = static_cast<absl::StatusCode>(reply->Integer());
  return {code, reply->Bytes()};
}

}  // namespace

absl::Status RunIsolated(
    size_t count, double timeout_seconds,
    absl::FunctionRef<absl::Status(size_t)> job,
    absl::FunctionRef<void(size_t, const absl::Status&)> report) {
  std::unique_ptr<ChildProcess> worker;
  for (size_t index = 0; index < count; ++index) {
    if (index % kJobsPerProcess == 0) worker.reset();
    if (!worker) {
      KILN_ASSIGN_OR_RETURN(
          worker, ChildProcess::Start([&](int socket) { Serve(socket, job); }));
    }
    report(index, Delegate(worker, index, timeout_seconds));
  }
  return absl::OkStatus();
}

}  // namespace kiln
