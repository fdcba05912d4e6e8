#include "compiler/runner/node.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/runner/child_process.h"
#include "compiler/support/status.h"

extern "C" const char kiln_embedded_node_host[];

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Bazel puts the pinned Node beside the binary.
std::string NodeProgram() {
  std::error_code error;
  const std::string pinned =
      fs::read_symlink("/proc/self/exe", error).string() +
      ".runfiles/kiln_sdk/bin/node";
  return fs::exists(pinned, error) ? pinned : "node";
}

void BecomeNode(int socket) {
  fcntl(socket, F_SETFD, 0);
  const std::string node = NodeProgram();
  execlp(node.c_str(), "node", "--input-type=module", "--eval",
         kiln_embedded_node_host, absl::StrCat(socket).c_str(), nullptr);
  std::fputs("cannot find node on PATH", stderr);
}

}  // namespace

absl::StatusOr<MessageReader> ExchangeWithNode(const MessageWriter& request) {
  static std::unique_ptr<ChildProcess> node;
  if (!node) {
    KILN_ASSIGN_OR_RETURN(node, ChildProcess::Start(BecomeNode));
  }
  std::optional<MessageReader> reply;
  if (request.Send(node->socket())) {
    reply = MessageReader::Receive(node->socket());
  }
  if (reply) return *std::move(reply);
  return absl::UnavailableError(absl::StrCat(
      "Node stopped: ", std::exchange(node, nullptr)->CauseOfDeath(),
      "\n  note: running WebAssembly needs Node 20.16 or later"));
}

}  // namespace kiln
