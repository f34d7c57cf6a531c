#include "Call.h"

#include "Data/Literals.h"
#include "Data/Source.h"
#include "Parameters.h"

#include <algorithm>
#include <charconv>
#include <regex>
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
  kc_parameter parameter;
  bool isGiven = false;
  std::optional<Source> source;

  bool isSettled() const { return source || (!isGiven && parameter.default_value); }
  std::string name() const { return parameter.name; }
  std::string context() const { return "argument " + quote(name()) + ": "; }
};

std::vector<Slot> readArguments(const Kernel &kernel, const Invocation &invocation,
                                Failures &failures) {
  std::vector<Slot> slots;
  for (const kc_parameter &parameter : kernel.parameters())
    slots.push_back({parameter});

  for (const std::string &text : invocation.arguments)
    failures.attempt("", [&] {
      auto [name, value] = splitAssignment(text, "an argument as NAME=VALUE");
      auto slot = std::ranges::find(slots, name, &Slot::name);
      if (slot == slots.end())
        throw Failure(quote(kernel.name()) + " has no parameter " + quote(name) + "; it takes " +
                      (slots.empty() ? "none" : spellDeclarations(kernel.parameters())));
      if (std::exchange(slot->isGiven, true))
        throw Failure("argument " + quote(name) + " is given twice");
      failures.attempt(slot->context(), [&] { slot->source.emplace(slot->parameter, value); });
    });

  for (const Slot &slot : slots) {
    const kc_parameter &parameter = slot.parameter;
    if (slot.isGiven || parameter.default_value)
      continue;
    std::string sizes = parameter.rank ? joinSizes(Shape(parameter.rank, 4), "x") : "1024";
    const std::string examples[] = {"=1", "=in.npy", "=zeros:" + sizes};
    failures.add("argument " + quote(slot.name()) + " is missing; give " +
                 (parameter.rank ? spellDeclaration(parameter) : "it") + " as in " + slot.name() +
                 examples[parameter.kind]);
  }
  return slots;
}

/// What an argument tells the kernel about a parameter's type, or null.
const kc_type *hintOf(const Slot &slot, std::span<const kc_generic> generics) {
  const kc_type *stated = slot.source ? slot.source->statedType() : nullptr;
  if (slot.parameter.type || !stated)
    return nullptr;
  // A file holds lanes, so it neither overrules `-D T=f32x4` nor contradicts `vec<T, 4>`.
  auto generic =
      std::ranges::find(generics, std::string_view(slot.parameter.declared), &kc_generic::name);
  if (generic != generics.end())
    return generic->given ? nullptr : stated;
  if (!isScalar(stated))
    return stated;
  // A matrix arrives as an array of its columns.
  static const std::regex kMatrix(R"(mat<.+, *(\d), *(\d)>)");
  if (std::cmatch sizes; std::regex_match(slot.parameter.declared, sizes, kMatrix))
    return findType("[" + sizes.str(2) + "]" + nameOf(stated) + "x" + sizes.str(1));
  std::uint32_t lanes = slot.parameter.declared_lanes;
  return lanes ? findType(nameOf(stated) + "x" + std::to_string(lanes)) : nullptr;
}

Kernel specialize(const Kernel &kernel, std::span<const Slot> slots) {
  std::vector<kc_generic> generics = kernel.generics();
  std::vector<const kc_type *> hints;
  for (const Slot &slot : slots)
    hints.push_back(hintOf(slot, generics));
  try {
    return kernel.specialize(hints);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): the second try reports.
  }

  auto isHinted = [&](std::string_view declared) {
    for (std::size_t i = 0; i < slots.size(); ++i)
      if (hints[i] && slots[i].parameter.declared == declared)
        return true;
    return false;
  };
  // As in the language, a scalar's literal has a type of its own only if nothing else decides.
  std::vector<Notice> advice;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const kc_parameter &parameter = slots[i].parameter;
    if (parameter.type || isHinted(parameter.declared))
      continue;
    if (const auto &source = slots[i].source; source && parameter.kind == KC_PARAMETER_VALUE)
      hints[i] = source->fallbackType();
    else if (std::ranges::any_of(generics, [&](const kc_generic &generic) {
               return std::regex_search(parameter.declared,
                                        std::regex("\\b" + std::string(generic.name) + "\\b"));
             }))
      advice.push_back({slots[i].context() + "neither the kernel nor the source gives its type " +
                        parameter.declared + "; write it first, as in " + parameter.name +
                        "=bf16:..."});
  }
  try {
    return kernel.specialize(hints);
  } catch (const Error &error) {
    auto isOpen = [&](const kc_generic &generic) {
      return !generic.given && !generic.default_value && !isHinted(generic.name);
    };
    if (std::ranges::none_of(generics, isOpen))
      throw;
    advice.insert(advice.begin(), noticeOf(error));
    throw Failure(advice, exitStatusOf(error));
  }
}

Array take(Source &source, const kc_parameter &parameter) {
  Array data = source.take(parameter.type);
  if (parameter.kind == KC_PARAMETER_VALUE && data.length() != 1)
    throw Failure("it takes one " + nameOf(parameter.type) + ", not " +
                  std::to_string(data.length()));
  if (parameter.rank && parameter.rank != data.shape.size())
    throw Failure("it is " + spellDimensions(parameter) + shortNameOf(parameter.type) +
                  " and was given [" + joinSizes(data.shape) +
                  "], which has another number of dimensions" +
                  (data.shape.size() == 1 ? "; a shape goes before the data, as in " +
                                                joinSizes(Shape(parameter.rank, 4), "x") + ":..."
                                          : ""));
  return data;
}

/// The size of a dimension that is a number, or is spelled like one of an argument that is read.
std::uint64_t sizeOf(std::string_view dimension, std::span<const kc_parameter> parameters,
                     std::span<const Argument> arguments) {
  std::uint64_t size = 0;
  if (auto [end, error] = std::from_chars(dimension.begin(), dimension.end(), size);
      error == std::errc() && end == dimension.end())
    return size;
  for (std::size_t i = 0; i < parameters.size(); ++i)
    for (std::uint32_t d = 0; d < parameters[i].rank; ++d)
      if (arguments[i].data.type && parameters[i].dimensions[d] == dimension)
        return arguments[i].data.shape[d];
  throw Failure("no other argument gives its size " + quote(dimension) +
                "; add a shape, as in zeros:30x40");
}

/// A flat parameter takes any number of dimensions, but a buffer has from 1 to KC_MAX_RANK.
Shape shapeOnDevice(Shape shape) {
  for (; shape.size() > KC_MAX_RANK; shape.erase(shape.begin()))
    shape[1] *= shape[0];
  return shape.empty() ? Shape{1} : shape;
}

} // namespace

Call::Call(const Session &session, const Invocation &invocation)
    : grid(parseGrid(invocation.grid)) {
  Kernel kernel = session.kernel(invocation.kernel);
  Failures failures;
  std::vector<Slot> slots = readArguments(kernel, invocation, failures);
  // With an argument missing, what cannot be deduced is no news.
  if (std::ranges::all_of(slots, &Slot::isSettled))
    failures.attempt("", [&] { instance = specialize(kernel, slots); });

  std::vector<kc_parameter> parameters = (instance ? instance : kernel).parameters();
  std::vector<std::size_t> shapeless;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const kc_parameter &parameter = parameters[i];
    std::optional<Source> &source = slots[i].source;
    Argument &argument = arguments.emplace_back(
        Argument{parameter.name, parameter.kind, {}, source ? source->location() : Location()});
    if (source && source->needsShape())
      shapeless.push_back(i);
    else if (source && parameter.type)
      failures.attempt(slots[i].context(), [&] { argument.data = take(*source, parameter); });
  }
  failures.throwIfAny();

  for (std::size_t i : shapeless)
    failures.attempt(slots[i].context(), [&] {
      Shape shape;
      for (const char *dimension : std::span(parameters[i].dimensions, parameters[i].rank))
        shape.push_back(sizeOf(dimension, parameters, arguments));
      if (std::optional<Source> &source = slots[i].source) {
        source->setShape(shape);
        arguments[i].data = take(*source, parameters[i]);
      }
    });
  failures.throwIfAny();
}

DeviceCall::DeviceCall(const Call &call, const Device &device)
    : DeviceCall(call, device, [&](std::size_t i) { return call.arguments[i].data.bytes; }) {}

DeviceCall DeviceCall::draining(Call &call, const Device &device) {
  return {call, device,
          [&](std::size_t i) { return std::exchange(call.arguments[i].data.bytes, {}); }};
}

DeviceCall::DeviceCall(const Call &call, const Device &device, const ContentsOf &contentsOf)
    : call(call), device(device), kernel(call.instance.on(device)) {
  if (const auto &grid = call.grid)
    kernel = kernel.grid((*grid)[0], (*grid)[1], (*grid)[2]);
  for (const Argument &argument : call.arguments) {
    const Array &data = argument.data;
    AnyBuffer &buffer = buffers.emplace_back();
    if (argument.kind == KC_PARAMETER_VALUE) {
      arguments.push_back({data.type ? KC_ARGUMENT_BYTES : KC_ARGUMENT_DEFAULT,
                           data.type,
                           {.bytes = std::string_view(data.bytes).data()}});
      continue;
    }
    buffer = device.allocate(data.type, data.length());
    std::uint64_t begin = 0;
    // Two elements are always whole bytes.
    contentsOf(arguments.size()).drain(bytesOf(data.type, 2), [&](std::string_view piece) {
      std::uint64_t end =
          std::min(begin + 8 * piece.size() / kc_type_bits(data.type), data.length());
      buffer.slice(std::exchange(begin, end), end).writeBytes(piece.data(), piece.size());
    });
    buffer = buffer.reshape(shapeOnDevice(data.shape));
    arguments.push_back(toArgument(buffer));
  }
}

void DeviceCall::launch() const { kernel.launch(arguments); }

Array DeviceCall::download(std::size_t argument, std::uint64_t begin, std::uint64_t end) const {
  AnyBuffer slice = buffers[argument].slice(begin, end);
  std::string bytes(slice.bytes(), '\0');
  slice.readBytes(bytes.data(), bytes.size());
  return {slice.type(), {end - begin}, std::move(bytes)};
}

void DeviceCall::forEachPiece(std::size_t argument,
                              const std::function<void(const Array &)> &visit) const {
  const Array &data = call.arguments[argument].data;
  std::uint64_t step = 2 * (kPieceBytes / bytesOf(data.type, 2) + 1);
  for (std::uint64_t begin = 0; begin < data.length(); begin += step)
    visit(download(argument, begin, std::min(begin + step, data.length())));
}

} // namespace kernelc::cli
