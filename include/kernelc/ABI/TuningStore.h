// Where the runtime finds the constants that tuning chose. docs/tuning.md gives the stored format.

#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace kernelc {

/// Values by name, as `-D` gives them.
using Definitions = std::map<std::string, std::string>;

/// What a result is for, within one module. Stored results are found by these fields in every later
/// release, so none may depend on the release, and the meaning of each is fixed.
struct TuningKey {
  std::string kernel;
  /// The type of each value, or of each buffer's elements.
  std::vector<std::string> parameters;
  /// The generic arguments that are not their defaults, and the top-level constants given.
  Definitions arguments;
  std::string mode;

  std::string target;
  std::string description;
  std::string arch;
  /// The hidden features, and not those present, to which a release may add.
  std::set<std::string> without;
};

struct TuningResult {
  Definitions constants;
  /// Unset for that of the mode.
  std::optional<double> tolerance;
};

class TuningStore {
public:
  virtual ~TuningStore() = default;

  /// Throws Error, saying why, if there is a result that cannot be used.
  virtual std::optional<TuningResult> find(const TuningKey &key) const = 0;
  /// Null forgets the result. Throws Error if that cannot be done.
  virtual void store(const TuningKey &key, const TuningResult *result) const = 0;
};

} // namespace kernelc
