#include "Model.h"

#include "Failure.h"
#include "Keys.h"
#include "PortableMath.h"
#include "kernelc/kernelc.hpp"

#include <cmath>
#include <cstring>

namespace kernelc::llm {
namespace {

// With these limits no index in the kernels overflows.
constexpr std::uint64_t kLargestSize = 1 << 20, kLargestHead = 512, kMostValues = 0xFFFFFFFF;

void check(const Shape &shape) {
  for (std::uint32_t size :
       {shape.layers, shape.width, shape.hidden, shape.heads, shape.kvHeads, shape.vocabulary})
    if (size == 0 || size > kLargestSize)
      throw Failure("a model with a dimension of " + std::to_string(size) + " is not supported");
  if (shape.heads % shape.kvHeads != 0)
    throw Failure("the number of heads is not a multiple of the number of key heads");
  if (shape.headSize == 0 || shape.headSize % 8 != 0 || shape.headSize > kLargestHead)
    throw Failure("heads of " + std::to_string(shape.headSize) +
                  " values are not supported; multiples of 8 up to 512 are");
  std::uint64_t qkv = std::uint64_t{shape.heads + 2 * shape.kvHeads} * shape.headSize;
  if (qkv > kLargestSize ||
      std::max<std::uint64_t>({qkv, shape.hidden, shape.vocabulary}) * shape.width > kMostValues)
    throw Failure("a matrix of 2^32 values or more is not supported");
}

std::vector<double> frequenciesOf(std::uint32_t headSize, double base) {
  std::vector<double> frequencies;
  for (std::uint32_t i = 0; i < headSize; i += 2)
    frequencies.push_back(portable::exp(-portable::log(base) * i / headSize));
  return frequencies;
}

/// Hands out each tensor once, so that any that the model would ignore is noticed.
class Tensors {
public:
  explicit Tensors(const Gguf &file) : left(file.tensors()) {}

  bool has(const std::string &name) const { return left.contains(name); }

  const Tensor &peek(const std::string &name) const {
    if (!has(name))
      throw Failure("the file has no tensor " + quote(name));
    return left.at(name);
  }

  Tensor matrix(const std::string &name, std::uint64_t rows, std::uint64_t columns) {
    Tensor tensor = peek(name);
    if (tensor.rows != rows || tensor.columns != columns)
      throw Failure(describeTensor(name, tensor) + " is " + std::to_string(tensor.rows) + " by " +
                    std::to_string(tensor.columns) + ", but the model needs " +
                    std::to_string(rows) + " by " + std::to_string(columns));
    left.erase(name);
    return tensor;
  }

  void append(std::vector<float> &values, const std::string &name, std::uint64_t length) {
    Tensor tensor = matrix(name, 1, length);
    if (tensor.format->isQuantized())
      throw Failure(describeTensor(name, tensor) + " is quantised, which only matrices may be");
    const kc_type *type = parseType(tensor.format->type);
    for (std::size_t at = 0; at < tensor.data.size(); at += tensor.format->blockBytes) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &tensor.data[at], tensor.format->blockBytes);
      values.push_back(static_cast<float>(kc_float_decode(type, bits)));
    }
  }

  void finish() const {
    if (!left.empty())
      throw Failure("models with a " + describeTensor(left.begin()->first, left.begin()->second) +
                    " are not supported");
  }

private:
  std::map<std::string_view, Tensor> left;
};

Model::Layer readLayer(Tensors &tensors, const Shape &shape, const std::string &prefix) {
  std::uint32_t queries = shape.heads * shape.headSize, keys = shape.kvHeads * shape.headSize;
  Model::Layer layer;
  layer.query = tensors.matrix(prefix + "attn_q.weight", queries, shape.width);
  layer.key = tensors.matrix(prefix + "attn_k.weight", keys, shape.width);
  layer.value = tensors.matrix(prefix + "attn_v.weight", keys, shape.width);
  layer.out = tensors.matrix(prefix + "attn_output.weight", shape.width, queries);
  layer.gate = tensors.matrix(prefix + "ffn_gate.weight", shape.hidden, shape.width);
  layer.up = tensors.matrix(prefix + "ffn_up.weight", shape.hidden, shape.width);
  layer.down = tensors.matrix(prefix + "ffn_down.weight", shape.width, shape.hidden);
  tensors.append(layer.attentionGain, prefix + "attn_norm.weight", shape.width);
  tensors.append(layer.feedForwardGain, prefix + "ffn_norm.weight", shape.width);
  if (tensors.has(prefix + "attn_q.bias")) {
    tensors.append(layer.bias, prefix + "attn_q.bias", queries);
    tensors.append(layer.bias, prefix + "attn_k.bias", keys);
    tensors.append(layer.bias, prefix + "attn_v.bias", keys);
  }
  if (tensors.has(prefix + "attn_q_norm.weight")) {
    tensors.append(layer.headGains, prefix + "attn_q_norm.weight", shape.headSize);
    tensors.append(layer.headGains, prefix + "attn_k_norm.weight", shape.headSize);
  }
  return layer;
}

std::vector<double> readFrequencies(const Gguf &file, const std::string &prefix, Tensors &tensors,
                                    std::uint32_t headSize) {
  if (file.integer(prefix + "rope.dimension_count").value_or(headSize) != headSize)
    throw Failure("models that rotate only part of each head are not supported");
  std::string_view scaling = file.string(prefix + "rope.scaling.type").value_or("linear");
  if (scaling != "none" && scaling != "linear")
    throw Failure("the RoPE scaling " + quote(scaling) + " is not supported");
  double factor = file.number(prefix + "rope.scaling.factor")
                      .value_or(file.number(prefix + "rope.scale_linear").value_or(1));
  std::vector<float> divisors;
  if (tensors.has("rope_freqs.weight"))
    tensors.append(divisors, "rope_freqs.weight", headSize / 2);
  divisors.resize(headSize / 2, 1);

  auto frequencies = frequenciesOf(headSize, file.number(prefix + "rope.freq_base").value_or(1e4));
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] /= divisors[i] * (scaling == "none" || factor == 0 ? 1 : factor);
    if (!std::isfinite(frequencies[i]))
      throw Failure("the RoPE frequencies are not finite");
  }
  return frequencies;
}

float readEpsilon(const Gguf &file, const std::string &key) {
  std::optional<double> epsilon = file.number(key);
  if (!epsilon)
    throw Failure("the file has no key " + quote(key));
  if (std::isnan(*epsilon) || *epsilon < 0 || *epsilon > 1)
    throw Failure("the epsilon of RMSNorm is not between 0 and 1");
  return static_cast<float>(*epsilon);
}

} // namespace

Model Model::read(const Gguf &file) {
  std::string_view architecture = file.string("general.architecture").value_or("none");
  if (architecture != "llama" && architecture != "qwen2" && architecture != "qwen3")
    throw Failure("the architecture " + quote(architecture) +
                  " is not supported; llama, qwen2 and qwen3 are");
  const std::string prefix = std::string(architecture) + ".";
  if (file.integer(prefix + "expert_count").value_or(0) != 0)
    throw Failure("mixtures of experts are not supported");
  auto narrow = [](std::uint64_t n) {
    return static_cast<std::uint32_t>(std::min(n, kMostValues));
  };
  auto size = [&](const std::string &key, std::optional<std::uint64_t> usual = {}) {
    std::optional<std::uint64_t> value = file.integer(prefix + key);
    if (!value && !usual)
      throw Failure("the file has no key " + quote(prefix + key));
    return narrow(value ? *value : *usual);
  };

  Tensors tensors(file);
  Model model;
  Shape &shape = model.shape;
  shape.layers = size("block_count");
  shape.width = size("embedding_length");
  shape.hidden = size("feed_forward_length");
  shape.heads = size("attention.head_count");
  shape.kvHeads = size("attention.head_count_kv", shape.heads);
  shape.headSize = size("attention.key_length", shape.width / std::max(shape.heads, 1U));
  shape.context = size("context_length");
  shape.vocabulary = narrow(tensors.peek("token_embd.weight").rows);
  check(shape);

  if (size("attention.value_length", shape.headSize) != shape.headSize)
    throw Failure("models whose " + quote(prefix + "attention.value_length") +
                  " is not the length of a key are not supported");
  model.window = size("attention.sliding_window", 0);
  model.checkWindow(shape.context);
  // Both names stand for the layout that the weights were trained in.
  std::string_view layout = file.string(prefix + "tensor_data_layout").value_or("reference");
  if (layout != "reference" && layout != "Meta AI original pth")
    throw Failure("the tensor_data_layout " + quote(layout) + " is not supported");

  model.epsilon = readEpsilon(file, prefix + "attention.layer_norm_rms_epsilon");
  model.isNeox = architecture != "llama";
  model.frequencies = readFrequencies(file, prefix, tensors, shape.headSize);
  checkModelKeys(file, prefix);
  model.embedding = tensors.matrix("token_embd.weight", shape.vocabulary, shape.width);
  model.isTied = !tensors.has("output.weight");
  model.output = model.isTied ? model.embedding
                              : tensors.matrix("output.weight", shape.vocabulary, shape.width);
  tensors.append(model.outputGain, "output_norm.weight", shape.width);
  for (std::uint32_t i = 0; i < shape.layers; ++i)
    model.layers.push_back(readLayer(tensors, shape, "blk." + std::to_string(i) + "."));
  tensors.finish();
  return model;
}

Model Model::random(Shape shape, const Format &format) {
  shape.headSize = shape.width / std::max(shape.heads, 1U);
  shape.context = 8192;
  check(shape);
  if (shape.width != shape.heads * shape.headSize || shape.width % 32 || shape.hidden % 32)
    throw Failure("a random model's rows must be whole heads and whole blocks of 32");
  auto matrix = [&](std::uint64_t rows, std::uint64_t columns) {
    return Tensor{.format = &format, .columns = columns, .rows = rows, .data = {}};
  };
  Layer layer;
  layer.query = layer.out = matrix(shape.width, shape.width);
  layer.key = layer.value = matrix(std::uint64_t{shape.kvHeads} * shape.headSize, shape.width);
  layer.gate = layer.up = matrix(shape.hidden, shape.width);
  layer.down = matrix(shape.width, shape.hidden);

  Model model;
  model.shape = shape;
  model.frequencies = frequenciesOf(shape.headSize, 5e5);
  model.embedding = model.output = matrix(shape.vocabulary, shape.width);
  model.outputGain.assign(shape.width, 1);
  layer.attentionGain = layer.feedForwardGain = model.outputGain;
  model.layers.assign(shape.layers, layer);
  return model;
}

void Model::checkWindow(std::uint32_t context) const {
  if (window != 0 && window < context)
    throw Failure("the model's attention.sliding_window of " + std::to_string(window) +
                  " tokens is not supported in a context of " + std::to_string(context));
}

std::vector<const Tensor *> Model::matrices() const {
  std::vector<const Tensor *> all = {&output};
  for (const Layer &l : layers)
    all.insert(all.end(), {&l.query, &l.key, &l.value, &l.out, &l.gate, &l.up, &l.down});
  return all;
}

} // namespace kernelc::llm
