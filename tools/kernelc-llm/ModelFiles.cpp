#include "ModelFiles.h"

#include "Failure.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <iomanip>
#include <sstream>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace kernelc::llm {
namespace {

std::uint64_t splitKey(const Gguf &file, const std::string &key) {
  std::optional<std::uint64_t> value = file.integer(key);
  if (!value)
    throw Failure("the file has no key " + quote(key) + ", which every part of a split model has");
  return *value;
}

/// Indices count from 0, as split.no does; names and messages count from 1.
std::string describePart(std::uint64_t index, std::uint64_t count) {
  return "part " + std::to_string(index + 1) + " of " + std::to_string(count);
}

std::string suffixOf(std::uint64_t index, std::uint64_t count) {
  std::ostringstream suffix;
  suffix << std::setfill('0') << "-" << std::setw(5) << index + 1 << "-of-" << std::setw(5) << count
         << ".gguf";
  return suffix.str();
}

/// The path before the part's number, or nothing if the file is not named as that part.
std::optional<std::string> stemOf(const std::string &path, std::uint64_t index,
                                  std::uint64_t count) {
  const std::string suffix = suffixOf(index, count);
  if (!path.ends_with(suffix))
    return std::nullopt;
  return path.substr(0, path.size() - suffix.size());
}

} // namespace

MappedFile::MappedFile(std::string path) : name(std::move(path)) {
  int file = open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    throw Failure(std::strerror(errno));
  struct stat status{};
  bool isRegular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  std::size_t size = isRegular ? status.st_size : 0;
  void *address = size ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  int error = errno;
  close(file);
  if (!isRegular)
    throw Failure("this is not a regular file");
  if (address == MAP_FAILED)
    throw Failure(std::strerror(error));
  contents = {static_cast<const char *>(address), size};
}

MappedFile::~MappedFile() {
  if (!contents.empty())
    munmap(const_cast<char *>(contents.data()), contents.size());
}

// A file that llama-gguf-split has merged keeps the keys, with a count of 0.
ModelFiles::ModelFiles(const std::string &path)
    : whole(files.emplace_back(path).bytes()), partCount(whole.integer("split.count").value_or(1)) {
  if (partCount <= 1)
    return;
  const std::uint64_t index = splitKey(whole, "split.no");
  if (index != 0)
    throw Failure("this is " + describePart(index, partCount) +
                  " of a split model; give the first, " +
                  stemOf(path, index, partCount).value_or("NAME") + suffixOf(0, partCount));
}

void ModelFiles::openOtherParts() {
  if (partCount <= 1)
    return;
  const std::optional<std::string> stem = stemOf(files[0].path(), 0, partCount);
  if (!stem)
    throw Failure("this is " + describePart(0, partCount) +
                  " of a split model, so its name must end in " + suffixOf(0, partCount) +
                  " for the others to be found");
  const std::uint64_t tensors = splitKey(whole, "split.tensors.count");
  for (std::uint64_t index = 1; index < partCount; ++index) {
    const std::string path = *stem + suffixOf(index, partCount);
    try {
      openPart(path, index, tensors);
    } catch (const Failure &failure) {
      throw Failure(describePart(index, partCount) + ", " + path + ": " + failure.what());
    }
  }
  if (whole.tensorCount() != tensors)
    throw Failure("the " + std::to_string(partCount) + " parts hold " +
                  std::to_string(whole.tensorCount()) + " tensors, but split.tensors.count is " +
                  std::to_string(tensors) + "; they are not from one split of one model");
}

void ModelFiles::openPart(const std::string &path, std::uint64_t index, std::uint64_t tensors) {
  const MappedFile &file = files.emplace_back(path);
  const Gguf part(file.bytes());
  const std::uint64_t ownCount = splitKey(part, "split.count"),
                      ownIndex = splitKey(part, "split.no");
  if (ownIndex != index || ownCount != partCount)
    throw Failure("its keys say that it is " + describePart(ownIndex, ownCount));
  if (std::uint64_t ownTensors = splitKey(part, "split.tensors.count"); ownTensors != tensors)
    throw Failure("it belongs to another model, which has " + std::to_string(ownTensors) +
                  " tensors and not " + std::to_string(tensors));
  whole.addPart(part, file.path());
}

} // namespace kernelc::llm
