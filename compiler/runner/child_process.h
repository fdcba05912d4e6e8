#ifndef KILN_COMPILER_RUNNER_CHILD_PROCESS_H_
#define KILN_COMPILER_RUNNER_CHILD_PROCESS_H_

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace kiln {

// A fork of this process, joined to it by a socket. It never outlives this
// object or this process.
class ChildProcess {
 public:
  // The child calls `body` with its end of the socket, and then exits.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(
      absl::FunctionRef<void(int socket)> body);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  int socket() const { return socket_; }
  // Whether the child writes to the socket, or ends, within the time.
  bool Await(double seconds) const;
  // What the child has written to stderr since the last call.
  std::string TakeErrorOutput();
  // Once the child has closed the socket: its last words, or else how it ended.
  std::string CauseOfDeath();

 private:
  ChildProcess() = default;

  pid_t pid_ = -1;
  int socket_ = -1;
  int errors_ = -1;
  off_t errors_taken_ = 0;
};

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_CHILD_PROCESS_H_
