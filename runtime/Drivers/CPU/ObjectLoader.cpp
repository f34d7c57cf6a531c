// The image is the object's allocated sections, then one stub for each symbol. A stub holds the
// symbol's address and a jump through it, so it is both its GOT entry and its PLT entry.

#include "ObjectLoader.h"

#include "ABI/Support.h"

#include <algorithm>
#include <cstring>

#include <elf.h>

namespace kernelc {
namespace {

struct Stub {
  std::uint64_t address;
  /// jmp *address(%rip)
  std::uint8_t jump[8] = {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff};
};

void expect(bool condition, std::string_view problem) {
  if (!condition)
    fail(KC_ERROR_UNSUPPORTED, "cannot load the cpu code: {}", {problem});
}

std::uint64_t importedAddress(std::string_view name) {
  if (name == "memcpy")
    return reinterpret_cast<std::uintptr_t>(&std::memcpy);
  if (name == "memmove")
    return reinterpret_cast<std::uintptr_t>(&std::memmove);
  expect(name == "memset", format("it imports '{}'", {name}));
  return reinterpret_cast<std::uintptr_t>(&std::memset);
}

class Loader {
public:
  explicit Loader(std::string_view object) : object(object) {
    auto header = readAll<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))[0];
    expect(object.starts_with(ELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
               header.e_type == ET_REL && header.e_machine == EM_X86_64,
           "it is not an x86-64 ELF object");
    sections = readAll<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    sectionNames = header.e_shstrndx;
    auto table = std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
    expect(table != sections.end(), "it has no symbols");
    symbols = readAll<Elf64_Sym>(table->sh_offset, table->sh_size);
    symbolNames = table->sh_link;
  }

  LoadedObject load(std::string_view entry) {
    placeSections();
    for (const Elf64_Shdr &section : sections)
      if (section.sh_type == SHT_RELA && isLoaded(section.sh_info))
        for (const Elf64_Rela &rela : readAll<Elf64_Rela>(section.sh_offset, section.sh_size))
          relocate(sections[section.sh_info], rela);
    image.seal();

    auto found = std::ranges::find_if(symbols, [&](const Elf64_Sym &symbol) {
      return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && nameOf(symbol) == entry;
    });
    expect(found != symbols.end(), format("it has no function '{}'", {entry}));
    void *address = reinterpret_cast<void *>(addressOf(*found));
    return {std::move(image), address};
  }

private:
  std::string_view bytesAt(std::uint64_t offset, std::uint64_t size) const {
    expect(offset <= object.size() && size <= object.size() - offset, "it is truncated");
    return object.substr(offset, size);
  }

  template <class T>
  std::vector<T> readAll(std::uint64_t offset, std::uint64_t size) const {
    std::string_view bytes = bytesAt(offset, size);
    std::vector<T> items(size / sizeof(T));
    bytes.copy(reinterpret_cast<char *>(items.data()), items.size() * sizeof(T));
    return items;
  }

  std::string_view stringAt(std::size_t table, std::size_t offset) const {
    expect(table < sections.size() && offset < sections[table].sh_size, "a name is out of range");
    std::string_view rest = bytesAt(sections[table].sh_offset, sections[table].sh_size);
    rest.remove_prefix(offset);
    return rest.substr(0, rest.find('\0'));
  }

  std::string_view nameOf(const Elf64_Sym &symbol) const {
    return stringAt(symbolNames, symbol.st_name);
  }

  bool isLoaded(std::size_t section) const {
    return section < sections.size() && sections[section].sh_flags & SHF_ALLOC;
  }

  /// Leaves each section's offset in the image in its sh_addr.
  void placeSections() {
    for (Elf64_Shdr &section : sections) {
      if (!(section.sh_flags & SHF_ALLOC))
        continue;
      bool isConstant = !(section.sh_flags & SHF_WRITE) ||
                        stringAt(sectionNames, section.sh_name).starts_with(".data.rel.ro");
      expect(section.sh_size == 0 || (isConstant && section.sh_type != SHT_NOBITS),
             "it has writable data");
      expect(section.sh_addralign <= 4096, "a section is aligned past a page");
      section.sh_addr = roundUp(stubs, std::max<std::uint64_t>(section.sh_addralign, 1));
      stubs = section.sh_addr + bytesAt(section.sh_offset, section.sh_size).size();
    }
    stubs = roundUp(stubs, sizeof(Stub));
    image = HostMemory(stubs + symbols.size() * sizeof(Stub), HostMemory::Use::Code);
    for (const Elf64_Shdr &section : sections)
      if (section.sh_flags & SHF_ALLOC)
        std::memcpy(image.data() + section.sh_addr, object.data() + section.sh_offset,
                    section.sh_size);
  }

  std::uint64_t addressOf(const Elf64_Sym &symbol) const {
    if (symbol.st_shndx == SHN_UNDEF)
      return importedAddress(nameOf(symbol));
    expect(isLoaded(symbol.st_shndx), "a symbol is in no loaded section");
    return base() + sections[symbol.st_shndx].sh_addr + symbol.st_value;
  }

  std::uint64_t base() const { return reinterpret_cast<std::uintptr_t>(image.data()); }

  std::uint64_t stubFor(std::size_t symbol) {
    Stub stub{addressOf(symbols[symbol])};
    std::uint64_t offset = stubs + symbol * sizeof stub;
    std::memcpy(image.data() + offset, &stub, sizeof stub);
    return base() + offset;
  }

  void relocate(const Elf64_Shdr &section, const Elf64_Rela &rela) {
    std::size_t symbol = ELF64_R_SYM(rela.r_info);
    expect(symbol < symbols.size(), "a relocation has no symbol");
    std::uint64_t offset = section.sh_addr + rela.r_offset;
    std::uint64_t place = base() + offset;
    auto store = [&](std::uint64_t value, std::size_t size) {
      expect(rela.r_offset <= section.sh_size && size <= section.sh_size - rela.r_offset,
             "a relocation is outside its section");
      value += rela.r_addend;
      expect(size == 8 || static_cast<std::int64_t>(value) == static_cast<std::int32_t>(value),
             "a relocation is out of range");
      std::memcpy(image.data() + offset, &value, size);
    };

    switch (ELF64_R_TYPE(rela.r_info)) {
    case R_X86_64_64:
      return store(addressOf(symbols[symbol]), 8);
    case R_X86_64_PC64:
      return store(addressOf(symbols[symbol]) - place, 8);
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
      if (symbols[symbol].st_shndx == SHN_UNDEF)
        return store(stubFor(symbol) + offsetof(Stub, jump) - place, 4);
      return store(addressOf(symbols[symbol]) - place, 4);
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
      return store(stubFor(symbol) - place, 4);
    default:
      expect(false, format("it has a relocation of type {}", {ELF64_R_TYPE(rela.r_info)}));
    }
  }

  std::string_view object;
  std::vector<Elf64_Shdr> sections;
  std::vector<Elf64_Sym> symbols;
  std::size_t sectionNames = 0;
  std::size_t symbolNames = 0;
  HostMemory image;
  /// Their offset in the image.
  std::uint64_t stubs = 0;
};

} // namespace

LoadedObject loadObject(std::string_view object, std::string_view entry) {
  return Loader(object).load(entry);
}

} // namespace kernelc
