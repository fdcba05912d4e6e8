// Reads a relocatable object, as WebAssembly's tool conventions define it.

#include "compiler/wasm/runtime.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "compiler/support/check.h"
#include "compiler/wasm/bytes.h"
#include "compiler/wasm/sections.h"

extern "C" const char kiln_embedded_runtime_wasm[];
extern "C" const size_t kiln_embedded_runtime_wasm_size;

namespace kiln::wasm {
namespace {

constexpr int kSegmentInfo = 5;
constexpr int kSymbolTable = 8;
constexpr int kFunctionSymbol = 0;
constexpr int kDataSymbol = 1;
constexpr uint32_t kLocalFlag = 0x02;
constexpr uint32_t kUndefinedFlag = 0x10;
constexpr uint32_t kNamedFlag = 0x40;

enum RelocationType : uint8_t {
  kFunctionIndex,
  kTableIndex,
  kTableIndexWord,
  kAddressOffset,
  kAddressConstant,
  kAddressWord,
  kTypeIndex,
  kGlobalIndex,
};

class ObjectReader {
 public:
  Object Read(std::string_view file) {
    for (ByteReader in(file.substr(kMagic.size())); !in.done();) {
      const auto id = static_cast<Section>(in.Byte());
      ByteReader section(in.Sized());
      starts_.push_back(section.position());
      if (id == Section::kCustom) {
        ReadCustom(section);
        continue;
      }
      if (id == Section::kDataCount) continue;
      for (uint32_t count = section.Unsigned(); count > 0; --count) {
        if (!ReadEntry(id, section)) break;
      }
    }
    for (const Symbol& symbol : symbols_) {
      if (symbol.is_defined) Define(symbol);
    }
    return std::move(object_);
  }

 private:
  struct Symbol {
    std::string name;
    bool is_defined = false;
    std::string_view signature;
    std::string_view bytes;
    int alignment = 1;
  };
  struct Function {
    std::string_view signature;
    std::string_view imported_name;
  };
  struct Relocation {
    RelocationType type;
    uint32_t index = 0;
    int32_t addend = 0;
  };

  // Gives whether the section matters.
  bool ReadEntry(Section id, ByteReader& in) {
    if (id == Section::kType) {
      const char* start = in.position();
      in.Byte();
      in.Sized();
      in.Sized();
      types_.emplace_back(start, in.position());
    } else if (id == Section::kImport) {
      ReadImport(in);
    } else if (id == Section::kFunction) {
      functions_.push_back({types_[in.Unsigned()]});
    } else if (id == Section::kCode) {
      bodies_.push_back(in.Sized());
    } else if (id == Section::kData) {
      in.Take(2);  // active, at an i32.const
      in.Signed();
      in.Byte();
      segments_.push_back(in.Sized());
    } else {
      return false;
    }
    return true;
  }

  void ReadImport(ByteReader& in) {
    in.Sized();
    const std::string_view name = in.Sized();
    const auto kind = static_cast<External>(in.Byte());
    if (kind == External::kFunction) {
      functions_.push_back({types_[in.Unsigned()], name});
      object_.imports.emplace(name, functions_.back().signature);
    } else if (kind == External::kGlobal) {
      in.Take(2);
    } else {
      if (kind == External::kTable) in.Byte();
      for (int limits = 1 + (in.Byte() & 1); limits > 0; --limits)
        in.Unsigned();
    }
  }

  void ReadCustom(ByteReader& in) {
    const std::string_view name = in.Sized();
    if (name.starts_with("reloc.")) ReadRelocations(in);
    if (name != "linking") return;
    in.Unsigned();  // its version
    std::map<int, std::string_view> parts;
    while (!in.done()) {
      const int kind = in.Byte();
      parts[kind] = in.Sized();
    }
    ByteReader segments(parts[kSegmentInfo]);
    for (uint32_t count = segments.Unsigned(); count > 0; --count) {
      segments.Sized();
      alignments_.push_back(1 << segments.Unsigned());
      segments.Unsigned();
    }
    ByteReader symbols(parts[kSymbolTable]);
    for (uint32_t count = symbols.Unsigned(); count > 0; --count) {
      symbols_.push_back(ReadSymbol(symbols));
    }
  }

  Symbol ReadSymbol(ByteReader& in) {
    const int kind = in.Byte();
    const uint32_t flags = in.Unsigned();
    Symbol symbol = {.is_defined = (flags & kUndefinedFlag) == 0};
    if (kind == kDataSymbol) {
      symbol.name = in.Sized();
      KILN_CHECK(symbol.is_defined);
      const uint32_t segment = in.Unsigned();
      const uint32_t offset = in.Unsigned();
      symbol.bytes = segments_[segment].substr(offset, in.Unsigned());
      symbol.alignment = alignments_[segment];
    } else {
      const uint32_t index = in.Unsigned();
      if (symbol.is_defined || (flags & kNamedFlag) != 0) {
        symbol.name = in.Sized();
      } else if (kind == kFunctionSymbol) {
        symbol.name = functions_[index].imported_name;
      }
      if (symbol.is_defined) {
        KILN_CHECK(kind == kFunctionSymbol);
        symbol.signature = functions_[index].signature;
        symbol.bytes = bodies_[index - object_.imports.size()];
      }
    }
    if ((flags & kLocalFlag) != 0) {
      absl::StrAppend(&symbol.name, ".", symbols_.size());
    }
    return symbol;
  }

  void ReadRelocations(ByteReader& in) {
    const char* section = starts_[in.Unsigned()];
    for (uint32_t count = in.Unsigned(); count > 0; --count) {
      const auto type = static_cast<RelocationType>(in.Byte());
      KILN_CHECK(type <= kGlobalIndex);
      Relocation& relocation = relocations_[section + in.Unsigned()];
      relocation = {type, in.Unsigned()};
      if (type >= kAddressOffset && type <= kAddressWord) {
        relocation.addend = in.Signed();
      }
    }
  }

  void Define(const Symbol& symbol) {
    using Kind = Reference::Kind;
    constexpr Kind kKinds[] = {Kind::kCallee, Kind::kConstant, Kind::kWord,
                               Kind::kOffset, Kind::kConstant, Kind::kWord,
                               Kind::kType};
    constexpr int kPaddedNumberBytes = 5;
    Definition& out = object_.definitions[symbol.name];
    out = {.signature = std::string(symbol.signature),
           .alignment = symbol.alignment};
    const char* next = symbol.bytes.data();
    const char* end = next + symbol.bytes.size();
    for (auto entry = relocations_.lower_bound(next);
         entry != relocations_.end() && entry->first < end; ++entry) {
      const auto& [type, index, addend] = entry->second;
      out.bytes.append(next, entry->first);
      next = entry->first + (symbol.signature.empty() ? 0 : kPaddedNumberBytes);
      if (type == kGlobalIndex) {
        out.bytes += '\0';  // the stack pointer is the only one
        continue;
      }
      out.references.push_back({out.bytes.size(), kKinds[type],
                                type == kTypeIndex ? std::string(types_[index])
                                                   : symbols_[index].name,
                                addend});
    }
    out.bytes.append(next, end);
  }

  Object object_;
  std::vector<const char*> starts_;  // of the sections' contents
  std::vector<std::string_view> types_;
  std::vector<Function> functions_;
  std::vector<std::string_view> bodies_;
  std::vector<std::string_view> segments_;
  std::vector<int> alignments_;
  std::vector<Symbol> symbols_;
  std::map<const char*, Relocation> relocations_;
};

}  // namespace

const Object& Runtime() {
  static const absl::NoDestructor<Object> kRuntime(ObjectReader().Read(
      {kiln_embedded_runtime_wasm, kiln_embedded_runtime_wasm_size}));
  return *kRuntime;
}

}  // namespace kiln::wasm
