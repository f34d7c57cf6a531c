// Loads, stores and atomics.

#include "Step.h"

#include <cstring>

namespace simulator {
namespace {

using U = std::uint64_t;

enum class Space { Global, Shared, Local, Parameter, Generic };

/// Where shared and local memory are among generic addresses. No allocation is so high.
constexpr U kSharedWindow = 1ULL << 60, kLocalWindow = 1ULL << 61;

Space spaceOf(const Instruction &instruction) {
  if (instruction.has("shared::cluster") || instruction.has("const"))
    throw Fault("the simulator has no " + instruction.opcode);
  return instruction.has("global")                                     ? Space::Global
         : instruction.has("shared") || instruction.has("shared::cta") ? Space::Shared
         : instruction.has("local")                                    ? Space::Local
         : instruction.has("param")                                    ? Space::Parameter
                                                                       : Space::Generic;
}

std::uint8_t *locate(Warp &warp, unsigned lane, Space space, U address, unsigned size,
                     bool writes) {
  if (space == Space::Generic) {
    space = address >= kLocalWindow    ? Space::Local
            : address >= kSharedWindow ? Space::Shared
                                       : Space::Global;
    address %= kSharedWindow;
  }
  Block &block = *warp.block;
  if (space == Space::Global) {
    warp.reachMemory(lane);
    return alignedGlobalAt(address, size).data();
  }
  if (space == Space::Shared)
    return (writes ? block.sharedToWrite(address, size, warp.thread(lane))
                   : block.sharedAt(address, size))
        .data();
  if (space == Space::Parameter)
    return within(block.cluster->parameters, "parameter", address, size).data();
  size_t share = warp.local.size() / kWarpSize;
  return within(Bytes(warp.local).subspan(lane * share, share), "local", address, size).data();
}

/// Of one register, which may hold a pair.
Type wholeType(const Instruction &instruction) {
  Type type = instruction.types.at(0);
  return {type.bits * type.lanes, type.isSigned};
}

template <class Word>
Step decodeTransfer(const Instruction &instruction) {
  Space space = spaceOf(instruction);
  bool isPrivate = space == Space::Local || space == Space::Parameter || instruction.has("nc");
  Step::Kind kind = isPrivate ? Step::Private : Step::Visible;
  Operand address = instruction.inputs()[0];
  if (instruction.name() == "ld")
    return eachLane(
        [=, type = wholeType(instruction), values = instruction.results()](Warp &warp,
                                                                           unsigned lane) {
          const std::uint8_t *at = locate(warp, lane, space, warp.address(address, lane),
                                          sizeof(Word) * values.size(), /*writes=*/false);
          for (const Operand &value : values) {
            Word word;
            std::memcpy(&word, at, sizeof word);
            warp[value][lane] = type.extend(word);
            at += sizeof word;
          }
        },
        kind);
  return eachLane(
      [=, values = instruction.inputs().subspan(1)](Warp &warp, unsigned lane) {
        std::uint8_t *at = locate(warp, lane, space, warp.address(address, lane),
                                  sizeof(Word) * values.size(), /*writes=*/true);
        for (const Operand &value : values) {
          auto word = Word(warp[value][lane]);
          std::memcpy(at, &word, sizeof word);
          at += sizeof word;
        }
      },
      kind);
}

/// From the old value and up to two inputs.
using Update = std::function<U(U, U, U)>;

Update floatAddition(Type type, Space space) {
  // The memory system adds f32 with no subnormals.
  return [=, flushes = type.bits == 32 && space != Space::Shared](U old, U value, U) {
    auto flush = [&](U bits) { return flushes ? type.flush(bits) : bits; };
    U result = 0;
    for (unsigned shift = 0; shift < type.lanes * type.bits; shift += type.bits)
      result |=
          flush(type.encode(type.decode(flush(old >> shift)) + type.decode(flush(value >> shift))))
          << shift;
    return result;
  };
}

Update updateOf(const Instruction &instruction) {
  Type type = instruction.types.at(0);
  if (type.isFloat())
    return instruction.has("add") ? floatAddition(type, spaceOf(instruction)) : Update();
  const std::map<std::string, Update> updates = {
      {"add", [](U old, U a, U) { return old + a; }},
      {"and", [](U old, U a, U) { return old & a; }},
      {"or", [](U old, U a, U) { return old | a; }},
      {"xor", [](U old, U a, U) { return old ^ a; }},
      {"min", [=](U old, U a, U) { return type.isLess(a, old) ? a : old; }},
      {"max", [=](U old, U a, U) { return type.isLess(old, a) ? a : old; }},
      {"exch", [](U, U a, U) { return a; }},
      {"cas", [](U old, U a, U b) { return old == a ? b : old; }}};
  for (const auto &[name, update] : updates)
    if (instruction.has(name))
      return update;
  return {};
}

/// `red` is `atom` with no results. Either may take a vector.
Decoded decodeAtomic(const Instruction &instruction) {
  Update update = updateOf(instruction);
  if (!update)
    return {};
  std::span results = instruction.results();
  std::span inputs = instruction.inputs();
  unsigned count = instruction.has("cas") ? 1 : inputs.size() - 1;
  return eachLane(
      [=, type = wholeType(instruction), space = spaceOf(instruction)](Warp &warp, unsigned lane) {
        unsigned size = type.bits / 8;
        std::uint8_t *at =
            locate(warp, lane, space, warp.address(inputs[0], lane), size * count, /*writes=*/true);
        // A result may be in the register of a later input.
        std::array<U, 8> old{};
        for (unsigned index = 0; index < count; ++index, at += size) {
          std::memcpy(&old.at(index), at, size);
          U value = update(type.extend(old[index]), type.extend(warp[inputs[1 + index]][lane]),
                           warp[inputs.back()][lane]);
          std::memcpy(at, &value, size);
        }
        for (unsigned index = 0; index < results.size(); ++index)
          warp[results[index]][lane] = old[index];
      });
}

Step decodeAddressConversion(const Instruction &instruction) {
  Space space = spaceOf(instruction);
  U window = space == Space::Shared ? kSharedWindow : space == Space::Local ? kLocalWindow : 0;
  U distance = (instruction.has("to") ? -window : window) + instruction.operands[1].offset;
  return computing(instruction, [=](U address, U, U, U) { return address + distance; });
}

} // namespace

Decoded decodeAccess(const Instruction &instruction) {
  const std::string &name = instruction.name();
  if (name == "cvta")
    return decodeAddressConversion(instruction);
  if (name == "atom" || name == "red")
    return decodeAtomic(instruction);
  if ((name != "ld" && name != "st") || instruction.types.empty())
    return {};
  unsigned bits = wholeType(instruction).bits;
  return bits == 8    ? decodeTransfer<std::uint8_t>(instruction)
         : bits == 16 ? decodeTransfer<std::uint16_t>(instruction)
         : bits == 32 ? decodeTransfer<std::uint32_t>(instruction)
                      : decodeTransfer<std::uint64_t>(instruction);
}

} // namespace simulator
