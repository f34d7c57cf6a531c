// The instructions with which a warp's lanes trade values: shuffles, votes, ldmatrix and stmatrix.

#include "Step.h"

#include <cstring>

namespace simulator {
namespace {

void requireWholeWarp(const Warp &warp, const Instruction &instruction) {
  if (warp.uniform(instruction.operands.back(), "a mask of lanes") != kEveryLane)
    throw Fault("the simulator needs every lane in the mask");
}

/// Inputs: the value, the lane or distance, the bounds of a segment, the mask.
Step decodeShuffle(const Instruction &instruction) {
  return together([&, mode = instruction.parts[2][0]](Warp &warp) {
    requireWholeWarp(warp, instruction);
    std::span inputs = instruction.inputs();
    const Lanes values = warp[inputs[0]];
    for (int lane = 0; lane < int(kWarpSize); ++lane) {
      int given = int(warp[inputs[1]][lane] % kWarpSize);
      int segment = int(warp[inputs[2]][lane] >> 8 & 31);
      int bound = (lane & segment) | (int(warp[inputs[2]][lane] & 31) & ~segment);
      // idx, bfly, up and down.
      int source = mode == 'i'   ? (lane & segment) | (given & ~segment)
                   : mode == 'b' ? lane ^ given
                   : mode == 'u' ? lane - given
                                 : lane + given;
      bool isInside = mode == 'u' ? source >= bound : source <= bound;
      warp[instruction.operands[0]][lane] = values[isInside ? source : lane];
      if (instruction.resultCount == 2)
        warp[instruction.operands[1]][lane] = isInside;
    }
  });
}

Step decodeVote(const Instruction &instruction) {
  return together([&, mode = instruction.parts[2]](Warp &warp) {
    requireWholeWarp(warp, instruction);
    Mask votes = 0;
    warp.forEach(warp.present, [&](unsigned lane) {
      votes |= Mask(warp[instruction.operands[1]][lane] & 1) << lane;
    });
    bool isAll = votes == warp.present;
    warp[instruction.operands[0]].fill(mode == "ballot" ? votes
                                       : mode == "any"  ? votes != 0
                                       : mode == "all"  ? isAll
                                                        : isAll || votes == 0);
  });
}

void elect(Warp &warp, const Instruction &instruction) {
  requireWholeWarp(warp, instruction);
  unsigned leader = std::popcount(warp.present) / 2;
  warp[instruction.operands[0]].fill(leader);
  warp[instruction.operands[1]].fill(0);
  warp[instruction.operands[1]][leader] = 1;
}

/// 8 by 8 elements of 16 bits. Row by row, each lane has two of them in its register.
using Matrix = std::array<std::uint16_t, 64>;

Matrix transposed(const Matrix &matrix) {
  Matrix result;
  for (unsigned index = 0; index < result.size(); ++index)
    result[index] = matrix[index % 8 * 8 + index / 8];
  return result;
}

/// Eight lanes name the rows of each matrix.
void loadMatrices(Warp &warp, const Instruction &instruction, bool transposes) {
  const Operand address = instruction.operands.back();
  const Lanes rows = warp[address];
  for (unsigned first = 0; const Operand &result : instruction.results()) {
    Matrix matrix;
    for (size_t row = 0; row < 8; ++row)
      std::memcpy(&matrix[8 * row],
                  warp.block->sharedAt(rows[first++] + address.offset, kChunkBytes).data(),
                  kChunkBytes);
    matrix = transposes ? transposed(matrix) : matrix;
    std::ranges::copy(std::bit_cast<std::array<std::uint32_t, kWarpSize>>(matrix),
                      warp[result].begin());
  }
}

void storeMatrices(Warp &warp, const Instruction &instruction, bool transposes) {
  for (unsigned lane = 0; const Operand &input : instruction.inputs().subspan(1)) {
    std::array<std::uint32_t, kWarpSize> words;
    std::ranges::copy(warp[input], words.begin());
    auto matrix = std::bit_cast<Matrix>(words);
    matrix = transposes ? transposed(matrix) : matrix;
    for (size_t row = 0; row < 8; ++row, ++lane) {
      Bytes to = warp.block->sharedToWrite(warp.address(instruction.operands[0], lane), kChunkBytes,
                                           warp.thread(lane));
      std::memcpy(to.data(), &matrix[8 * row], kChunkBytes);
    }
  }
}

} // namespace

Decoded decodeCollective(const Instruction &instruction) {
  const std::string &opcode = instruction.opcode;
  const bool transposes = instruction.has("trans");
  if (opcode.starts_with("shfl.sync."))
    return decodeShuffle(instruction);
  if (opcode.starts_with("vote.sync."))
    return decodeVote(instruction);
  if (opcode == "elect.sync")
    return together([&](Warp &warp) { elect(warp, instruction); });
  if (opcode.starts_with("ldmatrix.sync.aligned.m8n8") && opcode.ends_with(".shared.b16"))
    return together([&, transposes](Warp &warp) { loadMatrices(warp, instruction, transposes); });
  if (opcode.starts_with("stmatrix.sync.aligned.m8n8") && opcode.ends_with(".shared.b16"))
    return together([&, transposes](Warp &warp) { storeMatrices(warp, instruction, transposes); });
  // This is about real registers, which only the assembler has.
  if (instruction.name() == "setmaxnreg")
    return together([](Warp &) {});
  return {};
}

} // namespace simulator
