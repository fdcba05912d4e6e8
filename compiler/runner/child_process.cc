#include "compiler/runner/child_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(
    absl::FunctionRef<void(int socket)> body) {
  const auto failure = [] {
    return absl::ErrnoToStatus(errno, "cannot start a process");
  };
  std::unique_ptr<ChildProcess> child(new ChildProcess);
  // A file in memory never fills up and blocks the child, as a pipe would.
  child->errors_ = static_cast<int>(syscall(SYS_memfd_create, "stderr", 0));
  int sockets[2];
  if (child->errors_ < 0 ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
    return failure();
  }
  child->socket_ = sockets[0];
  std::fflush(nullptr);
  child->pid_ = fork();
  if (child->pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(sockets[0]);
    dup2(child->errors_, STDERR_FILENO);
    body(sockets[1]);
    std::fflush(nullptr);
    std::_Exit(0);
  }
  close(sockets[1]);
  if (child->pid_ < 0) return failure();
  return child;
}

ChildProcess::~ChildProcess() {
  if (pid_ > 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(socket_);
  close(errors_);
}

bool ChildProcess::Await(double seconds) const {
  pollfd request = {.fd = socket_, .events = POLLIN};
  const int milliseconds = static_cast<int>(std::min(seconds * 1e3, 2e9));
  int ready = 0;
  do {
    ready = poll(&request, 1, milliseconds);
  } while (ready < 0 && errno == EINTR);
  return ready != 0;
}

std::string ChildProcess::TakeErrorOutput() {
  std::string text;
  char chunk[4096];
  ssize_t count = 0;
  while ((count = pread(errors_, chunk, sizeof chunk, errors_taken_)) > 0) {
    text.append(chunk, count);
    errors_taken_ += count;
  }
  return text;
}

std::string ChildProcess::CauseOfDeath() {
  int status = 0;
  waitpid(std::exchange(pid_, -1), &status, 0);
  const std::string output = TakeErrorOutput();
  if (!output.empty()) {
    return std::string(
        absl::StripPrefix(absl::StripAsciiWhitespace(output), "error: "));
  }
  return WIFSIGNALED(status)
             ? absl::StrCat("it was ended by signal ", WTERMSIG(status))
             : absl::StrCat("it exited with status ", WEXITSTATUS(status));
}

}  // namespace kiln
