#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/support/status.h"
#include "compiler/wasm/bytes.h"
#include "compiler/wasm/opcodes.h"
#include "compiler/wasm/runtime.h"
#include "compiler/wasm/sections.h"
#include "compiler/wasm/wasm.h"

namespace kiln::wasm {
namespace {

using Kind = Reference::Kind;

constexpr int kPageBytes = 64 << 10;
constexpr int kMostPages = 1 << 16;

// The entries of a section.
struct List {
  std::string& Next() {
    ++count;
    return bytes;
  }
  std::string Encoded() const {
    std::string out;
    AppendUnsigned(out, count);
    return out + bytes;
  }

  uint32_t count = 0;
  std::string bytes;
};

void AppendConstantExpression(std::string& out, int64_t value) {
  out += static_cast<char>(kConst);
  AppendSigned(out, value);
  out += static_cast<char>(kEnd);
}

class Linker {
 public:
  Linker(const Object& object, const LinkOptions& options)
      : object_(object), options_(options) {}

  absl::StatusOr<std::string> Run() {
    KILN_RETURN_IF_ERROR(Collect());
    LayOut();
    std::string data(data_bytes_, '\0');
    for (const Symbol& symbol : symbols_) {
      if (symbol.definition == nullptr) continue;
      const std::string bytes = Resolve(*symbol.definition);
      if (symbol.signature.empty()) {
        data.replace(symbol.number - kDataStart, bytes.size(), bytes);
      } else {
        AppendUnsigned(Next(Section::kFunction), TypeNumber(symbol.signature));
        AppendSized(Next(Section::kCode), bytes);
      }
    }
    AddMemory(data);
    AddTable();
    for (const std::string& name : options_.exports) {
      Export(name, External::kFunction, symbols_[positions_.at(name)].number);
    }
    std::string file(kMagic);
    for (const auto& [id, list] : sections_) {
      file += static_cast<char>(id);
      AppendSized(file, list.Encoded());
    }
    return options_.keeps_names ? file + NameSection() : file;
  }

 private:
  struct Symbol {
    std::string_view name;
    std::string_view signature;
    const Definition* definition = nullptr;  // null if it is imported
    uint32_t number = 0;                     // its index or its address
    uint32_t table_index = 0;
  };

  std::string& Next(Section id) { return sections_[id].Next(); }

  absl::Status Need(const std::string& name) {
    if (!positions_.emplace(name, symbols_.size()).second) {
      return absl::OkStatus();
    }
    for (const Object* object : {&object_, &Runtime()}) {
      const auto found = object->definitions.find(name);
      if (found == object->definitions.end()) continue;
      symbols_.push_back({name, found->second.signature, &found->second});
      return absl::OkStatus();
    }
    for (const Object* object : {&object_, &Runtime()}) {
      const auto found = object->imports.find(name);
      if (found == object->imports.end()) continue;
      symbols_.push_back({name, found->second});
      return absl::OkStatus();
    }
    return absl::InternalError(absl::StrCat("nothing defines ", name));
  }

  absl::Status Collect() {
    for (const std::string& name : options_.exports) {
      KILN_RETURN_IF_ERROR(Need(name));
    }
    size_t next = 0;
    while (next < symbols_.size()) {  // the list grows meanwhile
      const Definition* definition = symbols_[next++].definition;
      if (definition == nullptr) continue;
      for (const Reference& reference : definition->references) {
        if (reference.kind == Kind::kType) continue;
        KILN_RETURN_IF_ERROR(Need(reference.symbol));
      }
    }
    return absl::OkStatus();
  }

  std::string& Import(std::string_view name, External kind) {
    std::string& out = Next(Section::kImport);
    AppendSized(out, "env");
    AppendSized(out, name);
    return out += static_cast<char>(kind);
  }

  void Export(std::string_view name, External kind, uint32_t index) {
    std::string& out = Next(Section::kExport);
    AppendSized(out, name);
    out += static_cast<char>(kind);
    AppendUnsigned(out, index);
  }

  void LayOut() {
    uint32_t functions = 0;
    for (Symbol& symbol : symbols_) {
      if (symbol.definition != nullptr) continue;
      symbol.number = functions++;
      const uint32_t type = TypeNumber(symbol.signature);
      AppendUnsigned(Import(symbol.name, External::kFunction), type);
    }
    for (Symbol& symbol : symbols_) {
      if (symbol.definition == nullptr) continue;
      if (!symbol.signature.empty()) {
        symbol.number = functions++;
        continue;
      }
      data_bytes_ += -data_bytes_ & (symbol.definition->alignment - 1);
      symbol.number = kDataStart + data_bytes_;
      data_bytes_ += symbol.definition->bytes.size();
    }
  }

  uint32_t TypeNumber(std::string_view signature) {
    const auto [entry, is_new] = types_.emplace(signature, types_.size());
    if (is_new) Next(Section::kType) += signature;
    return entry->second;
  }

  uint32_t ValueOf(const Reference& reference) {
    if (reference.kind == Kind::kType) return TypeNumber(reference.symbol);
    Symbol& symbol = symbols_[positions_.at(reference.symbol)];
    if (reference.kind == Kind::kCallee || symbol.signature.empty()) {
      return symbol.number + reference.addend;
    }
    if (symbol.table_index == 0) {  // which is the null pointer
      AppendUnsigned(table_.Next(), symbol.number);
      symbol.table_index = table_.count;
    }
    return symbol.table_index;
  }

  std::string Resolve(const Definition& definition) {
    std::string out;
    size_t next = 0;
    for (const Reference& reference : definition.references) {
      out.append(definition.bytes, next, reference.position - next);
      next = reference.position;
      const uint32_t value = ValueOf(reference);
      if (reference.kind == Kind::kWord) {
        AppendFixed(out, value, 4);
        next += 4;
      } else if (reference.kind == Kind::kConstant) {
        AppendSigned(out, static_cast<int32_t>(value));
      } else {
        AppendUnsigned(out, value);
      }
    }
    return out.append(definition.bytes, next);
  }

  // The data never changes, so each thread's instance may write it again.
  void AddMemory(std::string_view data) {
    const bool shared = options_.shares_memory;
    std::string& limits =
        shared ? Import("memory", External::kMemory) : Next(Section::kMemory);
    limits += shared ? '\3' : '\0';
    AppendUnsigned(limits, (kDataStart + data.size()) / kPageBytes + 1);
    if (shared) AppendUnsigned(limits, kMostPages);
    Export("memory", External::kMemory, 0);

    std::string& stack_pointer = Next(Section::kGlobal);
    stack_pointer += {static_cast<char>(ValueType::kI32), '\1'};
    AppendConstantExpression(stack_pointer, kDataStart);
    if (shared) Export("__stack_pointer", External::kGlobal, 0);

    std::string& segment = Next(Section::kData);
    segment += '\0';
    AppendConstantExpression(segment, kDataStart);
    AppendSized(segment, data);
  }

  void AddTable() {
    constexpr char kFunctionReference = 0x70;
    const bool grows = options_.exports_table;
    std::string& table = Next(Section::kTable);
    table += {kFunctionReference, grows ? '\0' : '\1'};
    AppendUnsigned(table, table_.count + 1);
    if (grows) {
      Export("__indirect_function_table", External::kTable, 0);
    } else {
      AppendUnsigned(table, table_.count + 1);
    }
    std::string& elements = Next(Section::kElement);
    elements += '\0';
    AppendConstantExpression(elements, 1);
    elements += table_.Encoded();
  }

  std::string NameSection() const {
    constexpr char kFunctionNames = 1;
    List names;
    for (const Symbol& symbol : symbols_) {
      if (symbol.definition == nullptr || symbol.signature.empty()) continue;
      AppendUnsigned(names.Next(), symbol.number);
      AppendSized(names.bytes, symbol.name);
    }
    std::string contents;
    AppendSized(contents, "name");
    contents += kFunctionNames;
    AppendSized(contents, names.Encoded());
    std::string section(1, static_cast<char>(Section::kCustom));
    AppendSized(section, contents);
    return section;
  }

  const Object& object_;
  const LinkOptions& options_;
  std::vector<Symbol> symbols_;
  absl::flat_hash_map<std::string_view, size_t> positions_;
  absl::flat_hash_map<std::string_view, uint32_t> types_;
  uint32_t data_bytes_ = 0;
  List table_;
  std::map<Section, List> sections_;
};

}  // namespace

absl::StatusOr<std::string> Link(const Object& object,
                                 const LinkOptions& options) {
  return Linker(object, options).Run();
}

}  // namespace kiln::wasm
