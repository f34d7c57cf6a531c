#include "CacheKey.h"

#include "llvm/ADT/StringExtras.h"

#include <link.h>

/// The linker defines this as the start of the library.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace kernelc::driver {
namespace {

/// The linker's hash of this library, which holds the passes, the prelude and LLVM. Or "".
std::string_view findBuildId() {
  const auto *base = reinterpret_cast<const char *>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const ElfW(Phdr) *>(base + __ehdr_start.e_phoff),
                           __ehdr_start.e_phnum);
  for (const auto &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    for (size_t offset = 0; offset < segment.p_memsz;) {
      const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(base + segment.p_vaddr + offset);
      const size_t contents = llvm::alignTo(sizeof *note + note->n_namesz, segment.p_align);
      if (note->n_type == NT_GNU_BUILD_ID)
        return {reinterpret_cast<const char *>(note) + contents, note->n_descsz};
      offset += llvm::alignTo(contents + note->n_descsz, segment.p_align);
    }
  }
  return {};
}

std::string_view buildId() {
  static const std::string_view id = findBuildId();
  return id;
}

} // namespace

CacheKey::CacheKey() { add(buildId()); }

bool CacheKey::identifiesBuild() { return !buildId().empty(); }

CacheKey &CacheKey::add(uint64_t number) {
  hash.update(llvm::ArrayRef(reinterpret_cast<const uint8_t *>(&number), sizeof number));
  return *this;
}

CacheKey &CacheKey::add(std::string_view text) {
  add(text.size());
  hash.update(llvm::StringRef(text));
  return *this;
}

CacheKey &CacheKey::add(const std::map<std::string, std::string> &definitions) {
  add(definitions.size());
  for (const auto &[name, value] : definitions)
    add(name).add(value);
  return *this;
}

// These two name every field, so a new one cannot be added without being hashed.

CacheKey &CacheKey::add(const Capabilities &capabilities) {
  const auto &[target, arch, features, limits] = capabilities;
  const std::vector<std::string> names = features.names();
  add(target).add(arch).add(names.size());
  for (const std::string &name : names)
    add(name);
  static_assert(std::has_unique_object_representations_v<Limits>);
  return add(std::string_view(reinterpret_cast<const char *>(&limits), sizeof limits));
}

CacheKey &CacheKey::add(const Specialization &specialization) {
  const auto &[aligned, aliases, forms, isSmall, hasShortRows] = specialization;
  add(aligned ? 1 : 0).add(isSmall ? 1 : 0).add(hasShortRows ? 1 : 0).add(forms.size());
  for (const TensorForm form : forms)
    add(static_cast<uint64_t>(form));
  add(aliases.size());
  for (auto [read, written] : aliases)
    add(read).add(written);
  return *this;
}

std::string CacheKey::str() const {
  return llvm::toHex(llvm::BLAKE3(hash).final(), /*LowerCase=*/true);
}

} // namespace kernelc::driver
