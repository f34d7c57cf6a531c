// The C++ API of kernelc: a header-only wrapper of kernelc.h, for C++20. docs/c-api.md is the
// guide.
//
// Every class but Options is a shared handle that is cheap to copy. Failures throw kernelc::Error.

#ifndef KERNELC_KERNELC_HPP
#define KERNELC_KERNELC_HPP

#include "kernelc/kernelc.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace kernelc {
inline namespace v1 {

class Error : public std::runtime_error {
public:
  Error(kc_status status, const char *message)
      : Error(status, kc_message_info{message, 0, "", message}) {}
  Error(kc_status status, const kc_message_info &info)
      : runtime_error(info.text), code(status),
        parts(
            std::make_shared<Parts>(Parts{info.is_diagnostic != 0, info.location, info.summary})) {}

  kc_status status() const { return code; }
  /// These three are the fields of kc_message_info.
  bool isDiagnostic() const { return parts->isDiagnostic; }
  const std::string &location() const { return parts->location; }
  const std::string &summary() const { return parts->summary; }

private:
  struct Parts {
    bool isDiagnostic;
    std::string location, summary;
  };

  kc_status code;
  /// Shared, since copying an exception must not throw.
  std::shared_ptr<const Parts> parts;
};

namespace detail {

inline void check(kc_status status) {
  if (status != KC_OK) [[unlikely]]
    throw Error(status, *kc_last_error_info());
}

/// Calls a function whose last parameter is its output.
template <class Result, class Function, class... Arguments>
Result make(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class T, void (*Retain)(T *), void (*Release)(T *)>
class Handle {
public:
  Handle() = default;
  /// Takes over the caller's reference.
  explicit Handle(T *adopted) : pointer(adopted) {}
  Handle(const Handle &other) : pointer(other.pointer) {
    if (pointer)
      Retain(pointer);
  }
  Handle(Handle &&other) noexcept : pointer(std::exchange(other.pointer, nullptr)) {}
  Handle &operator=(Handle other) noexcept {
    std::swap(pointer, other.pointer);
    return *this;
  }
  ~Handle() { Release(pointer); }

  /// For the C API. Null in a default-constructed object.
  T *handle() const { return pointer; }
  explicit operator bool() const { return pointer != nullptr; }

private:
  T *pointer = nullptr;
};

inline std::string take(kc_blob *blob) {
  std::unique_ptr<kc_blob, void (*)(kc_blob *)> owner(blob, kc_blob_release);
  return {static_cast<const char *>(kc_blob_data(blob)), kc_blob_size(blob)};
}

/// Saturates, so that a shape which is too large is refused as such.
inline std::uint64_t productOf(const std::vector<std::uint64_t> &sizes) {
  std::uint64_t product = 1;
  for (std::uint64_t size : sizes)
    product = size && product > UINT64_MAX / size ? UINT64_MAX : product * size;
  return product;
}

/// Gathers what `at(0)`, `at(1)` and so on point to, up to the first null.
template <class Item, class At>
std::vector<Item> listOf(At at) {
  std::vector<Item> items;
  while (const auto *item = at(items.size())) {
    if constexpr (std::is_same_v<Item, std::string>)
      items.emplace_back(item);
    else
      items.push_back(*item);
  }
  return items;
}

} // namespace detail

/// What Kernel::compile and buildBundle take; none without the compiler.
inline std::vector<std::string> targetNames() {
  return detail::listOf<std::string>(kc_target_name);
}

/// What the option "without" takes.
inline std::vector<std::string> featureNames() {
  return detail::listOf<std::string>(kc_feature_name);
}

// ---- Types --------------------------------------------------------------------------------------

inline const kc_type *parseType(const std::string &text) {
  return detail::make<const kc_type *>(kc_type_parse, text.c_str());
}

/// The language's name for a host type. A struct of yours takes part by having a member
///   static constexpr const char *kernelcType = "Q8Block{scale:f16,q:[32]i8}";
/// or through a specialisation of this.
template <class T>
struct TypeName {
  static std::string get() {
    if constexpr (std::is_same_v<T, bool>)
      return "bool";
    else if constexpr (std::is_floating_point_v<T>)
      return "f" + std::to_string(8 * sizeof(T));
    else if constexpr (std::is_integral_v<T>)
      return (std::is_signed_v<T> ? "i" : "u") + std::to_string(8 * sizeof(T));
    else
      return T::kernelcType;
  }
};

/// A vector, with the language's alignment.
template <class T, std::size_t N>
struct alignas(N == 3 ? sizeof(T) : std::min<std::size_t>(sizeof(T) * N, 16)) Vec
    : std::array<T, N> {};

template <class T, std::size_t N>
struct TypeName<Vec<T, N>> {
  static std::string get() { return TypeName<T>::get() + "x" + std::to_string(N); }
};

template <class T, std::size_t N>
struct TypeName<std::array<T, N>> {
  static std::string get() { return "[" + std::to_string(N) + "]" + TypeName<T>::get(); }
};

// NOLINTBEGIN(readability-identifier-naming): these are the language's names.

// Half-byte types have no host values. View such a buffer as std::uint8_t to get at its data.
struct i4;
struct u4;
struct f4e2m1;
template <>
struct TypeName<i4> {
  static std::string get() { return "i4"; }
};
template <>
struct TypeName<u4> {
  static std::string get() { return "u4"; }
};
template <>
struct TypeName<f4e2m1> {
  static std::string get() { return "f4e2m1"; }
};

template <class T>
const kc_type *typeOf() {
  static const kc_type *const kType = [] {
    const kc_type *type = parseType(TypeName<T>::get());
    if constexpr (requires { sizeof(T); }) {
      if (kc_type_bits(type) != 8 * sizeof(T))
        throw Error(KC_ERROR_ARGUMENT,
                    (std::string(kc_type_name(type)) + " has " +
                     std::to_string(kc_type_bits(type)) + " bits, but its host type has " +
                     std::to_string(8 * sizeof(T)))
                        .c_str());
    }
    return type;
  }();
  return kType;
}

/// A narrow float on the host. As in a kernel, it rounds once when it is made, and computes as
/// float.
template <class Bits, const char *Name>
struct NarrowFloat {
  static constexpr const char *kernelcType = Name;

  NarrowFloat() = default;
  explicit NarrowFloat(double value)
      : bits(static_cast<Bits>(kc_float_encode(typeOf<NarrowFloat>(), value))) {}
  static constexpr NarrowFloat fromBits(Bits bits) {
    NarrowFloat result{};
    result.bits = bits;
    return result;
  }
  // NOLINTNEXTLINE(google-explicit-constructor): the conversion is lossless.
  operator float() const {
    return static_cast<float>(kc_float_decode(typeOf<NarrowFloat>(), bits));
  }

  Bits bits;
};

namespace detail {
inline constexpr char kF16[] = "f16", kBF16[] = "bf16", kF8E4M3[] = "f8e4m3", kF8E5M2[] = "f8e5m2",
                      kF8E8M0[] = "f8e8m0";
} // namespace detail

using f16 = NarrowFloat<std::uint16_t, detail::kF16>;
using bf16 = NarrowFloat<std::uint16_t, detail::kBF16>;
using f8e4m3 = NarrowFloat<std::uint8_t, detail::kF8E4M3>;
using f8e5m2 = NarrowFloat<std::uint8_t, detail::kF8E5M2>;
using f8e8m0 = NarrowFloat<std::uint8_t, detail::kF8E8M0>;

// NOLINTEND(readability-identifier-naming)

// ---- Options ------------------------------------------------------------------------------------

enum class Mode : std::uint8_t { Fast, Precise, Exact };

/// kernelc.h lists the names that set() takes.
class Options {
public:
  /// The defaults, which cost nothing to pass.
  Options() = default;
  Options(std::initializer_list<std::pair<const char *, std::string>> settings) {
    for (const auto &[name, value] : settings)
      set(name, value);
  }

  Options &set(const std::string &name, const std::string &value) {
    detail::check(kc_options_set(created(), name.c_str(), value.c_str()));
    return *this;
  }
  Options &define(const std::string &name, const std::string &value) {
    detail::check(kc_options_define(created(), name.c_str(), value.c_str()));
    return *this;
  }
  Options &mode(Mode mode) {
    return set("fp", mode == Mode::Fast ? "fast" : mode == Mode::Exact ? "exact" : "precise");
  }
  Options &onMessage(kc_message_handler handler, void *user = nullptr) {
    kc_options_on_message(created(), handler, user);
    return *this;
  }
  Options &onMessageInfo(kc_message_info_handler handler, void *user = nullptr) {
    kc_options_on_message_info(created(), handler, user);
    return *this;
  }

  const kc_options *handle() const { return pointer.get(); }

private:
  struct Release {
    void operator()(kc_options *options) const { kc_options_release(options); }
  };

  kc_options *created() {
    if (!pointer)
      pointer.reset(detail::make<kc_options *>(kc_options_create));
    return pointer.get();
  }

  std::unique_ptr<kc_options, Release> pointer;
};

// ---- Buffers ------------------------------------------------------------------------------------

template <class T>
class Buffer;

/// Row-major values on the host, with their shape.
template <class T>
struct HostTensor {
  std::vector<std::uint64_t> shape;
  std::vector<T> values;

  bool operator==(const HostTensor &) const = default;
};

/// A view of device memory whose type is known only at run time. kernelc.h describes each way to
/// make another view of the same memory.
class AnyBuffer : public detail::Handle<kc_buffer, kc_buffer_retain, kc_buffer_release> {
public:
  using Handle::Handle;

  const kc_type *type() const { return kc_buffer_type(handle()); }
  std::uint64_t size() const { return kc_buffer_length(handle()); }
  std::uint64_t bytes() const { return kc_buffer_bytes(handle()); }
  /// On cpu, ref and cuda; else null.
  void *address() const { return kc_buffer_address(handle()); }

  std::uint32_t rank() const { return kc_buffer_rank(handle()); }
  std::vector<std::uint64_t> shape() const {
    return {kc_buffer_shape(handle()), kc_buffer_shape(handle()) + rank()};
  }
  /// In elements.
  std::vector<std::int64_t> strides() const {
    return {kc_buffer_strides(handle()), kc_buffer_strides(handle()) + rank()};
  }
  bool isDense() const { return kc_buffer_is_dense(handle()) != 0; }

  AnyBuffer slice(std::uint64_t begin, std::uint64_t end) const {
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_slice, handle(), begin, end));
  }
  AnyBuffer reshape(const std::vector<std::uint64_t> &sizes) const {
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_reshape, handle(), sizes.data(),
                                               static_cast<std::uint32_t>(sizes.size())));
  }
  AnyBuffer narrow(std::uint32_t dimension, std::uint64_t begin, std::uint64_t end,
                   std::int64_t step = 1) const {
    return AnyBuffer(
        detail::make<kc_buffer *>(kc_buffer_narrow, handle(), dimension, begin, end, step));
  }
  AnyBuffer select(std::uint32_t dimension, std::uint64_t index) const {
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_select, handle(), dimension, index));
  }
  AnyBuffer transpose(std::uint32_t first = 0, std::uint32_t second = 1) const {
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_transpose, handle(), first, second));
  }
  AnyBuffer strided(std::int64_t offset, const std::vector<std::uint64_t> &sizes,
                    const std::vector<std::int64_t> &steps) const {
    if (sizes.size() != steps.size())
      throw Error(KC_ERROR_ARGUMENT, "a view needs as many strides as sizes");
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_strided, handle(), offset, sizes.data(),
                                               steps.data(),
                                               static_cast<std::uint32_t>(sizes.size())));
  }
  AnyBuffer view(const kc_type *as) const {
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_view, handle(), as));
  }
  template <class U>
  Buffer<U> view() const {
    return Buffer<U>(detail::make<kc_buffer *>(kc_buffer_view, handle(), typeOf<U>()));
  }

  void writeBytes(const void *data, std::uint64_t count) const {
    detail::check(kc_buffer_write(handle(), data, count));
  }
  void readBytes(void *data, std::uint64_t count) const {
    detail::check(kc_buffer_read(handle(), data, count));
  }
  void copyFrom(const AnyBuffer &source) const {
    detail::check(kc_buffer_copy(handle(), source.handle()));
  }
  void clear() const { detail::check(kc_buffer_fill(handle(), nullptr)); }
};

template <class T>
class Buffer : public AnyBuffer {
public:
  using AnyBuffer::AnyBuffer;

  Buffer slice(std::uint64_t begin, std::uint64_t end) const {
    return typed(AnyBuffer::slice(begin, end));
  }
  Buffer reshape(const std::vector<std::uint64_t> &sizes) const {
    return typed(AnyBuffer::reshape(sizes));
  }
  Buffer narrow(std::uint32_t dimension, std::uint64_t begin, std::uint64_t end,
                std::int64_t step = 1) const {
    return typed(AnyBuffer::narrow(dimension, begin, end, step));
  }
  Buffer select(std::uint32_t dimension, std::uint64_t index) const {
    return typed(AnyBuffer::select(dimension, index));
  }
  Buffer transpose(std::uint32_t first = 0, std::uint32_t second = 1) const {
    return typed(AnyBuffer::transpose(first, second));
  }
  Buffer strided(std::int64_t offset, const std::vector<std::uint64_t> &sizes,
                 const std::vector<std::int64_t> &steps) const {
    return typed(AnyBuffer::strided(offset, sizes, steps));
  }

  void write(std::span<const T> values) const { writeBytes(values.data(), values.size_bytes()); }
  void read(std::span<T> values) const { readBytes(values.data(), values.size_bytes()); }
  void fill(const T &value) const { detail::check(kc_buffer_fill(handle(), &value)); }

  /// In row-major order.
  std::vector<T> download() const {
    if constexpr (std::is_same_v<T, bool>) {
      std::vector<std::uint8_t> flags = view<std::uint8_t>().download();
      return {flags.begin(), flags.end()};
    } else {
      std::vector<T> values(size());
      read(values);
      return values;
    }
  }
  HostTensor<T> downloadTensor() const { return {shape(), download()}; }

private:
  static Buffer typed(AnyBuffer buffer) {
    Buffer result;
    static_cast<AnyBuffer &>(result) = std::move(buffer);
    return result;
  }
};

// ---- Devices ------------------------------------------------------------------------------------

class Graph : public detail::Handle<kc_graph, kc_graph_retain, kc_graph_release> {
public:
  using Handle::Handle;

  void launch() const { detail::check(kc_graph_launch(handle())); }
};

inline std::span<const char *const> featuresOf(const kc_device_info &device) {
  return {device.feature_names, device.feature_count};
}

inline bool hasFeature(const kc_device_info &device, std::string_view feature) {
  return std::ranges::count(featuresOf(device), feature) != 0;
}

class Kernel;

class Device : public detail::Handle<kc_device, kc_device_retain, kc_device_release> {
public:
  using Handle::Handle;

  static Device open(const std::string &name = "auto", const Options &options = {}) {
    return Device(detail::make<kc_device *>(kc_device_open, name.c_str(), options.handle()));
  }
  /// The fastest that can run all of `kernels`, whose types must be known.
  static Device openFor(const std::vector<Kernel> &kernels, const Options &options = {});

  /// Calls `visit(info)` for every device, and once for each driver that has none.
  template <class Visit>
  static void forEach(Visit visit) {
    auto forward = [](const kc_device_info *info, void *user) {
      (*static_cast<Visit *>(user))(*info);
    };
    detail::check(kc_device_list(forward, &visit));
  }

  /// The names of those that can be opened.
  static std::vector<std::string> list() {
    std::vector<std::string> names;
    forEach([&](const kc_device_info &info) {
      if (!info.absent)
        names.emplace_back(info.name);
    });
    return names;
  }

  const kc_device_info &info() const { return *kc_device_get_info(handle()); }

  AnyBuffer allocate(const kc_type *type, std::uint64_t length) const {
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_allocate, handle(), type, length));
  }
  template <class T>
  Buffer<T> allocate(std::uint64_t length) const {
    return Buffer<T>(detail::make<kc_buffer *>(kc_buffer_allocate, handle(), typeOf<T>(), length));
  }
  AnyBuffer allocate(const kc_type *type, const std::vector<std::uint64_t> &shape) const {
    return allocate(type, detail::productOf(shape)).reshape(shape);
  }
  template <class T>
  Buffer<T> allocate(const std::vector<std::uint64_t> &shape) const {
    return allocate<T>(detail::productOf(shape)).reshape(shape);
  }
  template <class T>
  Buffer<T> upload(std::span<const T> values) const {
    Buffer<T> buffer = allocate<T>(values.size());
    buffer.write(values);
    return buffer;
  }
  template <class T>
  Buffer<T> upload(const std::vector<T> &values) const {
    return upload(std::span(values));
  }
  template <class T>
  Buffer<T> upload(const HostTensor<T> &tensor) const {
    return upload(tensor.values).reshape(tensor.shape);
  }
  /// Host memory on cpu and ref, device memory on cuda. Keep it until its launches have run.
  AnyBuffer borrow(const kc_type *type, void *address, std::uint64_t length) const {
    return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_borrow, handle(), type, length, address,
                                               nullptr, nullptr));
  }
  template <class T>
  Buffer<T> borrow(T *address, std::uint64_t length) const {
    return Buffer<T>(detail::make<kc_buffer *>(kc_buffer_borrow, handle(), typeOf<T>(), length,
                                               address, nullptr, nullptr));
  }

  void finish() const { detail::check(kc_device_finish(handle())); }
  void setStream(void *stream) const { detail::check(kc_device_set_stream(handle(), stream)); }

  /// The seconds that the device takes for what `work` queues.
  template <class Work>
  double time(Work &&work) const {
    detail::check(kc_device_timer_start(handle()));
    std::forward<Work>(work)();
    return detail::make<double>(kc_device_timer_stop, handle());
  }

  /// Records the launches, copies and fills that `work` makes, and runs none.
  template <class Work>
  Graph record(Work &&work) const {
    detail::check(kc_graph_begin(handle()));
    try {
      std::forward<Work>(work)();
    } catch (...) {
      kc_graph_end(handle(), nullptr);
      throw;
    }
    return Graph(detail::make<kc_graph *>(kc_graph_end, handle()));
  }
};

// ---- Kernels ------------------------------------------------------------------------------------

/// As an argument, stands for its parameter's default value.
struct UseDefault {};

/// Refers to `value`. Built-in numbers take the parameter's type; anything else must have it.
template <class T>
kc_argument toArgument(const T &value) {
  kc_argument argument{};
  if constexpr (std::is_base_of_v<AnyBuffer, T>) {
    argument.kind = KC_ARGUMENT_BUFFER;
    argument.as.buffer = value.handle();
  } else if constexpr (std::is_same_v<T, UseDefault>) {
    argument.kind = KC_ARGUMENT_DEFAULT;
  } else {
    argument.type = typeOf<T>();
    if constexpr (std::is_floating_point_v<T>) {
      argument.kind = KC_ARGUMENT_FLOAT;
      argument.as.f = value;
    } else if constexpr (std::is_signed_v<T>) {
      argument.kind = KC_ARGUMENT_INT;
      argument.as.i = value; // NOLINT(bugprone-signed-char-misuse): it is a number.
    } else if constexpr (std::is_unsigned_v<T>) {
      argument.kind = KC_ARGUMENT_UINT;
      argument.as.u = value;
    } else {
      argument.kind = KC_ARGUMENT_BYTES;
      argument.as.bytes = &value;
    }
  }
  return argument;
}

struct RecipePlan;

/// The methods that configure a kernel return a new one, and leave this one as it is.
class Kernel : public detail::Handle<kc_kernel, kc_kernel_retain, kc_kernel_release> {
public:
  using Handle::Handle;

  std::string_view name() const { return kc_kernel_name(handle()); }
  /// "fast", "precise" or "exact" once it is specialised, else empty.
  std::string_view modeName() const {
    const char *text = kc_kernel_mode(handle());
    return text ? text : "";
  }
  /// Their strings live as long as the kernel.
  std::vector<kc_parameter> parameters() const {
    return detail::listOf<kc_parameter>(
        [this](std::size_t i) { return kc_kernel_parameter(handle(), i); });
  }
  std::vector<kc_generic> generics() const {
    return detail::listOf<kc_generic>(
        [this](std::size_t i) { return kc_kernel_generic(handle(), i); });
  }
  /// The kc_float_use bits of what it does on that device.
  std::uint32_t floatUse(const Device &where) const {
    return detail::make<std::uint32_t>(kc_kernel_float_use, handle(), where.handle());
  }

  [[nodiscard]] Kernel with(const Options &options) const {
    return derive(detail::make<kc_kernel *>(kc_kernel_configure, handle(), options.handle()));
  }
  [[nodiscard]] Kernel define(const std::string &name, const std::string &value) const {
    return with(Options().define(name, value));
  }
  [[nodiscard]] Kernel define(const std::string &name, std::int64_t value) const {
    return define(name, std::to_string(value));
  }
  [[nodiscard]] Kernel mode(Mode mode) const { return with(Options().mode(mode)); }
  /// One type for each parameter, or null where it is not known.
  [[nodiscard]] Kernel specialize(const std::vector<const kc_type *> &types = {}) const {
    return derive(
        detail::make<kc_kernel *>(kc_kernel_specialize, handle(), types.data(), types.size()));
  }
  [[nodiscard]] Kernel grid(std::uint32_t x, std::uint32_t y = 1, std::uint32_t z = 1) const {
    Kernel result = *this;
    result.size = {x, y, z};
    result.hasGrid = true;
    return result;
  }
  /// Needed only by a kernel without buffers.
  [[nodiscard]] Kernel on(const Device &chosen) const {
    Kernel result = *this;
    result.device = chosen;
    return result;
  }

  /// With other values for its constants, and never replaced by a tuned result.
  [[nodiscard]] Kernel candidate(const Options &constants = {}) const {
    return derive(detail::make<kc_kernel *>(kc_kernel_candidate, handle(), constants.handle()));
  }
  /// Stores that launches on devices like that one should try this candidate. No constants forget
  /// it.
  void setTuned(const Device &where, const Options &constants) const {
    detail::check(kc_kernel_set_tuned(handle(), where.handle(), constants.handle()));
  }
  /// The stored candidate, or else the specialised kernel itself.
  [[nodiscard]] Kernel tuned(const Device &where) const {
    return derive(detail::make<kc_kernel *>(kc_kernel_get_tuned, handle(), where.handle()));
  }

  template <class... Arguments>
  void operator()(const Arguments &...arguments) const {
    launch(std::array<kc_argument, sizeof...(Arguments)>{toArgument(arguments)...});
  }
  void launch(std::span<const kc_argument> arguments) const { call(kc_kernel_launch, arguments); }

  /// Checks and compiles as that launch would.
  template <class... Arguments>
  void prepare(const Arguments &...arguments) const {
    call(kc_kernel_prepare,
         std::array<kc_argument, sizeof...(Arguments)>{toArgument(arguments)...});
  }

  std::string compile(const std::string &target, kc_output output = KC_OUTPUT_CODE,
                      const Options &options = {}) const {
    return detail::take(detail::make<kc_blob *>(kc_kernel_compile, handle(), target.c_str(), output,
                                                options.handle()));
  }
  /// Nothing unless it is a recipe.
  std::optional<RecipePlan> plan(const std::string &target, const Options &options = {}) const;

private:
  Kernel derive(kc_kernel *adopted) const {
    Kernel result = *this;
    static_cast<Handle &>(result) = Handle(adopted);
    return result;
  }

  void call(decltype(kc_kernel_launch) *function, std::span<const kc_argument> arguments) const {
    detail::check(function(handle(), device.handle(), arguments.data(), arguments.size(),
                           hasGrid ? size.data() : nullptr));
  }

  Device device;
  std::array<std::uint32_t, 3> size{};
  bool hasGrid = false;
};

/// What a recipe does on one target.
struct RecipePlan {
  std::string text;
  /// Each kernel that it launches, however indirectly, with what the text calls it.
  std::vector<std::pair<std::string, Kernel>> kernels;
};

inline std::optional<RecipePlan> Kernel::plan(const std::string &target,
                                              const Options &options) const {
  std::unique_ptr<kc_plan, void (*)(kc_plan *)> owner(
      detail::make<kc_plan *>(kc_kernel_plan, handle(), target.c_str(), options.handle()),
      kc_plan_release);
  if (!owner)
    return std::nullopt;
  RecipePlan result{kc_plan_text(owner.get()), {}};
  const char *label = nullptr;
  while (kc_kernel *part = kc_plan_kernel(owner.get(), result.kernels.size(), &label)) {
    kc_kernel_retain(part);
    result.kernels.emplace_back(label, Kernel(part));
  }
  return result;
}

/// One of the standard kernels, as in `standard("sort")(keys)`.
inline Kernel standard(const std::string &name) {
  return Kernel(detail::make<kc_kernel *>(kc_std_kernel, name.c_str()));
}

class Module : public detail::Handle<kc_module, kc_module_retain, kc_module_release> {
public:
  using Handle::Handle;

  /// `name` appears in messages, and imports are looked for beside it.
  static Module fromSource(std::string_view source, const Options &options = {},
                           const std::string &name = "<source>") {
    return Module(detail::make<kc_module *>(kc_module_load, source.data(), source.size(),
                                            name.c_str(), options.handle()));
  }
  static Module fromBundle(std::string_view bytes, const Options &options = {}) {
    return fromSource(bytes, options, "memory.kcb");
  }
  /// Source, IR or a bundle.
  static Module fromFile(const std::string &path, const Options &options = {}) {
    return Module(detail::make<kc_module *>(kc_module_load_file, path.c_str(), options.handle()));
  }

  /// "quantize" or "quantize<f32,bf16>"; without a name, the only kernel.
  Kernel kernel(const std::string &name = {}) const {
    return Kernel(detail::make<kc_kernel *>(kc_module_get_kernel, handle(), name.c_str(), nullptr));
  }

  std::vector<std::string> kernelNames() const {
    return detail::listOf<std::string>(
        [this](std::size_t i) { return kc_module_kernel_name(handle(), i); });
  }

  /// The files that were read for imports, however indirect.
  std::vector<std::string> importPaths() const {
    return detail::listOf<std::string>(
        [this](std::size_t i) { return kc_module_import_path(handle(), i); });
  }
};

namespace detail {
inline std::vector<kc_kernel *> handlesOf(const std::vector<Kernel> &kernels) {
  std::vector<kc_kernel *> handles(kernels.size());
  std::ranges::transform(kernels, handles.begin(), &Kernel::handle);
  return handles;
}
} // namespace detail

inline Device Device::openFor(const std::vector<Kernel> &kernels, const Options &options) {
  return Device(detail::make<kc_device *>(kc_device_open_for, detail::handlesOf(kernels).data(),
                                          kernels.size(), options.handle()));
}

/// The bytes of a bundle of `kernels`, for `targets` separated by commas.
inline std::string buildBundle(const std::vector<Kernel> &kernels, const std::string &targets,
                               const Options &options = {}) {
  return detail::take(detail::make<kc_blob *>(kc_bundle_build, detail::handlesOf(kernels).data(),
                                              kernels.size(), targets.c_str(), options.handle()));
}

} // namespace v1
} // namespace kernelc

#endif
