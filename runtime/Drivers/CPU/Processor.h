// What this host's processor can do.

#pragma once

#include "kernelc/Drivers/Driver.h"

namespace kernelc {

/// With an `arch` such as "x86-64-v2", only what that level has. Throws KC_ERROR_NO_DEVICE on a
/// processor that kernelc has no loader for.
DeviceInfo describeProcessor(std::string_view arch);

/// Tells the processor that this is a spin loop.
void relax();

/// While it lives, this thread rounds to nearest and keeps subnormals, whatever the program chose.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment();
  DefaultFloatEnvironment(const DefaultFloatEnvironment &) = delete;
  DefaultFloatEnvironment &operator=(const DefaultFloatEnvironment &) = delete;
  ~DefaultFloatEnvironment();

private:
  unsigned saved = 0;
};

} // namespace kernelc
