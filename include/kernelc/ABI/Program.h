// What the compiler hands to the runtime: a kernel's signature, and its code for one target.
// docs/internals/abi.md says how a runtime launches it.

#pragma once

#include "kernelc/ABI/Capabilities.h"
#include "kernelc/ABI/LaunchExpr.h"
#include "kernelc/ABI/Type.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kernelc {

enum class FloatMode : std::uint8_t { Fast, Precise, Exact };

inline constexpr const char *kModeNames[] = {"fast", "precise", "exact"};

inline const char *nameOf(FloatMode mode) { return kModeNames[static_cast<unsigned>(mode)]; }

inline std::optional<FloatMode> findMode(std::string_view name) {
  for (FloatMode mode : {FloatMode::Fast, FloatMode::Precise, FloatMode::Exact})
    if (name == nameOf(mode))
      return mode;
  return std::nullopt;
}

struct Requirement {
  LaunchExpr condition;
  /// As the user wrote it, for the error message.
  std::string text;

  bool operator==(const Requirement &) const = default;
};

constexpr unsigned kMaxRank = 6;

/// One side of a tensor. Those of a signature that have the same name must have the same size.
struct Dimension {
  /// Empty if the size is fixed.
  std::string name;
  std::uint32_t size = 0;

  bool operator==(const Dimension &) const = default;
};

struct Parameter {
  enum class Kind : std::uint8_t { Value, Buffer, MutableBuffer };

  std::string name;
  Kind kind = Kind::Value;
  /// The value's type, or the buffer's element type.
  DataType type;
  /// A buffer that has one is a tensor.
  std::vector<Dimension> shape;
  /// The words of a value that a launch may leave out.
  std::vector<std::uint32_t> defaultValue;

  bool isBuffer() const { return kind != Kind::Value; }
  bool isTensor() const { return !shape.empty(); }
  bool operator==(const Parameter &) const = default;
};

/// A free kernel with no `@grid` runs once for each element of its first `mut` buffer. This is what
/// a launch checks before it relies on that guess.
struct ImpliedGrid {
  /// A buffer that is accessed only at `global_id(0)`.
  struct Buffer {
    std::uint32_t parameter = 0;
    /// No work-item from this one on accesses it.
    std::optional<LaunchExpr> limit;

    bool operator==(const Buffer &) const = default;
  };

  std::vector<Buffer> buffers;
  /// The highest dimension of `global_id` that the kernel reads.
  std::uint32_t highestDimension = 0;

  bool operator==(const ImpliedGrid &) const = default;
};

/// One instance of a kernel, the same for every target.
struct Signature {
  /// "quantize".
  std::string name;
  /// With every generic argument and no spaces: "quantize<f32,bf16>". Else equal to `name`.
  std::string instance;
  FloatMode mode = FloatMode::Precise;
  std::vector<Parameter> parameters;
  /// Set for a group kernel.
  std::optional<std::array<std::uint32_t, 3>> group;
  /// The default grid, in up to three dimensions. Empty when the launch must give one.
  std::vector<LaunchExpr> grid;
  /// Whether a launch may not give one, because the code relies on its own: that of a tensor's
  /// shape, or the groups that share out a grid which they read from a buffer.
  bool isGridFixed = false;
  std::optional<ImpliedGrid> impliedGrid;
  std::vector<Requirement> requirements;

  /// Whether an implied grid, if there is one, is the length of a buffer and lists only buffers.
  bool hasValidImpliedGrid() const;
  bool operator==(const Signature &) const = default;
};

/// What is known of a tensor's strides. That of a dimension whose size is 0 or 1 suits any form.
/// Only `Any` may have a negative one.
enum class TensorForm : std::uint8_t {
  Any,
  Columns, ///< The last dimension but one has stride 1.
  Rows,    ///< The last dimension has stride 1.
  Dense,   ///< Row-major and with no gaps, which is a case of `Rows`.
};

/// What a variant assumes about its arguments.
struct Specialization {
  /// Every buffer view, and the span of every tensor, starts at a multiple of 16 bytes.
  bool aligned = false;
  /// Pairs (read-only parameter, mutable parameter) that are the very same view. The first then
  /// has no binding of its own.
  std::vector<std::array<std::uint32_t, 2>> aliases;
  /// One for each tensor parameter, in order, or none for `Any`.
  std::vector<TensorForm> forms;
  /// The kernel has tensors, and each spans fewer than 2^32 elements.
  bool isSmall = false;
  /// No assumption, but a reason to make the grid flat: it is a small tensor's shape, whose rows
  /// are too short or too few to fill hardware groups.
  bool hasShortRows = false;

  bool operator==(const Specialization &) const = default;
};

/// The words that describe a tensor. Strides and the origin count elements, and are signed numbers
/// of two words, the low one first. The origin is how far into the span element [0, …, 0] lies.
struct ShapeWords {
  static constexpr std::uint32_t size(unsigned dimension) { return dimension; }
  static constexpr std::uint32_t stride(unsigned dimension) { return kMaxRank + 2 * dimension; }
  static constexpr std::uint32_t kOrigin = 3 * kMaxRank;
  static constexpr std::uint32_t kCount = kOrigin + 2;
};

/// One 32-bit word of the block that carries everything but buffers into a launch.
struct Word {
  enum class Source : std::uint8_t {
    Value,  ///< Bytes 4·part to 4·part + 3 of value parameter `index`, zero-padded.
    Length, ///< The element count of buffer parameter `index`; of a tensor's span, up to 2^32 - 1.
    Offset, ///< Bits from the start of its binding to the start of its view.
    Grid,   ///< The grid's size in dimension `index`.
    GroupBase, ///< The first hardware group of this dispatch in dimension `index`.
    Shape,     ///< Number `part` of the ShapeWords of tensor parameter `index`.
  };

  Source source = Source::Value;
  std::uint32_t index = 0;
  std::uint32_t part = 0;

  bool operator==(const Word &) const = default;
};

/// A `print` or an `assert`, which a running kernel reports by its number.
struct Message {
  bool isAssertion = false;
  /// "file:line:col".
  std::string location;
  /// With "{}" for each value, and "{{" and "}}" for braces.
  std::string format;
  std::vector<Scalar> values;

  bool operator==(const Message &) const = default;
};

/// A matrix in a buffer, which the device's copy engine reads in swizzled boxes. In the
/// expressions, "param" is a word of the layout.
struct TensorMap {
  std::uint32_t parameter = 0;
  std::uint32_t elementBytes = 1;
  /// Rows and columns. A row of a box has 32, 64 or 128 bytes.
  std::array<std::uint32_t, 2> box = {};
  /// In bits from the start of the binding.
  LaunchExpr start;
  /// In elements.
  LaunchExpr rows, columns, stride;
  /// Whether each copy can move the whole matrix on by a multiple of 16 bytes. Then `start` may be
  /// negative.
  bool isMovable = false;

  bool operator==(const TensorMap &) const = default;
};

/// How to bind and dispatch one variant.
struct Layout {
  /// Stands in `bindings` for the buffer that collects messages.
  static constexpr std::uint32_t kLogBinding = 0xffffffff;

  /// The parameter behind each binding, in order. Unused buffers have none.
  std::vector<std::uint32_t> bindings;
  std::vector<Word> words;
  /// Threads in a hardware group, which is always one-dimensional.
  std::uint32_t threads = 1;
  /// Grid units that a hardware group covers: dispatch ceil(grid / itemsPerGroup) groups.
  std::array<std::uint32_t, 3> itemsPerGroup = {1, 1, 1};
  /// Shared memory on a GPU; the scratch memory that each worker needs on cpu and wasm.
  std::uint32_t sharedBytes = 0;
  /// The local arrays of each thread on a GPU.
  std::uint32_t localBytes = 0;
  std::vector<Message> messages;
  std::vector<TensorMap> tensors;
  /// Whether any number of hardware groups, in one dimension, share out the whole grid themselves.
  bool isPersistent = false;
  /// Whether, too, an even number of them may be launched as clusters of two, if the grid is even.
  bool canPair = false;
  /// Whether the grid is dispatched in one dimension, as the product of its sizes. The `Grid` words
  /// then hold that product, 1 and 1.
  bool isFlat = false;
  /// Whether the kernel waits for earlier launches itself, and so may start before they end.
  bool startsEarly = false;

  bool operator==(const Layout &) const = default;
};

/// What a recipe does on one kind of device. Its expressions number the scratch buffers on after
/// the parameters.
struct Plan {
  struct Scratch {
    std::string name;
    DataType type;
    LaunchExpr length;
    /// The sizes of a dense tensor, whose product is `length`. Empty for a flat buffer.
    std::vector<LaunchExpr> shape;
  };
  /// Repeats the `steps` that follow it, for each value of a counter.
  struct Loop {
    LaunchExpr begin, end, step;
    std::uint32_t steps = 0;
  };
  struct Step {
    /// The Signature::instance of the part to launch. Empty for a loop.
    std::string part;
    LaunchExpr condition;
    /// A bare "param" passes that parameter or scratch buffer on, whatever its type. Any other
    /// is a view, a float or an integer, as the part's parameter is.
    std::vector<LaunchExpr> arguments;
    std::optional<Loop> loop;
  };

  std::vector<Scratch> scratch;
  std::vector<Step> steps;
};

struct Variant {
  std::string target;
  std::string arch;
  /// The capabilities that a device must have to run this code. These stay names, because a bundle
  /// from a later release may have some that this one does not know.
  std::vector<std::string> features;
  Specialization specialization;
  Layout layout;
  /// The entry point's name in `code`.
  std::string entry;
  std::string code;
  /// A recipe has this in place of a layout and code.
  std::optional<Plan> plan;

  bool needs(Feature feature) const;
};

/// For source and IR alike. Devices have lower limits of their own.
constexpr unsigned kMaxGroupSize = 65536;
constexpr std::uint64_t kMaxTypeBytes = 1 << 28;
/// How deep recipes may launch one another.
constexpr unsigned kMaxRecipeDepth = 16;

/// A kernel instance with its compiled variants, best first.
struct Program {
  Signature signature;
  /// Pairs (read-only parameter, mutable parameter) that a launch may give the very same view.
  std::vector<std::array<std::uint32_t, 2>> inPlace;
  std::vector<Variant> variants;
  /// The kernels and recipes that the plans of a recipe launch.
  std::vector<Program> parts;
};

} // namespace kernelc
