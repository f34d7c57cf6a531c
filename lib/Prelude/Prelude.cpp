#include "kernelc/Prelude/Prelude.h"

namespace kernelc {

std::span<const EmbeddedFile> preludeFiles();

const Source &prelude() {
  static const std::shared_ptr<const Source> source = Source::parseLibrary(preludeFiles());
  return *source;
}

} // namespace kernelc
