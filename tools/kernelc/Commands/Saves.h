// `run --save`: checks every request before the launch, and writes the files after it.

#pragma once

#include "Call.h"

namespace kernelc::cli {

class Saves {
public:
  /// Each request is NAME=PATH.
  Saves(const Session &session, const Call &call, const std::vector<std::string> &requests);

  void write(const DeviceCall &launched) const;

private:
  /// Only .safetensors holds more than one buffer.
  struct File {
    std::string path;
    /// The name in the file, and the argument's number.
    std::vector<std::pair<std::string, std::size_t>> buffers;
  };

  void plan(const Session &session, const std::string &request);

  const Call &call;
  std::vector<File> files;
};

} // namespace kernelc::cli
