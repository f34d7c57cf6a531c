// The right-hand side of an argument: `[TYPE:][SHAPE:]SOURCE`.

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

  /// Whether it is a generator that leaves a tensor's shape to the other arguments.
  bool needsShape() const { return !shape && std::holds_alternative<Generator>(data); }
  void setShape(Shape sizes) { shape = std::move(sizes); }

  /// Gives the data as elements of `type`, once.
  Array take(const kc_type *type);

private:
  struct Generator {
    std::string name;
    std::uint64_t seed = 0;
  };
  struct File {
    Location location;
    StoredArray array;
  };

  Generator parseGenerator(std::string_view text, const kc_parameter &parameter);
  static File readFile(std::string_view text, const std::string &parameterName);
  Array generate(const Generator &generator, const kc_type *type) const;
  Array takeUnshaped(const kc_type *type);

  const kc_type *prefix = nullptr;
  /// A generator's, or the one before a literal or a file.
  std::optional<Shape> shape;
  /// The string is a literal.
  std::variant<std::string, Generator, File> data;
};

} // namespace kernelc::cli
