// A Llama or Qwen model on the host: its shape and where its tensors are, all checked.

#ifndef KERNELC_LLM_MODEL_H
#define KERNELC_LLM_MODEL_H

#include "Gguf.h"

namespace kernelc::llm {

struct Shape {
  std::uint32_t layers, width, hidden, heads, kvHeads, vocabulary;
  std::uint32_t headSize = 0, context = 0;
};

/// A matrix without data stands for random weights.
struct Model {
  struct Layer {
    Tensor query, key, value, out, gate, up, down;
    std::vector<float> attentionGain, feedForwardGain;
    /// Of the query, key and value; or empty.
    std::vector<float> bias;
    /// Of a query head and a key head; or empty.
    std::vector<float> headGains;
  };

  static Model read(const Gguf &file);
  static Model random(Shape shape, const Format &format);

  /// Fails if a run of that many tokens would need the window to slide.
  void checkWindow(std::uint32_t context) const;
  /// The matrices that a decoding step reads in full.
  std::vector<const Tensor *> matrices() const;

  Shape shape{};
  float epsilon = 1e-5F;
  bool isNeox = false;
  /// The positions that a token may see, or 0 for all.
  std::uint32_t window = 0;
  /// Radians per position, for each pair of a head.
  std::vector<double> frequencies;
  Tensor embedding, output;
  bool isTied = false;
  std::vector<float> outputGain;
  std::vector<Layer> layers;
};

} // namespace kernelc::llm

#endif
