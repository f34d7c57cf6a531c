#pragma once

#include "Step.h"

namespace simulator {

/// A loaded module. Its clusters run one after another.
struct Kernel {
  explicit Kernel(std::string_view text);

  struct Launch {
    std::array<unsigned, 3> blocks;
    unsigned clusterSize, threads, dynamicSharedBytes;
    void **parameters;
    bool startsEarly = false;
  };
  void run(const Launch &launch) const;

  Program program;
  std::vector<Step> steps;
};

} // namespace simulator
