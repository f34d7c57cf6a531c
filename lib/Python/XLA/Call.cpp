#include "Call.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

namespace kernelc::xla {
namespace {

using Words = std::span<const std::int64_t>;

/// A stored program may come from another version of the package, so nothing in a call is trusted.
void expect(bool isWellFormed) {
  if (!isWellFormed)
    throw Error(KC_ERROR_USAGE,
                "the compiled program's call does not fit its kernel; trace the function again");
}

std::uint64_t productOf(Words sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{1}, std::multiplies<>());
}

template <typename T>
T load(const std::byte *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

kc_argument numberAt(const std::byte *bytes, ffi::DataType type) {
  switch (type) {
  case ffi::DataType::S32:
    return {.kind = KC_ARGUMENT_INT, .as = {.i = load<std::int32_t>(bytes)}};
  case ffi::DataType::S64:
    return {.kind = KC_ARGUMENT_INT, .as = {.i = load<std::int64_t>(bytes)}};
  case ffi::DataType::U32:
    return {.kind = KC_ARGUMENT_UINT, .as = {.u = load<std::uint32_t>(bytes)}};
  case ffi::DataType::U64:
    return {.kind = KC_ARGUMENT_UINT, .as = {.u = load<std::uint64_t>(bytes)}};
  case ffi::DataType::F32:
    return {.kind = KC_ARGUMENT_FLOAT, .as = {.f = load<float>(bytes)}};
  default:
    expect(type == ffi::DataType::F64);
    return {.kind = KC_ARGUMENT_FLOAT, .as = {.f = load<double>(bytes)}};
  }
}

AnyBuffer borrow(const Device &device, const kc_type *type, std::uint64_t length, void *address) {
  return AnyBuffer(detail::make<kc_buffer *>(kc_buffer_borrow, device.handle(), type, length,
                                             address, nullptr, nullptr));
}

/// One of XLA's buffers, as the items of a batch.
class BatchedArray {
public:
  BatchedArray(ffi::AnyBuffer buffer, Words batch) : buffer(buffer), batch(batch) {
    Words sizes(buffer.dimensions().begin(), buffer.dimensions().size());
    expect(sizes.size() >= batch.size());
    own = sizes.first(batch.size());
    expect(std::ranges::equal(own, batch,
                              [](auto size, auto all) { return size == 1 || size == all; }));
    itemBytes = productOf(sizes.subspan(batch.size())) * ffi::ByteWidth(buffer.element_type());
  }

  std::uint64_t offsetOf(std::uint64_t item) const {
    std::uint64_t offset = 0, stride = itemBytes;
    for (std::size_t axis = batch.size(); axis-- > 0; item /= batch[axis], stride *= own[axis])
      if (own[axis] != 1)
        offset += item % batch[axis] * stride;
    return offset;
  }

  AnyBuffer bytesOn(const Device &device) const {
    return borrow(device, typeOf<std::uint8_t>(), buffer.size_bytes(), buffer.untyped_data());
  }

  ffi::AnyBuffer buffer;
  std::uint64_t itemBytes;

private:
  Words batch, own;
};

/// What one parameter is given, for any item.
class Binding {
public:
  Binding(const kc_parameter &parameter, Source source, Words list,
          std::optional<BatchedArray> given)
      : type(parameter.type), source(source), list(list), array(given) {
    expect(isBuffer() == (parameter.kind != KC_PARAMETER_VALUE));
    std::uint64_t bits = kc_type_bits(type);
    if (source == Source::Constant)
      expect(bits <= 8 * list.size_bytes());
    else if (source == Source::Bits || isBuffer())
      expect(bits * productOf(list) <= 8 * array->itemBytes);
    else if (source == Source::Number)
      expect(array->itemBytes != 0);
  }

  /// A launch takes its values from the host, so on CUDA this waits for those that XLA computes.
  void fetchValues(const Device &device) {
    if (!array || isBuffer())
      return;
    values.resize(array->buffer.size_bytes());
    array->bytesOn(device).readBytes(values.data(), values.size());
  }

  /// XLA's memory holds whatever was there before, and a kernel need not write every element.
  void clearOutput(const Device &device) const {
    if (source == Source::Output && array->itemBytes != 0)
      array->bytesOn(device).clear();
  }

  /// Valid until the next call.
  kc_argument argumentFor(const Device &device, std::uint64_t item) {
    if (source == Source::Default)
      return {.kind = KC_ARGUMENT_DEFAULT};
    if (source == Source::Constant)
      return {.kind = KC_ARGUMENT_BYTES, .as = {.bytes = list.data()}};
    std::uint64_t offset = array->offsetOf(item);
    if (source == Source::Bits)
      return {.kind = KC_ARGUMENT_BYTES, .as = {.bytes = &values[offset]}};
    if (source == Source::Number)
      return numberAt(&values[offset], array->buffer.element_type());
    if (!view || offset != viewOffset) {
      auto *start = static_cast<std::byte *>(array->buffer.untyped_data());
      view =
          borrow(device, type, productOf(list), start + offset).reshape({list.begin(), list.end()});
      viewOffset = offset;
    }
    return {.kind = KC_ARGUMENT_BUFFER, .as = {.buffer = view.handle()}};
  }

private:
  bool isBuffer() const { return source >= Source::Input; }

  const kc_type *type;
  Source source;
  Words list;
  std::optional<BatchedArray> array;
  std::vector<std::byte> values;
  AnyBuffer view;
  std::uint64_t viewOffset = 0;
};

/// Takes a call's words, operands and results in order.
class CallReader {
public:
  CallReader(Words words, ffi::RemainingArgs operands, ffi::RemainingRets results)
      : words(words), operands(operands), results(results) {}

  Words list() { return take(take(1)[0]); }

  Binding binding(const kc_parameter &parameter, Words batch) {
    std::uint64_t number = take(1)[0];
    expect(number <= static_cast<std::uint64_t>(Source::Output));
    auto source = static_cast<Source>(number);
    std::optional<BatchedArray> array;
    if (source >= Source::Bits && source != Source::Output) {
      auto operand = operands.get<ffi::AnyBuffer>(operandsTaken++);
      expect(operand.has_value());
      array.emplace(*operand, batch);
    }
    if (source == Source::Updated || source == Source::Output) {
      auto result = results.get<ffi::AnyBuffer>(resultsTaken++);
      expect(result.has_value());
      array.emplace(**result, batch);
    }
    return {parameter, source, list(), array};
  }

private:
  Words take(std::uint64_t count) {
    expect(count <= words.size());
    return std::exchange(words, words.subspan(count)).first(count);
  }

  Words words;
  ffi::RemainingArgs operands;
  ffi::RemainingRets results;
  std::size_t operandsTaken = 0, resultsTaken = 0;
};

} // namespace

void runCall(const Kernel &kernel, const Device &device, Words description,
             ffi::RemainingArgs operands, ffi::RemainingRets results) {
  CallReader reader(description, operands, results);
  Words givenGrid = reader.list(), batch = reader.list();
  std::array<std::uint32_t, 3> grid = {1, 1, 1};
  expect(givenGrid.size() <= grid.size());
  std::ranges::copy(givenGrid, grid.begin());
  std::vector<Binding> bindings;
  while (const kc_parameter *parameter = kc_kernel_parameter(kernel.handle(), bindings.size()))
    bindings.push_back(reader.binding(*parameter, batch));

  std::uint64_t items = productOf(batch);
  if (items == 0)
    return;
  for (Binding &binding : bindings)
    binding.fetchValues(device);
  for (const Binding &binding : bindings)
    binding.clearOutput(device);
  std::vector<kc_argument> arguments(bindings.size());
  for (std::uint64_t item = 0; item < items; ++item) {
    for (std::size_t i = 0; i < bindings.size(); ++i)
      arguments[i] = bindings[i].argumentFor(device, item);
    detail::check(kc_kernel_launch(kernel.handle(), device.handle(), arguments.data(),
                                   arguments.size(), givenGrid.empty() ? nullptr : grid.data()));
  }
}

} // namespace kernelc::xla
