#include "Bytes.h"

#include "Descriptor.h"
#include "Failure.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>
#include <utility>

namespace kernelc::cli {
namespace {

struct Mapping {
  /// Of a file, or with none of zeros that may be written. `size` is not 0.
  explicit Mapping(std::size_t size, int file = -1)
      : size(size), address(mmap(nullptr, size, file < 0 ? PROT_READ | PROT_WRITE : PROT_READ,
                                 MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0)) {
    if (address == MAP_FAILED && file < 0)
      throw std::bad_alloc();
  }
  Mapping(const Mapping &) = delete;
  Mapping &operator=(const Mapping &) = delete;
  ~Mapping() {
    if (address != MAP_FAILED)
      munmap(address, size);
  }

  char *data() const { return static_cast<char *>(address); }

  /// Unlike a string's, this growth never holds the contents twice.
  void grow() {
    void *moved = mremap(address, size, 2 * size, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED)
      throw std::bad_alloc();
    address = moved;
    size *= 2;
  }

  std::size_t size;
  void *address;
};

/// Gives back the pages that lie wholly within `range`.
void dropPages(std::string_view range) {
  auto page = static_cast<std::uintptr_t>(getpagesize());
  std::size_t skipped = -reinterpret_cast<std::uintptr_t>(range.data()) % page;
  if (range.size() > skipped)
    madvise(const_cast<char *>(range.data()) + skipped, (range.size() - skipped) / page * page,
            MADV_DONTNEED);
}

} // namespace

Bytes::Bytes(std::string contents) {
  auto kept = std::make_shared<const std::string>(std::move(contents));
  this->contents = *kept;
  owner = std::move(kept);
}

Bytes Bytes::zeros(std::size_t size) {
  auto memory = std::make_shared<Mapping>(size + 1);
  Bytes bytes;
  bytes.contents = {memory->data(), size};
  bytes.owner = std::move(memory);
  return bytes;
}

Bytes Bytes::ofFile(const std::string &path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    throw Failure(std::strerror(errno));

  Bytes bytes;
  std::size_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
  auto memory = size ? std::make_shared<Mapping>(size, file.number) : nullptr;
  bytes.isMappedFile = memory && memory->address != MAP_FAILED;
  if (!bytes.isMappedFile) {
    memory = std::make_shared<Mapping>(kPieceBytes);
    size = 0;
    while (ssize_t count = read(file.number, memory->data() + size, memory->size - size)) {
      if (count < 0 && errno != EINTR)
        throw Failure(std::strerror(errno));
      size += std::max<ssize_t>(count, 0);
      if (size == memory->size)
        memory->grow();
    }
  }
  bytes.contents = {memory->data(), size};
  bytes.owner = std::move(memory);
  return bytes;
}

Bytes Bytes::narrowedTo(std::string_view part) const {
  Bytes narrowed = *this;
  narrowed.contents = part;
  return narrowed;
}

void Bytes::forEachPiece(std::size_t unit, const Visit &visit) const {
  visitPieces(unit, visit, isMappedFile);
}

void Bytes::drain(std::size_t unit, const Visit &visit) && {
  Bytes last = std::exchange(*this, {});
  last.visitPieces(unit, visit, last.isMappedFile || last.owner.use_count() == 1);
}

void Bytes::visitPieces(std::size_t unit, const Visit &visit, bool dropsPages) const {
  std::size_t step = std::max<std::size_t>(kPieceBytes / unit, 1) * unit;
  for (std::size_t start = 0; start < size(); start += step) {
    visit(contents.substr(start, step));
    // From the start, since reading one page of a file maps those around it again.
    if (dropsPages)
      dropPages(contents.substr(0, start + step));
  }
}

} // namespace kernelc::cli
