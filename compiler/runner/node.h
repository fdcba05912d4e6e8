#ifndef KILN_COMPILER_RUNNER_NODE_H_
#define KILN_COMPILER_RUNNER_NODE_H_

#include "absl/status/statusor.h"
#include "compiler/runner/wire.h"

namespace kiln {

// Sends a request to web/host, which it starts if need be, and gives the reply.
absl::StatusOr<MessageReader> ExchangeWithNode(const MessageWriter& request);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_NODE_H_
