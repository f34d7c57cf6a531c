// Reading files, and replacing them without ever leaving half of one. The tool's operating-system
// calls are all here.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kernelc::cli {

/// A file's bytes, mapped where possible, so that one tensor of a large model is quick to get.
class InputFile {
public:
  explicit InputFile(const std::string &path);
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;
  ~InputFile();

  std::string_view bytes() const { return mapped.empty() ? streamed : mapped; }

private:
  std::string_view mapped;
  std::string streamed;
};

/// Writes files beside their destinations, and moves them into place once all are complete.
/// Until then a failure or a signal removes them.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  void add(const std::string &path, std::string_view contents);
  void commit();

private:
  struct Pending {
    std::string destination;
    std::size_t slot;
  };
  std::vector<Pending> pending;
};

/// Fails now if `path` is sure not to be writable later.
void checkWritable(const std::string &path);

/// Ends the process cleanly on Ctrl-C and its kin, and makes a file size limit a plain error.
void handleSignals();

/// The extension in lower case, with its dot.
std::string extensionOf(const std::string &path);
bool pathExists(const std::string &path);
/// Whether the two lead to one place, whether or not a file is there yet.
bool isSameFile(const std::string &first, const std::string &second);

void print(std::string_view text);
/// Fails if anything that was printed did not arrive.
void flushStandardOutput();
bool standardOutputIsTerminal();

} // namespace kernelc::cli
