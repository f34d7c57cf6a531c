// Opens the GGUF file of a model, or all the parts of one that is split.
//
// The parts are NAME-00001-of-0000N.gguf and so on, in one folder. The first has the model's keys.
// Each has some of the tensors, and the keys split.no (from 0), split.count and
// split.tensors.count.

#ifndef KERNELC_LLM_MODELFILES_H
#define KERNELC_LLM_MODELFILES_H

#include "Gguf.h"

#include <deque>

namespace kernelc::llm {

/// A file's bytes, mapped read-only.
class MappedFile {
public:
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  const std::string &path() const { return name; }
  std::string_view bytes() const { return contents; }

private:
  std::string name;
  std::string_view contents;
};

/// A Failure leaves it to the caller to name the first part, and names any other that is at fault.
class ModelFiles {
public:
  /// Opens the only or first part, which is enough for the keys.
  explicit ModelFiles(const std::string &path);

  /// Opens the other parts, if there are any, so that `contents` has every tensor.
  void openOtherParts();

  const Gguf &contents() const { return whole; }
  const std::deque<MappedFile> &parts() const { return files; }

private:
  void openPart(const std::string &path, std::uint64_t index, std::uint64_t tensors);

  std::deque<MappedFile> files;
  Gguf whole;
  std::uint64_t partCount;
};

} // namespace kernelc::llm

#endif
