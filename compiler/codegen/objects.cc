// What can be done with an object file: reading, linking and loading it.

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/codegen/codegen.h"
#include "compiler/support/status.h"
#include "compiler/support/temporary_folder.h"
#include "lld/Common/Driver.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/ExecutionEngine/RTDyldMemoryManager.h"
#include "llvm/ExecutionEngine/RuntimeDyld.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/Memory.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/TargetParser/Triple.h"

LLD_HAS_DRIVER(elf)

namespace kiln {
namespace {

using llvm::object::ObjectFile;

template <typename T>
absl::StatusOr<T> ToStatus(llvm::Expected<T> expected) {
  if (!expected)
    return absl::InternalError(llvm::toString(expected.takeError()));
  return std::move(*expected);
}

absl::StatusOr<std::unique_ptr<ObjectFile>> Parse(std::string_view object) {
  return ToStatus(ObjectFile::createObjectFile({object, "object"}));
}

absl::Status TemporaryFileError(std::error_code error) {
  return absl::UnavailableError(absl::StrCat(
      "cannot write a temporary file for linking: ", error.message(),
      "; set TMPDIR to a writable folder"));
}

// lld works only on files, and on one link at a time.
absl::StatusOr<std::string> RunLinker(std::vector<std::string> arguments,
                                      absl::Span<const NamedObject> objects) {
  TemporaryFolder temporary;
  if (const std::error_code error = temporary.Make())
    return TemporaryFileError(error);
  const std::string folder = temporary.path();
  for (const NamedObject& object : objects) {
    arguments.push_back(absl::StrCat(folder, "/", arguments.size(), ".o"));
    // LLVM's own streams end the process if a write fails.
    std::ofstream file(arguments.back(), std::ios::binary);
    if (!(file << object.bytes << std::flush)) {
      return TemporaryFileError({errno, std::generic_category()});
    }
  }
  const std::string output = folder + "/model";
  arguments.insert(arguments.end(),
                   {"--threads=1", "--fatal-warnings", "-o", output});
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments)
    pointers.push_back(argument.c_str());

  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  const lld::Result result =
      lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}});
  for (const std::errc cause :
       {std::errc::no_space_on_device, std::errc::file_too_large}) {
    const std::error_code error = std::make_error_code(cause);
    if (absl::StrContains(messages, error.message()))
      return TemporaryFileError(error);
  }
  if (result.retCode != 0)
    return absl::InternalError(absl::StrCat("linking failed: ", messages));
  const auto linked = llvm::MemoryBuffer::getFile(output);
  if (!linked) return TemporaryFileError(linked.getError());
  return (*linked)->getBuffer().str();
}

// Holds all of an object's sections in one mapping, so that 32-bit
// displacements reach between them.
class ObjectMemory : public llvm::RTDyldMemoryManager {
 public:
  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(uintptr_t code, llvm::Align, uintptr_t read_only,
                              llvm::Align, uintptr_t writable,
                              llvm::Align) override {
    code_bytes_ = llvm::alignTo(code + 1, kPageBytes);
    block_ = llvm::sys::OwningMemoryBlock(Memory::allocateMappedMemory(
        code_bytes_ + read_only + writable + kPageBytes, nullptr,
        Memory::MF_READ | Memory::MF_WRITE, error_));
    next_data_ = code_bytes_;
  }

  uint8_t* allocateCodeSection(uintptr_t size, unsigned alignment, unsigned,
                               llvm::StringRef) override {
    return Take(next_code_, code_bytes_, size, alignment);
  }

  uint8_t* allocateDataSection(uintptr_t size, unsigned alignment, unsigned,
                               llvm::StringRef, bool) override {
    return Take(next_data_, block_.allocatedSize(), size, alignment);
  }

  bool finalizeMemory(std::string*) override {
    error_ = Memory::protectMappedMemory({block_.base(), code_bytes_},
                                         Memory::MF_READ | Memory::MF_EXEC);
    return static_cast<bool>(error_);
  }

  void registerEHFrames(uint8_t*, uint64_t, size_t) override {}

  uint64_t getSymbolAddress(const std::string& name) override {
    return reinterpret_cast<uintptr_t>(dlsym(RTLD_DEFAULT, name.c_str()));
  }

  std::error_code error() const { return error_; }

 private:
  using Memory = llvm::sys::Memory;
  static constexpr uint64_t kPageBytes = 4096;

  uint8_t* Take(uint64_t& next, uint64_t end, uint64_t size,
                unsigned alignment) {
    const uint64_t start = llvm::alignTo(next, std::max(alignment, 1U));
    next = start + size;
    return error_ || next > end ? nullptr
                                : static_cast<uint8_t*>(block_.base()) + start;
  }

  llvm::sys::OwningMemoryBlock block_;
  std::error_code error_;
  uint64_t code_bytes_ = 0;
  uint64_t next_code_ = 0;
  uint64_t next_data_ = 0;
};

// RuntimeDyld finds even local symbols by name, and those of a merged object
// repeat. This names each by its index, in a string table at the file's end.
std::string WithDistinctLocalNames(std::string_view object) {
  using llvm::ELF::Elf64_Ehdr;
  using llvm::ELF::Elf64_Shdr;
  using llvm::ELF::Elf64_Sym;
  std::string file(object);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file.data());
  auto* sections = reinterpret_cast<Elf64_Shdr*>(&file[header.e_shoff]);
  for (const Elf64_Shdr& table : absl::MakeSpan(sections, header.e_shnum)) {
    if (table.sh_type != llvm::ELF::SHT_SYMTAB) continue;
    Elf64_Shdr& strings = sections[table.sh_link];
    std::string names = file.substr(strings.sh_offset, strings.sh_size);
    auto* symbols = reinterpret_cast<Elf64_Sym*>(&file[table.sh_offset]);
    for (uint32_t i = 1; i < table.sh_info; ++i) {
      if (symbols[i].st_name == 0) continue;
      symbols[i].st_name = names.size();
      absl::StrAppend(&names, "local.", i);
      names += '\0';
    }
    strings.sh_offset = file.size();
    strings.sh_size = names.size();
    return file + names;
  }
  return file;
}

class DyldObject : public LoadedObject {
 public:
  absl::Status LoadFile(const ObjectFile& file) {
    dyld_.loadObject(file);
    if (!dyld_.hasError()) dyld_.finalizeWithMemoryManagerLocking();
    if (dyld_.hasError())
      return absl::InternalError(dyld_.getErrorString().str());
    if (memory_.error()) {
      return absl::UnavailableError(absl::StrCat(
          "cannot map the compiled code: ", memory_.error().message()));
    }
    return absl::OkStatus();
  }

  void* Find(std::string_view symbol) const override {
    return dyld_.getSymbol(symbol).getFlags().isExported()
               ? dyld_.getSymbolLocalAddress(symbol)
               : nullptr;
  }

 private:
  ObjectMemory memory_;
  llvm::RuntimeDyld dyld_{memory_, memory_};
};

}  // namespace

absl::StatusOr<std::vector<std::string>> UndefinedSymbols(
    std::string_view object) {
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<ObjectFile> file, Parse(object));
  const bool underscored =
      file->isMachO() ||
      (file->isCOFF() && file->getArch() == llvm::Triple::x86);
  std::vector<std::string> names;
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    KILN_ASSIGN_OR_RETURN(const uint32_t flags, ToStatus(symbol.getFlags()));
    KILN_ASSIGN_OR_RETURN(llvm::StringRef name, ToStatus(symbol.getName()));
    const bool from_linker = name == "_GLOBAL_OFFSET_TABLE_" ||
                             name == "__stack_pointer" ||
                             name == "__indirect_function_table";
    if ((flags & llvm::object::SymbolRef::SF_Undefined) == 0 || name.empty() ||
        from_linker)
      continue;
    if (underscored) name.consume_front("_");
    names.push_back(name.str());
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::string> MergeObjects(
    absl::Span<const NamedObject> objects) {
  return RunLinker({"ld.lld", "--relocatable"}, objects);
}

absl::StatusOr<std::string> LinkSharedLibrary(
    absl::Span<const NamedObject> objects, std::string_view soname,
    const Target& target) {
  std::vector<std::string> arguments = {
      "ld.lld", "-shared",     "-Bsymbolic",
      "-z",     "noexecstack", absl::StrCat("--soname=", soname)};
  if (!llvm::Triple(target.triple).isAndroid())
    return RunLinker(std::move(arguments), objects);

  // All that the objects call is in Android's libc.so. Linking with an empty
  // library of that name records the need for it.
  KILN_ASSIGN_OR_RETURN(const ObjectCode nothing, GenerateCode({}, target));
  KILN_ASSIGN_OR_RETURN(const std::string libc,
                        RunLinker({"ld.lld", "-shared", "--soname=libc.so"},
                                  {{.bytes = nothing.object}}));
  std::vector<NamedObject> inputs(objects.begin(), objects.end());
  inputs.push_back({.bytes = libc});
  // The common size ends the part that is made read-only at a page's end.
  arguments.insert(arguments.end(),
                   {"-z", "max-page-size=16384", "-z", "common-page-size=16384",
                    "-z", "now", "--build-id=sha1"});
  return RunLinker(std::move(arguments), inputs);
}

absl::StatusOr<std::string> LinkExecutable(
    absl::Span<const NamedObject> objects) {
  return RunLinker({"ld.lld", "-static", "-z", "max-page-size=4096"}, objects);
}

absl::StatusOr<std::string> WriteStaticLibrary(
    absl::Span<const NamedObject> objects) {
  std::vector<llvm::NewArchiveMember> members;
  for (const NamedObject& object : objects)
    members.emplace_back(llvm::MemoryBufferRef(object.bytes, object.name));
  const auto kind = members.empty() ? llvm::object::Archive::K_GNU
                                    : members[0].detectKindFromObject();
  KILN_ASSIGN_OR_RETURN(
      const std::unique_ptr<llvm::MemoryBuffer> archive,
      ToStatus(llvm::writeArchiveToBuffer(
          members, llvm::SymtabWritingMode::NormalSymtab, kind,
          /*Deterministic=*/true, /*Thin=*/false)));
  return archive->getBuffer().str();
}

absl::StatusOr<std::unique_ptr<LoadedObject>> LoadedObject::Load(
    std::string_view object) {
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<ObjectFile> file, Parse(object));
  if (!file->isELF() || file->getArch() != llvm::Triple::x86_64) {
    return absl::FailedPreconditionError(
        "code for another target cannot run on this machine");
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> needed,
                        UndefinedSymbols(object));
  for (const std::string& name : needed) {
    if (dlsym(RTLD_DEFAULT, name.c_str()) == nullptr) {
      return absl::NotFoundError(absl::StrCat("the compiled code calls ", name,
                                              ", which nothing here defines"));
    }
  }
  auto loaded = std::make_unique<DyldObject>();
  const std::string renamed = WithDistinctLocalNames(object);
  KILN_ASSIGN_OR_RETURN(const auto renamed_file, Parse(renamed));
  KILN_RETURN_IF_ERROR(loaded->LoadFile(*renamed_file));
  return loaded;
}

}  // namespace kiln
