// The right-hand side of an argument: `[TYPE:]SOURCE`.

#pragma once

#include "Array.h"

#include <variant>

namespace kernelc::cli {

class Source {
public:
  /// Reads any file that `text` names.
  Source(const kc_parameter &parameter, std::string_view text);

  /// The type that the prefix or the file gives, or null.
  const kc_type *statedType() const;
  bool hasPrefix() const { return prefix; }
  /// The type of a literal that has no context, or null if this is no literal.
  const kc_type *fallbackType() const;

  /// Its path is empty unless the source is a file.
  Location location() const;

  /// Gives the data as elements of `type`, once.
  Array take(const kc_type *type);

private:
  struct Generator {
    std::string name;
    Shape shape;
    std::uint64_t seed = 0;
  };
  struct File {
    Location location;
    StoredArray array;
  };

  static Generator parseGenerator(std::string_view text);
  static File readFile(std::string_view text, const std::string &parameterName);

  const kc_type *prefix = nullptr;
  /// The string is a literal.
  std::variant<std::string, Generator, File> data;
};

} // namespace kernelc::cli
