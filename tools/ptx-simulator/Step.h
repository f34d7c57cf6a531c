// Instructions, decoded once into what they do to a warp.

#pragma once

#include "Machine.h"

namespace simulator {

struct Step {
  enum Kind {
    /// No other lane can tell when it runs.
    Private,
    /// Another lane could.
    Visible,
    /// The whole warp runs it together.
    Collective,
    // The scheduler runs these itself.
    Branch,
    Return,
    Exit
  };

  /// Runs it for some lanes. Returns false, and is tried again, if they have to wait.
  std::function<bool(Warp &, Mask)> run;
  Kind kind = Private;
};

using Decoded = std::optional<Step>;

// Each returns nothing for an instruction that is not its own. A step may refer to its instruction.
Decoded decodeInteger(const Instruction &instruction);
Decoded decodeFloat(const Instruction &instruction);
Decoded decodeAccess(const Instruction &instruction);
Decoded decodeCopy(const Instruction &instruction);
Decoded decodeSynchronization(const Instruction &instruction);
Decoded decodeCollective(const Instruction &instruction);
Decoded decodeProduct(const Instruction &instruction);

/// Makes the steps fault where they misuse the registers of a warpgroup's products.
void watchProductRegisters(const Program &program, std::span<Step> steps);

/// A step that never waits, and calls `act(warp, lane)` for each lane.
template <class Act>
Step eachLane(Act act, Step::Kind kind = Step::Visible) {
  return {[=](Warp &warp, Mask lanes) {
            warp.forEach(lanes, [&](unsigned lane) { act(warp, lane); });
            return true;
          },
          kind};
}

/// A step that never waits for another warp, and calls `act(warp)`.
template <class Act>
Step together(Act act) {
  return {[=](Warp &warp, Mask) {
            act(warp);
            return true;
          },
          Step::Collective};
}

/// A step that sets its result to `compute` of its first four inputs. Most time is spent in these,
/// so `compute` is inlined into a loop that can be vectorised.
template <class Compute>
Step computing(const Instruction &instruction, Compute compute) {
  std::array<unsigned, 5> names{};
  for (size_t index = 0; index < instruction.operands.size(); ++index)
    names.at(index) = instruction.operands[index].reg;
  return {[=](Warp &warp, Mask lanes) {
    // The compiler cannot know that writing a register leaves the captures alone.
    const Compute own = compute;
    Lanes &result = warp.registers[names[0]];
    const Lanes &a = warp.registers[names[1]], &b = warp.registers[names[2]],
                &c = warp.registers[names[3]], &d = warp.registers[names[4]];
    if (lanes == kEveryLane) {
      Lanes values;
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        values[lane] = own(a[lane], b[lane], c[lane], d[lane]);
      result = values;
      return true;
    }
    for (; lanes != 0; lanes &= lanes - 1) {
      unsigned lane = std::countr_zero(lanes);
      result[lane] = own(a[lane], b[lane], c[lane], d[lane]);
    }
    return true;
  }};
}

} // namespace simulator
