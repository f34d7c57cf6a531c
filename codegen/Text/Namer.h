// Turns users' names into identifiers that are legal and distinct, changing as little as it can.

#pragma once

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

#include <string>

namespace kernelc::shader {

/// The identifiers that a language keeps for itself, each list separated by spaces.
class ReservedNames {
public:
  struct Lists {
    llvm::StringRef words;
    /// Reserved with anything after them.
    llvm::StringRef prefixes;
    /// Reserved alone and with a size after them, as in `float4` and `mat2x3`.
    llvm::StringRef types;
    /// Any name without a small letter may be one of the driver's macros.
    bool hasMacros = false;
  };
  explicit ReservedNames(const Lists &lists);

  bool hasReservedPrefix(llvm::StringRef name) const;
  bool contains(llvm::StringRef name) const;

private:
  llvm::StringSet<> words, types;
  llvm::SmallVector<llvm::StringRef> prefixes;
  bool hasMacros;
};

class Namer {
public:
  explicit Namer(const ReservedNames &reserved) : reserved(&reserved) {}

  /// A new identifier that resembles `wish`, or a numbered temporary if that is empty.
  std::string claim(llvm::StringRef wish);

private:
  const ReservedNames *reserved;
  /// For each name that is taken, the last suffix that was tried on it.
  llvm::StringMap<unsigned> taken;
  unsigned temporaries = 0;
};

} // namespace kernelc::shader
