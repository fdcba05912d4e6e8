#ifndef KILN_COMPILER_GRAPH_TOKENS_H_
#define KILN_COMPILER_GRAPH_TOKENS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace kiln::syntax {

// The tokens of a graph's text. It keeps the first error, and has no tokens
// after that, so that a parser need not stop at once.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { Take(); }

  // The next token, or nothing at the end. A string still has its quotes.
  std::string_view peek() const { return next_; }
  std::string_view Take();
  bool TakeIf(std::string_view token);
  void Expect(std::string_view token);
  int64_t TakeInteger();
  std::string TakeString();
  // A word or a string.
  std::string TakeName();
  // Items between brackets, parted by commas.
  void TakeList(std::string_view open, std::string_view close,
                absl::FunctionRef<void()> take_item);

  void Fail(std::string_view message);
  void FailExpecting(std::string_view what);
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

 private:
  std::string_view rest_;
  std::string_view next_;
  int line_ = 1;
  int next_line_ = 1;
  absl::Status status_;
};

}  // namespace kiln::syntax

#endif  // KILN_COMPILER_GRAPH_TOKENS_H_
