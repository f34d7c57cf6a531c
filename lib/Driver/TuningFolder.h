// The tuned results of one module, as files in the cache folder. docs/tuning.md gives their format,
// which every later release must still find and read.

#pragma once

#include "kernelc/ABI/TuningStore.h"
#include "kernelc/Sema/Source.h"

namespace kernelc::driver {

/// Whether an import came from `standardFiles`, and not from a file of the user's.
bool isStandard(const SourceFile &import, std::span<const EmbeddedFile> standardFiles);

class TuningFolder final : public TuningStore {
public:
  /// `root` is the cache folder, or empty if there is none. The files must outlive this.
  TuningFolder(const std::string &root, std::span<const SourceFile> files,
               std::span<const EmbeddedFile> standardFiles);

  Found find(const TuningKey &key) const override;
  void store(const TuningKey &key, const TuningResult &result) const override;
  void forget(const TuningKey &key) const override;

private:
  /// Stands for the text of the user's own files.
  std::string sourceName() const;
  /// The paths of the results for `key`, in order.
  std::vector<std::string> pathsFor(const TuningKey &key) const;

  std::string folder;
  std::span<const SourceFile> files;
  std::span<const EmbeddedFile> standardFiles;
};

} // namespace kernelc::driver
