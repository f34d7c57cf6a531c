// Replacing files without ever leaving half of one, or losing one that the command reads.

#pragma once

#include "Descriptor.h"

#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::cli {

/// Appends to a file.
using Write = std::function<void(std::string_view)>;

/// Writes files beside their destinations, and moves them into place once all are complete.
/// Until then a failure or a signal removes them.
class OutputFiles {
public:
  /// `updated` are those whose old contents go into the new. Until this object ends, another
  /// kernelc that would update one waits, so that neither undoes the other's change.
  explicit OutputFiles(const std::vector<std::string> &updated = {});
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  void add(const std::string &path, const std::function<void(const Write &)> &produce);
  void add(const std::string &path, std::string_view contents);
  void commit();

private:
  struct Pending {
    std::string destination;
    std::size_t slot;
  };
  std::vector<Pending> pending;
  std::list<Descriptor> lockedFolders;
};

/// Fails now if `path` is sure not to be writable later.
void checkWritable(const std::string &path);

/// Ends the process cleanly on Ctrl-C and its kin, and makes a file size limit a plain error.
void handleSignals();

/// The extension in lower case, with its dot.
std::string extensionOf(const std::string &path);
bool pathExists(const std::string &path);
/// As opposed to nothing, a pipe or a device.
bool isRegularFile(const std::string &path);
/// Whether the two lead to one name in one folder, whether or not a file is there yet.
bool isSamePlace(const std::string &first, const std::string &second);
/// Whether they are one regular file, by any kind of link.
bool isSameFile(const std::string &first, const std::string &second);

void print(std::string_view text);
/// Fails if anything that was printed did not arrive.
void flushStandardOutput();
bool standardOutputIsTerminal();

} // namespace kernelc::cli
