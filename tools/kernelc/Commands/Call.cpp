#include "Call.h"

#include "Data/Literals.h"
#include "Data/Source.h"

#include <algorithm>
#include <span>
#include <utility>

namespace kernelc::cli {
namespace {

std::optional<std::array<std::uint32_t, 3>> parseGrid(const std::string &text) {
  if (text.empty())
    return std::nullopt;
  std::array<std::uint32_t, 3> grid = {1, 1, 1};
  try {
    Array sizes = parseElements(text, findType("u32"));
    if (sizes.length() < 1 || sizes.length() > grid.size())
      throw Failure("it takes one to three sizes");
    for (std::size_t i = 0; i < sizes.length(); ++i)
      grid[i] = loadBits(sizes.bytes, 32 * i, sizes.type);
  } catch (const Failure &failure) {
    throw Failure("--grid " + text + ": " + failure.what(), kBadUsage);
  }
  return grid;
}

/// A parameter, with its argument if that was given and could be read.
struct Slot {
  const kc_parameter *parameter;
  bool isGiven = false;
  std::optional<Source> source;

  std::string name() const { return parameter->name; }
  std::string context() const { return "argument " + quote(name()) + ": "; }
};

std::vector<Slot> readArguments(kc_kernel *kernel, const Invocation &invocation,
                                Failures &failures) {
  std::vector<Slot> slots;
  std::vector<std::string> names;
  while (const kc_parameter *parameter = kc_kernel_parameter(kernel, slots.size())) {
    slots.push_back({parameter});
    names.emplace_back(parameter->name);
  }

  for (const std::string &text : invocation.arguments)
    failures.attempt("", [&] {
      auto [name, value] = splitAssignment(text, "an argument as NAME=VALUE");
      auto slot = std::ranges::find(slots, name, &Slot::name);
      if (slot == slots.end())
        throw Failure(quote(kc_kernel_name(kernel)) + " has no parameter " + quote(name) +
                      "; it takes " + (names.empty() ? "none" : join(names)));
      if (std::exchange(slot->isGiven, true))
        throw Failure("argument " + quote(name) + " is given twice");
      failures.attempt(slot->context(), [&] { slot->source.emplace(*slot->parameter, value); });
    });

  for (const Slot &slot : slots) {
    constexpr const char *kExamples[] = {"=1", "=in.npy", "=zeros:1024"};
    if (!slot.isGiven)
      failures.add("argument " + quote(slot.name()) + " is missing; give it as in " + slot.name() +
                   kExamples[slot.parameter->kind]);
  }
  return slots;
}

/// What an argument tells the kernel about a parameter's type, or null.
const kc_type *hintOf(const Slot &slot, const Invocation &invocation) {
  if (slot.parameter->type || !slot.source)
    return nullptr;
  const kc_type *stated = slot.source->statedType();
  std::string declared = slot.parameter->declared;
  // A file holds lanes, so it neither overrules `-D T=f32x4` nor contradicts `vec<T, 4>`.
  auto defines = [&](const std::string &define) { return define.starts_with(declared + "="); };
  if (!stated || std::ranges::any_of(invocation.defines, defines))
    return nullptr;
  if (declared.starts_with("vec<") && isScalar(stated))
    return findType("vec<" + nameOf(stated) + declared.substr(declared.rfind(',')));
  return stated;
}

Handle<kc_kernel> specialize(kc_kernel *kernel, std::span<const Slot> slots,
                             const Invocation &invocation) {
  std::vector<const kc_type *> hints;
  for (const Slot &slot : slots)
    hints.push_back(hintOf(slot, invocation));
  kc_kernel *instance = nullptr;
  if (kc_kernel_specialize(kernel, hints.data(), hints.size(), &instance) == KC_OK)
    return Handle<kc_kernel>(instance);

  // As in the language, a scalar's literal has a type of its own only if nothing else decides.
  std::vector<std::string> advice;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const kc_parameter &parameter = *slots[i].parameter;
    bool isDecided = parameter.type;
    for (std::size_t other = 0; other < slots.size(); ++other)
      isDecided |=
          hints[other] && std::string_view(slots[other].parameter->declared) == parameter.declared;
    if (isDecided)
      continue;
    if (const auto &source = slots[i].source; source && parameter.kind == KC_PARAMETER_VALUE)
      hints[i] = source->fallbackType();
    else
      advice.push_back(slots[i].context() + "neither the kernel nor the source gives its type " +
                       parameter.declared + "; write it first, as in " + parameter.name +
                       "=bf16:...");
  }
  kc_status status = kc_kernel_specialize(kernel, hints.data(), hints.size(), &instance);
  if (status == KC_OK)
    return Handle<kc_kernel>(instance);
  advice.insert(advice.begin(), kc_last_error());
  if (advice.front().find("generic parameter") == std::string::npos)
    advice.resize(1);
  throw Failure(advice, static_cast<ExitStatus>(status / 100));
}

Array takeValue(Source &source, const kc_type *type) {
  Array value = source.take(type);
  if (value.length() != 1)
    throw Failure("it takes one " + nameOf(type) + ", not " + std::to_string(value.length()));
  return value;
}

} // namespace

Call::Call(const Session &session, const Invocation &invocation)
    : grid(parseGrid(invocation.grid)) {
  Handle<kc_kernel> kernel = session.kernel(invocation.kernel);
  Failures failures;
  std::vector<Slot> slots = readArguments(kernel.get(), invocation, failures);
  // With an argument missing, what cannot be deduced is no news.
  if (std::ranges::all_of(slots, [](const Slot &slot) { return slot.source.has_value(); }))
    failures.attempt("", [&] { instance = specialize(kernel.get(), slots, invocation); });

  for (std::size_t i = 0; i < slots.size(); ++i) {
    const kc_parameter &parameter = *kc_kernel_parameter((instance ? instance : kernel).get(), i);
    std::optional<Source> &source = slots[i].source;
    failures.attempt(slots[i].context(), [&] {
      if (source && parameter.type)
        arguments.push_back({parameter.name, parameter.kind,
                             parameter.kind == KC_PARAMETER_VALUE
                                 ? takeValue(*source, parameter.type)
                                 : source->take(parameter.type),
                             source->location()});
    });
  }
  failures.throwIfAny();
}

Handle<kc_kernel> Call::kernelOn(kc_device *device) const {
  if (!grid)
    return create<kc_kernel>(kc_kernel_get_tuned, instance.get(), device);
  kc_kernel_retain(instance.get());
  return Handle<kc_kernel>(instance.get());
}

DeviceCall::DeviceCall(const Call &call, kc_device *device, kc_kernel *candidate)
    : DeviceCall(call, device, candidate ? candidate : call.instance.get(),
                 [&](std::size_t i) { return call.arguments[i].data.bytes; }) {}

DeviceCall DeviceCall::draining(Call &call, kc_device *device) {
  return {call, device, call.instance.get(),
          [&](std::size_t i) { return std::exchange(call.arguments[i].data.bytes, {}); }};
}

DeviceCall::DeviceCall(const Call &call, kc_device *device, kc_kernel *kernel,
                       const ContentsOf &contentsOf)
    : call(call), device(device), kernel(kernel) {
  for (const Argument &argument : call.arguments) {
    const Array &data = argument.data;
    Handle<kc_buffer> &buffer = buffers.emplace_back();
    if (argument.kind == KC_PARAMETER_VALUE) {
      arguments.push_back(
          {KC_ARGUMENT_BYTES, data.type, {.bytes = std::string_view(data.bytes).data()}});
      continue;
    }
    buffer = create<kc_buffer>(kc_buffer_allocate, device, data.type, data.length());
    std::uint64_t begin = 0;
    // Two elements are always whole bytes.
    contentsOf(arguments.size()).drain(bytesOf(data.type, 2), [&](std::string_view piece) {
      std::uint64_t end =
          std::min(begin + 8 * piece.size() / kc_type_bits(data.type), data.length());
      auto slice = create<kc_buffer>(kc_buffer_slice, buffer.get(), std::exchange(begin, end), end);
      check(kc_buffer_write(slice.get(), piece.data(), piece.size()));
    });
    arguments.push_back({KC_ARGUMENT_BUFFER, nullptr, {.buffer = buffer.get()}});
  }
}

void DeviceCall::launch() const {
  check(kc_kernel_launch(kernel, device, arguments.data(), arguments.size(),
                         call.grid ? call.grid->data() : nullptr));
}

Array DeviceCall::download(std::size_t argument) const {
  return download(argument, 0, call.arguments[argument].data.length());
}

Array DeviceCall::download(std::size_t argument, std::uint64_t begin, std::uint64_t end) const {
  auto slice = create<kc_buffer>(kc_buffer_slice, buffers[argument].get(), begin, end);
  std::string bytes(kc_buffer_bytes(slice.get()), '\0');
  check(kc_buffer_read(slice.get(), bytes.data(), bytes.size()));
  return {kc_buffer_type(slice.get()), {end - begin}, std::move(bytes)};
}

void DeviceCall::forEachPiece(std::size_t argument,
                              const std::function<void(const Array &)> &visit) const {
  const Array &data = call.arguments[argument].data;
  std::uint64_t step = 2 * (kPieceBytes / bytesOf(data.type, 2) + 1);
  for (std::uint64_t begin = 0; begin < data.length(); begin += step)
    visit(download(argument, begin, std::min(begin + step, data.length())));
}

} // namespace kernelc::cli
