// The constants that fit the one set of kernels to a device. This is all that differs between them.

#ifndef KERNELC_LLM_TUNING_H
#define KERNELC_LLM_TUNING_H

#include "Model.h"
#include "kernelc/kernelc.hpp"

#include <cstdint>
#include <map>
#include <string>

namespace kernelc::llm {

/// The launches of a step, in order.
enum class Stage : std::uint8_t { Embed, Qkv, Attention, Out, Gate, Down, Logits, Advance };
inline constexpr const char *kStageNames[] = {"embed", "qkv",  "attention", "out",
                                              "gate",  "down", "logits",    "advance"};

/// Values by their names in the tool's .kc files.
using Constants = std::map<std::string, std::string>;

/// CHUNK of std/attention_ordered.kc.
inline constexpr std::uint32_t kChunk = 256;

inline constexpr const char *kFloatActivations =
    "ActF32{q:[2]f32x16,scale:f32,squares:f32,sums:f32x2}";

class Tuning {
public:
  /// `overrides` are by "STAGE.NAME", where STAGE may also be "step" or "batch" for all products.
  /// "split.NAME" is for a step that splits the context, and "flash.NAME" for attention in tiles.
  /// "like" is "gpu" or "cpu", to take that kind of device's constants. "tiles" is "on" or "off".
  /// With `isExact`, none of them changes a result, and "tiles.NAME" is for products in tiles.
  Tuning(const kc_device_info &device, bool isExact, Constants overrides);

  bool isExact() const { return exact; }
  Mode mode() const { return exact ? Mode::Exact : Mode::Fast; }
  bool gathersBlocks() const { return kind == Kind::Gpu; }
  const char *activationType(bool isQuantized) const;
  /// Whether the products of that many tokens go through TileProducts, or IntegerTiles.
  bool usesTiles(std::uint32_t tokens) const { return tokens >= fewestForTiles; }
  std::uint32_t defaultBatch() const;
  /// Whether a batch's attention runs in tiles even though its products do not.
  bool attendsInTiles(std::uint32_t tokens, std::uint32_t position) const;
  /// Whether a step at that position splits the context over groups, and into how many parts.
  bool splitsAt(std::uint32_t position) const { return position >= firstSplit; }
  std::uint32_t splits(const Shape &shape) const;

  Constants product(Stage stage, std::uint32_t columns, std::uint32_t blockUnits, bool isQuantized,
                    bool isBatch) const;
  Constants attention(const Shape &shape, bool isTiled) const;
  Constants splitAttention(const Shape &shape) const;
  /// For the kernels of mode `exact`: `attend_chunks`, or with `isSplit` `split_chunks`.
  Constants chunks(const Shape &shape, bool isBatch, bool isSplit) const;
  Constants integerTiles() const;
  Constants merging(const Shape &shape) const;
  Constants caching(const Shape &shape) const;
  Constants narrowing() const;
  Constants advance() const;

private:
  /// Software is a processor behind a GPU's API, where subgroups are dear.
  enum class Kind : std::uint8_t { Gpu, Serial, Software };

  /// The override of `key`, if there is one.
  std::uint32_t setting(const std::string &key, std::uint32_t usual) const;
  std::uint32_t headLanes(const Shape &shape) const;
  std::uint32_t mostTeams(const Shape &shape, std::uint32_t lanes, std::uint32_t heads) const;
  std::uint32_t splitHeads(const Shape &shape) const;
  Constants finish(const std::map<std::string, std::uint32_t> &chosen,
                   std::initializer_list<std::string> scopes) const;

  Kind kind;
  bool exact;
  std::uint32_t largestGroup, sharedBytes, fewestForTiles = UINT32_MAX;
  std::uint32_t firstSplit = UINT32_MAX, fewestKeysForTiles = UINT32_MAX;
  Constants overrides;
};

} // namespace kernelc::llm

#endif
