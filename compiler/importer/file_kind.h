#ifndef KILN_COMPILER_IMPORTER_FILE_KIND_H_
#define KILN_COMPILER_IMPORTER_FILE_KIND_H_

#include <optional>
#include <string_view>

namespace kiln::importer {

// If a file's first bytes show it to be something that people mistake for an
// ONNX model: what it is, and what to do instead.
std::optional<std::string_view> DescribeForeignFile(std::string_view head);

// Whether the bytes could start a text file.
bool LooksLikeText(std::string_view head);
std::string_view SkipByteOrderMark(std::string_view text);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_FILE_KIND_H_
