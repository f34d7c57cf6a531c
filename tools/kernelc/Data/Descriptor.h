#pragma once

#include <unistd.h>

namespace kernelc::cli {

/// Owns an open file, unless its number is negative.
class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }

  const int number;
};

} // namespace kernelc::cli
