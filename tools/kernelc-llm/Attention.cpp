#include "Attention.h"

#include "PortableMath.h"
#include "Sources.h"

namespace kernelc::llm {
namespace {

/// Made on the host in double, since a float loses the angle at late positions.
AnyBuffer uploadTurns(const Device &device, const std::vector<double> &frequencies,
                      std::uint32_t positions) {
  std::vector<float> turns;
  for (std::uint32_t position = 0; position < positions; ++position)
    for (double frequency : frequencies) {
      const auto [cosine, sine] = portable::cosAndSin(position * frequency);
      turns.insert(turns.end(), {static_cast<float>(cosine), static_cast<float>(sine)});
    }
  return device.upload(turns).view<Vec<float, 2>>();
}

Module compileFor(const Model &model, Mode mode) {
  Options options;
  options.mode(mode)
      .define("EPSILON", floatLiteral(model.epsilon))
      .define("HEADS", std::to_string(model.shape.heads))
      .define("KV_HEADS", std::to_string(model.shape.kvHeads))
      .define("SIZE", std::to_string(model.shape.headSize))
      .define("NEOX", model.isNeox ? "true" : "false");
  return Module::fromSource(kAttentionSource, options, "attention.kc");
}

} // namespace

Attention::Attention(const Model &model, const Device &device, const Tuning &tuning,
                     std::uint32_t context, std::uint32_t batch, AnyBuffer qkv, AnyBuffer state)
    : tuning(tuning), shape(model.shape), context(context),
      kernels(compileFor(model, tuning.mode())), qkv(std::move(qkv)), state(std::move(state)),
      turns(uploadTurns(device, model.frequencies, context)), noGains(device.allocate<float>(1)) {
  if (tuning.isExact()) {
    const std::uint64_t rows = (1 + (std::uint64_t{context} + kChunk - 1) / kChunk) * shape.heads;
    queries = device.allocate<f16>(8);
    parts = device.allocate<float>(rows * shape.headSize);
    lses = device.allocate<Vec<float, 2>>(rows);
    return;
  }
  const std::uint64_t length = std::uint64_t{batch} * shape.heads * shape.headSize;
  const std::uint64_t splits = tuning.splits(shape);
  queries = device.allocate<f16>(length);
  results = device.allocate<float>(length);
  parts = device.allocate<float>(splits * shape.heads * shape.headSize)
              .reshape({splits, shape.heads, shape.headSize});
  lses = device.allocate<float>(splits * shape.heads).reshape({splits, shape.heads});
}

Kernel Attention::kernel(const std::string &name, Constants constants, const Layer &layer) {
  constants["HEAD_NORM"] = layer.headGains ? "true" : "false";
  return kernels.get(name, constants);
}

void Attention::enqueue(Method method, const Layer &layer, const AnyBuffer &out,
                        std::uint32_t tokens) {
  const AnyBuffer &gains = layer.headGains ? layer.headGains : noGains;
  switch (method) {
  case Method::Chunks:
    if (tokens > 1)
      kernel("cache_heads<false>", tuning.attention(shape, true),
             layer)(qkv, gains, turns, state, layer.cache, queries, tokens);
    kernel("attend_chunks", tuning.chunks(shape, tokens > 1, false),
           layer)(qkv, gains, turns, state, layer.cache, out, tokens);
    break;
  case Method::SplitChunks:
    kernel("split_chunks", tuning.chunks(shape, false, true), layer)(qkv, gains, turns, state,
                                                                     layer.cache, parts, lses);
    kernel("merge_chunks", tuning.merging(shape), layer)(state, parts, lses, out);
    break;
  case Method::Heads: {
    const Constants constants = tuning.attention(shape, false);
    if (tokens > 1)
      kernel("cache_heads<false>", constants, layer)(qkv, gains, turns, state, layer.cache, queries,
                                                     tokens);
    kernel("attend_heads", constants, layer)(qkv, gains, turns, state, layer.cache, out, tokens);
    break;
  }
  case Method::Split:
    kernel("attend_split", tuning.splitAttention(shape), layer)(qkv, gains, turns, state,
                                                                layer.cache, parts, lses);
    kernel("merge_splits", tuning.merging(shape), layer)(parts, lses, out);
    break;
  case Method::Tiles: {
    const bool isConverted = out.type() != results.type();
    auto headsOf = [&](const AnyBuffer &buffer) {
      return buffer.slice(0, std::uint64_t{tokens} * shape.heads * shape.headSize)
          .reshape({tokens, shape.heads, shape.headSize});
    };
    kernel("cache_heads<true>", tuning.caching(shape), layer)(qkv, gains, turns, state, layer.cache,
                                                              queries, tokens);
    kernel("attend_batch", tuning.attention(shape, true),
           layer)(qkv, gains, turns, state, headsOf(queries),
                  layer.cache.reshape({shape.kvHeads, context, 2, shape.headSize}),
                  headsOf(isConverted ? results : out));
    if (isConverted)
      kernel("convert_results", {}, layer)(results, out, tokens);
    break;
  }
  }
}

} // namespace kernelc::llm
