// The tuned results of one module, as files in the cache folder. docs/tuning.md gives their format,
// which every later release must still find and read.

#pragma once

#include "kernelc/Core/TuningStore.h"
#include "kernelc/Frontend/Source.h"

namespace kernelc::driver {

class TuningFolder final : public TuningStore {
public:
  /// `root` is the cache folder, or empty if there is none. The files must outlive this.
  TuningFolder(const std::string &root, std::span<const SourceFile> files,
               std::span<const EmbeddedFile> standardFiles);

  std::optional<Definitions> find(const TuningKey &key) const override;
  void store(const TuningKey &key, const Definitions *constants) const override;

private:
  /// Stands for the text of the user's own files.
  std::string sourceName() const;

  std::string folder;
  std::span<const SourceFile> files;
  std::span<const EmbeddedFile> standardFiles;
};

} // namespace kernelc::driver
