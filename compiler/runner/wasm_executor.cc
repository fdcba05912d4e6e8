#include <cstdint>
#include <memory>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/bundle/wasm_description.h"
#include "compiler/bundle/wasm_files.h"
#include "compiler/runner/compare.h"
#include "compiler/runner/executor.h"
#include "compiler/runner/node.h"
#include "compiler/runner/wire.h"
#include "compiler/support/json.h"
#include "compiler/support/status.h"
#include "compiler/support/temporary_folder.h"

namespace kiln {
namespace {

// Gives the rest of a good reply.
absl::StatusOr<MessageReader> AskNode(const MessageWriter& request) {
  KILN_ASSIGN_OR_RETURN(MessageReader reply, ExchangeWithNode(request));
  const std::string_view outcome = reply.Bytes();
  if (outcome == "ok") return reply;
  return outcome == "refused" ? absl::InvalidArgumentError(reply.Bytes())
                              : absl::InternalError(reply.Bytes());
}

class WasmExecutor final : public Executor {
 public:
  WasmExecutor(int64_t handle, std::vector<Port> outputs, bool check_memory)
      : handle_(handle),
        outputs_(std::move(outputs)),
        check_memory_(check_memory) {}
  ~WasmExecutor() override { AskNode(Request("release", {})).IgnoreError(); }

  absl::StatusOr<std::vector<PortValue>> Run(
      const Arguments& arguments) override {
    if (!check_memory_) return Outputs(Request("run", arguments));
    // This goes first, because without guards a stray write can do anything.
    KILN_ASSIGN_OR_RETURN(const auto guarded,
                          Outputs(Request("runGuarded", arguments)));
    KILN_ASSIGN_OR_RETURN(std::vector<PortValue> plain,
                          Outputs(Request("run", arguments)));
    KILN_RETURN_IF_ERROR(CheckRepeatable(outputs_, plain, guarded));
    return plain;
  }

  absl::StatusOr<std::vector<TimedRun>> Time(
      const Arguments& arguments, const Repetition& repetition) override {
    KILN_ASSIGN_OR_RETURN(MessageReader reply,
                          AskNode(Request("time", arguments)
                                      .Integer(repetition.min_runs)
                                      .Integer(repetition.max_runs)
                                      .Number(repetition.min_seconds)));
    std::vector<TimedRun> runs(reply.Integer());
    for (TimedRun& run : runs) {
      run.seconds = reply.Number();
      run.kernels.resize(reply.Integer());
      for (KernelEvent& event : run.kernels) {
        event = {reply.Integer(), reply.Number(), reply.Number(),
                 reply.Number()};
      }
    }
    return runs;
  }

 private:
  absl::StatusOr<std::vector<PortValue>> Outputs(
      const MessageWriter& request) const {
    KILN_ASSIGN_OR_RETURN(MessageReader reply, AskNode(request));
    std::vector<PortValue> values;
    for (const Port& port : outputs_) {
      PortValue& value = values.emplace_back();
      for (const PortTensor& type : port.tensors) {
        value.push_back(reply.TensorOf(type.dtype));
      }
    }
    return values;
  }

  MessageWriter Request(std::string_view command,
                        const Arguments& arguments) const {
    MessageWriter request;
    request.Bytes(command).Integer(handle_);
    for (const PortValue& value : arguments.inputs) {
      for (const Tensor& tensor : value) request.Add(tensor);
    }
    return request;
  }

  int64_t handle_;
  std::vector<Port> outputs_;
  bool check_memory_;
};

}  // namespace

absl::StatusOr<bool> NodeHasRelaxedSimd() {
  KILN_ASSIGN_OR_RETURN(MessageReader reply,
                        AskNode(MessageWriter().Bytes("hasRelaxedSimd")));
  return reply.Integer() != 0;
}

absl::StatusOr<double> FastestWasmCall(std::string_view wasm,
                                       std::string_view function,
                                       double argument, int calls) {
  KILN_ASSIGN_OR_RETURN(MessageReader reply, AskNode(MessageWriter()
                                                         .Bytes("fastestCall")
                                                         .Bytes(wasm)
                                                         .Bytes(function)
                                                         .Number(argument)
                                                         .Integer(calls)));
  return reply.Number();
}

absl::StatusOr<std::unique_ptr<Executor>> LoadWasm(
    const Bundle& bundle, const ExecutorOptions& options) {
  KILN_ASSIGN_OR_RETURN(
      const std::vector<OutputFile> files,
      WasmFiles(bundle, {.for_threads = options.threads > 1}));
  TemporaryFolder temporary;
  if (const std::error_code error = temporary.Make()) {
    return absl::ErrnoToStatus(error.value(), "cannot make a temporary folder");
  }
  const std::string folder = temporary.path();
  KILN_RETURN_IF_ERROR(WriteFolder(folder, files).status());
  KILN_ASSIGN_OR_RETURN(
      MessageReader reply,
      AskNode(MessageWriter()
                  .Bytes("load")
                  .Bytes(absl::StrCat(folder, "/", bundle.abi.name))
                  .Bytes(JsonText(DescriptionJson(bundle)))
                  .Bytes(absl::StrCat(options.seed))
                  .Integer(options.threads)
                  .Integer(options.check_memory)));
  return std::make_unique<WasmExecutor>(reply.Integer(), bundle.abi.outputs,
                                        options.check_memory);
}

}  // namespace kiln
