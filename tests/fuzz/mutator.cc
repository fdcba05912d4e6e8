// Changing bytes mostly breaks the syntax. Half of the mutations change a whole
// word instead, which reaches the code behind the parser.

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <string_view>

#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "onnx/onnx_pb.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

using google::protobuf::TextFormat;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kWordCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
constexpr std::string_view kNumbers[] = {"0",
                                         "1",
                                         "2",
                                         "3",
                                         "7",
                                         "9",
                                         "-1",
                                         "-2",
                                         "-5",
                                         "65",
                                         "2147483648",
                                         "4611686018427387904",
                                         "9223372036854775807",
                                         "-9223372036854775808"};

// The next word from a random place on that has one of `wanted`; or nothing.
std::string_view PickWord(std::string_view text, std::string_view wanted,
                          std::minstd_rand& random) {
  const size_t at = text.find_first_of(wanted, random() % (text.size() + 1));
  if (at == std::string_view::npos) return text.substr(0, 0);
  const size_t start = text.find_last_not_of(kWordCharacters, at) + 1;
  return text.substr(start,
                     text.find_first_not_of(kWordCharacters, at) - start);
}

// A number becomes an extreme one, or a word becomes another of the text's.
std::string ChangeWord(std::string_view text, std::minstd_rand& random) {
  const bool is_number = random() % 3 != 0;
  const std::string_view old =
      PickWord(text, is_number ? kDigits : kLetters, random);
  return std::string(text).replace(
      old.data() - text.data(), old.size(),
      is_number ? kNumbers[random() % std::size(kNumbers)]
                : PickWord(text, kLetters, random));
}

class Silence : public google::protobuf::io::ErrorCollector {
  void RecordError(int, int, std::string_view) override {}
};

// A binary model goes by way of its textproto. Gives nothing on failure.
std::string Change(std::string_view input, std::minstd_rand& random) {
  onnx::ModelProto model;
  std::string text;
  if (!model.ParseFromString(input) || !model.has_graph() ||
      !TextFormat::PrintToString(model, &text)) {
    return ChangeWord(input, random);
  }
  Silence silence;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&silence);
  return parser.ParseFromString(ChangeWord(text, random), &model)
             ? model.SerializeAsString()
             : "";
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t most, unsigned int seed) {
  std::minstd_rand random(seed);
  char* bytes = reinterpret_cast<char*>(data);
  if (random() % 2 == 0) {
    const std::string changed = Change({bytes, size}, random);
    if (!changed.empty() && changed.size() <= most) {
      return changed.copy(bytes, most);
    }
  }
  return LLVMFuzzerMutate(data, size, most);
}
