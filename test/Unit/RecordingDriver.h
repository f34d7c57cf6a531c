// A device that runs nothing, and writes down each command in the words of test/Launches.

#pragma once

#include "kernelc/kernelc.h"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

struct RecordedDevice {
  std::string target;
  std::vector<std::string> features;
  /// By their names in test/Launches/devices.json.
  std::map<std::string, std::uint32_t> limits;
  bool exclusiveWrites = false;
};

struct Transcript {
  /// The name of the next allocation. Without one it is "temp0", "temp1" and so on, in the order
  /// that the commands mention them.
  std::string nextName;
  std::vector<std::string> commands;
};

/// `transcript` must outlive the result, which the caller owns.
kc_device *openRecordingDevice(const RecordedDevice &description, Transcript &transcript);

/// Whether the latest launch would have asked the compiler for a flat grid.
bool sawShortRows(const kc_device *device);
