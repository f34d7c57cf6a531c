// Chooses among the kernels of attention.kc, and holds what they pass to one another.

#ifndef KERNELC_LLM_ATTENTION_H
#define KERNELC_LLM_ATTENTION_H

#include "KernelCache.h"
#include "Model.h"

namespace kernelc::llm {

class Attention {
public:
  /// The last two are those of mode `exact`.
  enum class Method : std::uint8_t { Heads, Split, Tiles, Chunks, SplitChunks };

  /// What a layer has of its own. `headGains` may be null.
  struct Layer {
    AnyBuffer cache, headGains;
  };

  /// `qkv` and `state` are as attention.kc describes them. `batch` is the most tokens at once.
  Attention(const Model &model, const Device &device, const Tuning &tuning, std::uint32_t context,
            std::uint32_t batch, AnyBuffer qkv, AnyBuffer state);

  /// Caches the tokens, and sets `out`. Split and SplitChunks take only one token.
  void enqueue(Method method, const Layer &layer, const AnyBuffer &out, std::uint32_t tokens);

private:
  Kernel kernel(const std::string &name, Constants constants, const Layer &layer);

  const Tuning &tuning;
  Shape shape;
  std::uint32_t context;
  KernelCache kernels;
  AnyBuffer qkv, state, turns;
  /// Stands for the gains of a layer that has none.
  AnyBuffer noGains;
  /// The rotated queries of a batch in tiles, and its results if they must be converted.
  AnyBuffer queries, results;
  /// The results of each split, and their lse. For chunks, their top score and total weight.
  AnyBuffer parts, lses;
};

} // namespace kernelc::llm

#endif
