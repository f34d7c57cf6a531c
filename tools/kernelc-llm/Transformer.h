// A model on a device, with its KV cache.

#ifndef KERNELC_LLM_TRANSFORMER_H
#define KERNELC_LLM_TRANSFORMER_H

#include "Attention.h"
#include "IntegerTiles.h"
#include "KernelCache.h"
#include "Model.h"
#include "TileProducts.h"
#include "Tuning.h"
#include "Weights.h"

namespace kernelc::llm {

class Transformer {
public:
  struct Limits {
    /// The positions in the cache, and the most tokens that run at once.
    std::uint32_t context, batch;
    /// Whether a batch gives logits too. A lone token always does.
    bool hasBatchLogits;
  };

  /// What a step chooses if one of its logits is not finite. transformer.kc has it too.
  static constexpr std::uint32_t kNoToken = 0xFFFFFFFF;

  /// On cpu, the model's tensors stay in use. `onProgress` is given the fraction that is loaded.
  Transformer(const Model &model, const Device &device, Tuning tuning, Limits limits,
              const std::function<void(double)> &onProgress);

  /// Compiles and records what running that many tokens from `position` on needs.
  const Graph &prepare(std::uint32_t count, std::uint32_t position);
  /// Queues a batch of tokens, the first of which is at `position`.
  void run(std::span<const std::uint32_t> tokens, std::uint32_t position);
  /// The `count` likeliest tokens after `token`, one after another, with one wait for the device.
  /// Those from the first kNoToken on mean nothing.
  std::vector<std::uint32_t> continueGreedily(std::uint32_t token, std::uint32_t position,
                                              std::uint32_t count);
  /// Of the last run's `count` tokens, one row after another.
  std::vector<float> logits(std::uint32_t count) const;

  /// The seconds that one stage takes for that many tokens in the middle of the context, over all
  /// layers. It spoils the cache.
  double time(Stage stage, std::uint32_t tokens);

  std::uint64_t weightBytesPerStep() const { return stepBytes; }
  std::uint64_t cacheBytes() const;
  /// Whether the products of that many tokens run in tiles.
  bool isTiled(std::uint32_t tokens) const {
    return (tiles || integerTiles) && tuning.usesTiles(tokens);
  }

private:
  struct Layer {
    std::vector<Matrix> qkv;
    Matrix out, gate, up, down;
    AnyBuffer attentionGain, feedForwardGain, bias;
    Attention::Layer attention;
  };

  void load(const Model &model, Uploader &uploader);
  void allocateScratch();
  void allocateTiles(const Model &model);
  bool usesFloatTiles(std::uint32_t tokens) const { return tiles && isTiled(tokens); }
  bool usesIntegerTiles(const Matrix &matrix, const AnyBuffer &x, std::uint32_t tokens) const {
    return integerTiles && isTiled(tokens) && integerTiles->takes(matrix, x);
  }
  const Activations &activationsFor(std::uint32_t tokens) const;
  Kernel product(const std::string &name, Stage stage, const Matrix &matrix, std::uint32_t tokens);
  void project(Stage stage, std::span<const Matrix> parts, const AnyBuffer &bias,
               const AnyBuffer &y, std::uint32_t tokens);
  void projectGated(const Matrix &gate, const Matrix &up, std::uint32_t tokens);
  void projectResidual(Stage stage, const Matrix &matrix, const AnyBuffer &x, const AnyBuffer &gain,
                       std::uint32_t tokens);
  Attention::Method methodFor(std::uint32_t tokens, std::uint32_t position) const;
  void enqueueLayer(std::size_t index, std::uint32_t tokens, Attention::Method method,
                    std::optional<Stage> only);
  void enqueue(std::uint32_t tokens, Attention::Method method, std::optional<Stage> only = {});

  Device device;
  Tuning tuning;
  Limits limits;
  Shape shape;
  KernelCache kernels;
  bool isQuantized = false;
  std::uint64_t stepBytes = 0;

  Matrix embedding, output;
  AnyBuffer outputGain;
  /// Stands for a parameter that a kernel does not use.
  AnyBuffer nothing;
  std::vector<Layer> layers;

  Buffer<std::uint32_t> state, likeliest;
  Buffer<float> qkv, logitRows;
  AnyBuffer stream;
  Activations activations;
  std::unique_ptr<Attention> attention;
  /// At most one of these, by the mode.
  std::unique_ptr<TileProducts> tiles;
  std::unique_ptr<IntegerTiles> integerTiles;

  /// By the number of tokens.
  std::map<std::pair<std::uint32_t, Attention::Method>, Graph> graphs;
};

} // namespace kernelc::llm

#endif
