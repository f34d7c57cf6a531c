#include "TileProducts.h"

namespace kernelc::llm {
namespace {

/// Whole units, so that every slice of a matrix is aligned.
std::uint32_t sliceRowsOf(const Shape &shape) {
  std::uint32_t qkv = (shape.heads + 2 * shape.kvHeads) * shape.headSize;
  return unitsIn(std::max({qkv, shape.width, shape.hidden})) * 32;
}

/// The most values of blocks in one product.
std::uint64_t expandedLength(const Model &model) {
  const Shape &shape = model.shape;
  bool hasBlocks = std::ranges::any_of(
      model.matrices(), [](const Tensor *matrix) { return matrix->format->isQuantized(); });
  // One side of every matrix is the model's width.
  return hasBlocks ? std::uint64_t{sliceRowsOf(shape)} * shape.width : 0;
}

bool isFloats(const Matrix &matrix) {
  const kc_type *type = matrix.buffer.type();
  return type == typeOf<f16>() || type == typeOf<bf16>() || type == typeOf<float>();
}

const kc_type *operandType(const Matrix &matrix) {
  return isFloats(matrix) ? matrix.buffer.type() : typeOf<f16>();
}

} // namespace

bool TileProducts::fits(const Model &model, const Device &device, std::uint32_t batch) {
  std::uint64_t units = std::uint64_t{batch} * sliceRowsOf(model.shape) / 32;
  return std::max(expandedLength(model) * sizeof(f16),
                  units * kc_type_bits(parseType(kFloatActivations)) / 8) <=
         device.info().max_view_bytes;
}

TileProducts::TileProducts(const Model &model, const Device &device, KernelCache &kernels,
                           const Tuning &tuning, std::uint32_t batch)
    : kernels(kernels), matmul(Module::fromSource("import \"std/matmul.kc\";").kernel("matmul")),
      narrowing(tuning.narrowing()), sliceRows(sliceRowsOf(model.shape)) {
  const Shape &shape = model.shape;
  auto rowsOf = [&](std::uint64_t columns) { return device.allocate<float>(batch * columns); };
  floats.normed = device.allocate(parseType(kFloatActivations), batch * unitsIn(shape.width));
  floats.attended = rowsOf(std::uint64_t{shape.heads} * shape.headSize);
  floats.hidden = rowsOf(shape.hidden);
  narrowed = rowsOf(sliceRows);
  scales = rowsOf(1);
  products = rowsOf(sliceRows);
  upProducts = rowsOf(shape.hidden);
  if (std::uint64_t length = expandedLength(model))
    expanded = device.allocate<f16>(length);
}

AnyBuffer TileProducts::narrow(const AnyBuffer &x, const Matrix &matrix, std::uint32_t tokens) {
  Constants constants = narrowing;
  constants["COLUMNS"] = std::to_string(matrix.columns);
  AnyBuffer y = narrowed.view(operandType(matrix)).slice(0, std::uint64_t{tokens} * matrix.columns);
  kernels.get("narrow_tokens", constants)(x, y, scales, tokens);
  return y;
}

void TileProducts::multiply(const AnyBuffer &x, const Matrix &matrix, std::uint32_t first,
                            std::uint32_t rows, const AnyBuffer &y, std::uint32_t tokens) {
  const std::uint64_t start = std::uint64_t{first} * matrix.columns;
  const std::uint64_t length = std::uint64_t{rows} * matrix.columns;
  AnyBuffer weights;
  if (isFloats(matrix)) {
    weights = matrix.buffer.slice(start, start + length);
  } else {
    weights = expanded.slice(0, length);
    kernels.get("expand_blocks")(matrix.buffer, weights.view<Vec<f16, 8>>(), start / 32);
  }
  matmul(x, weights, y.slice(0, std::uint64_t{tokens} * rows), tokens, rows, matrix.columns);
}

void TileProducts::project(std::span<const Matrix> parts, const AnyBuffer &bias, const AnyBuffer &y,
                           std::uint32_t tokens) {
  std::uint32_t stride = 0, done = 0;
  for (const Matrix &part : parts)
    stride += part.rows;
  Kernel finish = kernels.get(bias ? "finish_projection<true>" : "finish_projection<false>");
  AnyBuffer x;
  for (const Matrix &part : parts) {
    if (!x || x.type() != operandType(part))
      x = narrow(floats.normed, part, tokens);
    for (std::uint32_t first = 0; first < part.rows; first += sliceRows) {
      std::uint32_t rows = std::min(sliceRows, part.rows - first);
      multiply(x, part, first, rows, products, tokens);
      finish(products, scales, bias ? bias : scales, y, done, stride, rows, tokens);
      done += rows;
    }
  }
}

void TileProducts::projectGated(const Matrix &gate, const Matrix &up, std::uint32_t tokens) {
  AnyBuffer x = narrow(floats.normed, gate, tokens);
  multiply(x, gate, 0, gate.rows, products, tokens);
  if (x.type() != operandType(up))
    x = narrow(floats.normed, up, tokens);
  multiply(x, up, 0, up.rows, upProducts, tokens);
  kernels.get("finish_gated", {{"OUTPUTS", std::to_string(gate.rows)}})(
      products, upProducts, scales, floats.hidden, tokens);
}

void TileProducts::projectResidual(const Matrix &matrix, const AnyBuffer &x,
                                   const AnyBuffer &stream, const AnyBuffer &gain,
                                   std::uint32_t tokens) {
  multiply(narrow(x, matrix, tokens), matrix, 0, matrix.rows, products, tokens);
  kernels.get("finish_residual", {{"OUTPUTS", std::to_string(matrix.rows)}})(
      products, scales, stream, gain, floats.normed, tokens);
}

} // namespace kernelc::llm
