#include "compiler/importer/file_kind.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace kiln::importer {
namespace {

using std::string_view_literals::operator""sv;

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr std::string_view kPyTorch =
    "this is a PyTorch checkpoint, not an ONNX model; load it in PyTorch and "
    "export it with torch.onnx.export";

constexpr Magic kMagics[] = {
    // First, as the length that it starts with may read as any other.
    {4, "\0\0\0\0{\""sv,
     "this is a safetensors file, which holds weights but no graph; export the "
     "model to ONNX, for example with `optimum-cli export onnx`"},
    {0, "version https://git-lfs",
     "this is a Git LFS pointer, not the file itself; run `git lfs pull` in "
     "its repository, or download the real file"},
    {0, "\x1f\x8b",
     "this is a gzip archive, not an ONNX model; unpack it with gunzip or "
     "`tar xf` first"},
    {0, "PK\x03\x04",
     "this is a zip archive, not an ONNX model; unzip it first"},
    {257, "ustar\0"sv,
     "this is a tar archive, not an ONNX model; unpack it with `tar xf` first"},
    {257, "ustar  ",
     "this is a tar archive, not an ONNX model; unpack it with `tar xf` first"},
    {0, "\x80\x02\x8a\x0a", kPyTorch},
    {0, "\x80\x02",
     "this is a Python pickle, not an ONNX model; load it in Python and export "
     "it to ONNX"},
    {0, "\x80\x04\x95",
     "this is a Python pickle, not an ONNX model; load it in Python and export "
     "it to ONNX"},
    {4, "TFL3",
     "this is a TFLite model, not an ONNX model; convert it with `python -m "
     "tf2onnx.convert --tflite`"},
    {4, "ORTM",
     "this is onnxruntime's .ort format, not an ONNX model; use the .onnx file "
     "that it was made from"},
    {0, "\xff\xfe", "this is UTF-16 text; save it as UTF-8"},
    {0, "GGUF",
     "this is a GGUF file, not an ONNX model; export the original model to "
     "ONNX"},
    {0, "\x89HDF",
     "this is an HDF5 (Keras) file, not an ONNX model; convert it with "
     "tf2onnx"},
    {0, "\x93NUMPY", "this is a NumPy array, not an ONNX model"},
};

}  // namespace

std::optional<std::string_view> DescribeForeignFile(std::string_view head) {
  if (head.starts_with("PK") && absl::StrContains(head, ".pkl")) {
    return kPyTorch;
  }
  for (const Magic& magic : kMagics) {
    if (head.size() > magic.offset &&
        head.substr(magic.offset).starts_with(magic.bytes)) {
      return magic.description;
    }
  }
  const std::string_view text =
      absl::StripLeadingAsciiWhitespace(SkipByteOrderMark(head));
  for (std::string_view tag :
       {"<!doctype", "<html", "<head", "<?xml", "<!--"}) {
    if (absl::StartsWithIgnoreCase(text, tag)) {
      return "this is an HTML or XML page, not an ONNX model; download the "
             "file itself (its \"raw\" or \"resolve\" link), not the page "
             "about it";
    }
  }
  if (text.starts_with('{') && LooksLikeText(head)) {
    return "this is JSON, not an ONNX model; give the model's .onnx file";
  }
  return std::nullopt;
}

bool LooksLikeText(std::string_view head) {
  return std::ranges::none_of(head, [](unsigned char c) {
    return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
  });
}

std::string_view SkipByteOrderMark(std::string_view text) {
  return absl::StripPrefix(text, "\xef\xbb\xbf");
}

}  // namespace kiln::importer
