#include "Transformer.h"

#include "Failure.h"
#include "Sources.h"

#include <cmath>

namespace kernelc::llm {
namespace {

using HalfUnit = Vec<float, 16>;

AnyBuffer uploadGain(const Device &device, std::vector<float> gain) {
  gain.resize(unitsIn(gain.size()) * 32);
  return device.upload(gain).view<HalfUnit>();
}

Module compileFor(const Model &model, Mode mode) {
  Options options;
  options.mode(mode).define("EPSILON", floatLiteral(model.epsilon));
  return Module::fromSource(kTransformerSource, options, "transformer.kc");
}

} // namespace

Transformer::Transformer(const Model &model, const Device &device, Tuning tuning, Limits limits,
                         const std::function<void(double)> &onProgress)
    : device(device), tuning(std::move(tuning)), limits(limits), shape(model.shape),
      kernels(compileFor(model, this->tuning.mode())) {
  for (const Tensor *matrix : model.matrices()) {
    isQuantized |= matrix->format->isQuantized();
    stepBytes += matrix->bytes();
  }
  std::uint64_t total = stepBytes + (model.isTied ? 0 : model.embedding.bytes());
  Failure tooBig("the model is too big for " + std::string(device.info().name) + ": it needs " +
                 std::to_string(total >> 20) + " MiB for weights, and " +
                 std::to_string(cacheBytes() >> 20) + " MiB for a context of " +
                 std::to_string(limits.context) + " tokens");
  if (cacheBytes() / shape.layers >
      std::min<std::uint64_t>(device.info().max_view_bytes, 1LL << 32))
    throw Failure(tooBig);
  Uploader uploader(device, this->tuning.gathersBlocks(), [&](std::uint64_t done) {
    onProgress(static_cast<double>(done) / static_cast<double>(total));
  });
  try {
    load(model, uploader);
    allocateScratch();
    attention = std::make_unique<Attention>(model, device, this->tuning, limits.context,
                                            limits.batch, qkv, state);
    allocateTiles(model);
    device.finish();
  } catch (const Error &error) {
    if (error.status() != KC_ERROR_OUT_OF_MEMORY)
      throw;
    throw Failure(tooBig);
  }
}

std::uint64_t Transformer::cacheBytes() const {
  return std::uint64_t{shape.layers} * shape.kvHeads * limits.context * 2 * shape.headSize *
         sizeof(f16);
}

void Transformer::load(const Model &model, Uploader &uploader) {
  embedding = uploader.upload(model.embedding);
  output = model.isTied ? embedding : uploader.upload(model.output);
  outputGain = uploadGain(device, model.outputGain);
  for (const Model::Layer &source : model.layers) {
    Layer &layer = layers.emplace_back();
    layer.qkv = uploader.uploadRows({source.query, source.key, source.value});
    layer.out = uploader.upload(source.out);
    layer.gate = uploader.upload(source.gate);
    layer.up = uploader.upload(source.up);
    layer.down = uploader.upload(source.down);
    layer.attentionGain = uploadGain(device, source.attentionGain);
    layer.feedForwardGain = uploadGain(device, source.feedForwardGain);
    if (!source.bias.empty())
      layer.bias = device.upload(source.bias);
    if (!source.headGains.empty())
      layer.attention.headGains = device.upload(source.headGains);
    layer.attention.cache = device.allocate<f16>(cacheBytes() / shape.layers / sizeof(f16));
  }
}

void Transformer::allocateScratch() {
  const std::uint64_t batch = limits.batch, queries = std::uint64_t{shape.heads} * shape.headSize;
  const kc_type *type = parseType(tuning.activationType(isQuantized));
  nothing = device.allocate<float>(1);
  state = device.allocate<std::uint32_t>(1 + batch);
  likeliest = device.allocate<std::uint32_t>(limits.context);
  stream = device.allocate<HalfUnit>(batch * unitsIn(shape.width) * 2);
  activations.normed = device.allocate(type, batch * unitsIn(shape.width));
  qkv = device.allocate<float>(batch * (shape.heads + 2 * shape.kvHeads) * shape.headSize);
  // A head can be stored as activations only if it is whole units.
  activations.attended = shape.headSize % 32 == 0
                             ? device.allocate(type, batch * unitsIn(queries))
                             : AnyBuffer(device.allocate<float>(batch * queries));
  activations.hidden = device.allocate(type, batch * unitsIn(shape.hidden));
  logitRows = device.allocate<float>((limits.hasBatchLogits ? batch : 1) * shape.vocabulary);
}

// A model that leaves no room for their scratch buffers still runs, without tiles.
void Transformer::allocateTiles(const Model &model) {
  if (!tuning.usesTiles(limits.batch))
    return;
  try {
    if (tuning.isExact() && IntegerTiles::fits(model, device, limits.batch))
      integerTiles = std::make_unique<IntegerTiles>(model, device, kernels, tuning, limits.batch);
    if (!tuning.isExact() && TileProducts::fits(model, device, limits.batch))
      tiles = std::make_unique<TileProducts>(model, device, kernels, tuning, limits.batch);
  } catch (const Error &error) {
    if (error.status() != KC_ERROR_OUT_OF_MEMORY)
      throw;
  }
}

const Activations &Transformer::activationsFor(std::uint32_t tokens) const {
  return usesFloatTiles(tokens) ? tiles->activations() : activations;
}

Kernel Transformer::product(const std::string &name, Stage stage, const Matrix &matrix,
                            std::uint32_t tokens) {
  Constants constants =
      tuning.product(stage, matrix.columns, matrix.blockUnits, isQuantized, tokens > 1);
  constants["COLUMNS"] = std::to_string(matrix.columns);
  constants["OUTPUTS"] = std::to_string(matrix.rows);
  return kernels.get(name, constants);
}

void Transformer::project(Stage stage, std::span<const Matrix> parts, const AnyBuffer &bias,
                          const AnyBuffer &y, std::uint32_t tokens) {
  if (usesFloatTiles(tokens))
    return tiles->project(parts, bias, y, tokens);
  std::uint32_t first = 0, stride = 0;
  for (const Matrix &part : parts)
    stride += part.rows;
  for (const Matrix &part : parts) {
    if (usesIntegerTiles(part, activations.normed, tokens))
      integerTiles->project(part, activations.normed, bias, y, first, stride, tokens);
    else
      product(bias ? "project<true>" : "project<false>", stage, part, tokens)(
          part.buffer, activations.normed, bias ? bias : nothing, y, first, stride, tokens);
    first += part.rows;
  }
}

void Transformer::projectGated(const Matrix &gate, const Matrix &up, std::uint32_t tokens) {
  if (usesFloatTiles(tokens))
    return tiles->projectGated(gate, up, tokens);
  if (usesIntegerTiles(gate, activations.normed, tokens) &&
      usesIntegerTiles(up, activations.normed, tokens))
    return integerTiles->projectGated(gate, up, activations.normed, activations.hidden, tokens);
  product("project_gated", Stage::Gate, gate, tokens)(gate.buffer, up.buffer, activations.normed,
                                                      activations.hidden, tokens);
}

void Transformer::projectResidual(Stage stage, const Matrix &matrix, const AnyBuffer &x,
                                  const AnyBuffer &gain, std::uint32_t tokens) {
  if (usesFloatTiles(tokens))
    return tiles->projectResidual(matrix, x, stream, gain, tokens);
  if (usesIntegerTiles(matrix, x, tokens))
    return integerTiles->projectResidual(matrix, x, stream, gain, activations.normed, tokens);
  product("project_residual", stage, matrix, tokens)(matrix.buffer, x, stream, gain,
                                                     activations.normed, tokens);
}

Attention::Method Transformer::methodFor(std::uint32_t tokens, std::uint32_t position) const {
  const bool isSplit = tokens == 1 && tuning.splitsAt(position);
  if (tuning.isExact())
    return isSplit ? Attention::Method::SplitChunks : Attention::Method::Chunks;
  if (usesFloatTiles(tokens) || tuning.attendsInTiles(tokens, position))
    return Attention::Method::Tiles;
  return isSplit ? Attention::Method::Split : Attention::Method::Heads;
}

void Transformer::enqueueLayer(std::size_t index, std::uint32_t tokens, Attention::Method method,
                               std::optional<Stage> only) {
  const Layer &layer = layers[index];
  const Activations &x = activationsFor(tokens);
  auto runs = [&](Stage stage) { return only.value_or(stage) == stage; };
  if (runs(Stage::Qkv))
    project(Stage::Qkv, layer.qkv, layer.bias, qkv, tokens);
  if (runs(Stage::Attention))
    attention->enqueue(method, layer.attention, x.attended, tokens);
  if (runs(Stage::Out))
    projectResidual(Stage::Out, layer.out, x.attended, layer.feedForwardGain, tokens);
  if (runs(Stage::Gate))
    projectGated(layer.gate, layer.up, tokens);
  const AnyBuffer &nextGain =
      index + 1 < layers.size() ? layers[index + 1].attentionGain : outputGain;
  if (runs(Stage::Down))
    projectResidual(Stage::Down, layer.down, x.hidden, nextGain, tokens);
}

void Transformer::enqueue(std::uint32_t tokens, Attention::Method method,
                          std::optional<Stage> only) {
  auto runs = [&](Stage stage) { return only.value_or(stage) == stage; };
  if (runs(Stage::Embed))
    kernels.get("embed_tokens", {{"COLUMNS", std::to_string(shape.width)}})(
        embedding.buffer, state, stream, layers[0].attentionGain, activationsFor(tokens).normed,
        tokens);
  for (std::size_t index = 0; index < layers.size(); ++index)
    enqueueLayer(index, tokens, method, only);
  if (runs(Stage::Logits) && (tokens == 1 || limits.hasBatchLogits))
    project(Stage::Logits, {&output, 1}, {}, logitRows, tokens);
  if (runs(Stage::Advance) && tokens == 1)
    kernels.get("advance", tuning.advance())(logitRows.slice(0, shape.vocabulary), state,
                                             likeliest);
}

const Graph &Transformer::prepare(std::uint32_t count, std::uint32_t position) {
  const Attention::Method method = methodFor(count, position);
  Graph &graph = graphs[{count, method}];
  if (!graph)
    graph = device.record([&] { enqueue(count, method); });
  return graph;
}

void Transformer::run(std::span<const std::uint32_t> tokens, std::uint32_t position) {
  if (tokens.size() > limits.batch || position + tokens.size() > limits.context)
    throw std::logic_error("a batch does not fit its buffers");
  if (std::ranges::max(tokens) >= shape.vocabulary)
    throw Failure("the tokenizer has more tokens than the model");
  std::vector<std::uint32_t> wanted = {position};
  wanted.insert(wanted.end(), tokens.begin(), tokens.end());
  state.slice(0, wanted.size()).write(wanted);
  prepare(tokens.size(), position).launch();
}

std::vector<std::uint32_t>
Transformer::continueGreedily(std::uint32_t token, std::uint32_t position, std::uint32_t count) {
  Buffer<std::uint32_t> chosen = likeliest.slice(position, std::uint64_t{position} + count);
  run({&token, 1}, position);
  for (std::uint32_t step = 1; step < count; ++step)
    prepare(1, position + step).launch();
  return chosen.download();
}

std::vector<float> Transformer::logits(std::uint32_t count) const {
  return logitRows.slice(0, std::uint64_t{count} * shape.vocabulary).download();
}

double Transformer::time(Stage stage, std::uint32_t tokens) {
  const std::uint32_t position = (limits.context - tokens + 1) / 2;
  Graph graph = device.record([&] { enqueue(tokens, methodFor(tokens, position), stage); });
  double least = HUGE_VAL;
  for (int sample = 0; sample < 5; ++sample) {
    state.slice(0, 2).write(std::array{position, 0U});
    least = std::min(least, device.time([&] { graph.launch(); }));
  }
  return least;
}

} // namespace kernelc::llm
