// Where the runtime finds the constants that tuning chose. docs/tuning.md gives the stored format.

#pragma once

#include <cstdint>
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

/// The arguments that a search was run on, in the order of the parameters. As with the key, the
/// meaning of each number is fixed.
struct TuningShape {
  /// The length of each flat buffer, and the sizes of each tensor.
  std::vector<std::int64_t> sizes;
  /// What tells apart launches with equal sizes: the row length of each flat buffer, the dimension
  /// of each tensor that has the shortest step, and every integer that is passed by value.
  std::vector<std::int64_t> details;

  auto operator<=>(const TuningShape &) const = default;
};

struct TuningResult {
  /// Empty if the defaults won.
  Definitions constants;
  /// Unset for that of the mode.
  std::optional<double> tolerance;
  /// Unset for a result that is meant for any shape.
  std::optional<TuningShape> shape;

  bool operator==(const TuningResult &) const = default;
};

class TuningStore {
public:
  struct Found {
    std::vector<TuningResult> results;
    /// Why each other result cannot be used.
    std::vector<std::string> faults;
  };

  virtual ~TuningStore() = default;

  /// Throws Error if the place where results are kept cannot be read or trusted.
  virtual Found find(const TuningKey &key) const = 0;
  /// Replaces the result that has the same shape. Throws Error if that cannot be done.
  virtual void store(const TuningKey &key, const TuningResult &result) const = 0;
  /// Removes the results of every shape. Throws Error if that cannot be done.
  virtual void forget(const TuningKey &key) const = 0;
};

} // namespace kernelc
