#include "TileProducts.h"

#include "Sources.h"

namespace kernelc::llm {
namespace {

/// The longest row that a scratch buffer holds, in whole units.
std::uint64_t longestRow(const Shape &shape) {
  return unitsIn(std::max({shape.heads * shape.headSize, shape.width, shape.hidden})) * 32;
}

/// The start of a buffer as a matrix.
AnyBuffer matrixOf(const AnyBuffer &buffer, std::uint64_t rows, std::uint64_t columns) {
  return buffer.slice(0, rows * columns).reshape({rows, columns});
}

Module compileFor(const Shape &shape) {
  Options options;
  options.define("HIDDEN", std::to_string(shape.hidden));
  return Module::fromSource(kTileProductsSource, options, "tile-products.kc");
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
  std::uint64_t units = batch * longestRow(model.shape) / 32;
  return units * kc_type_bits(parseType(kFloatActivations)) / 8 <= device.info().max_view_bytes;
}

TileProducts::TileProducts(const Model &model, const Device &device, KernelCache &kernels,
                           const Tuning &tuning, std::uint32_t batch)
    : kernels(kernels), multipliers(compileFor(model.shape)), narrowing(tuning.narrowing()) {
  const Shape &shape = model.shape;
  auto rowsOf = [&](std::uint64_t columns) { return device.allocate<float>(batch * columns); };
  floats.normed = device.allocate(parseType(kFloatActivations), batch * unitsIn(shape.width));
  floats.attended = rowsOf(std::uint64_t{shape.heads} * shape.headSize);
  floats.hidden = rowsOf(shape.hidden);
  narrowed = rowsOf(longestRow(shape));
  scales = rowsOf(1);
  products = rowsOf(longestRow(shape));
}

AnyBuffer TileProducts::narrow(const AnyBuffer &x, const Matrix &matrix, std::uint32_t tokens) {
  Constants constants = narrowing;
  constants["COLUMNS"] = std::to_string(matrix.columns);
  AnyBuffer y = matrixOf(narrowed.view(operandType(matrix)), tokens, matrix.columns);
  kernels.get("narrow_tokens", constants)(x, y, scales, tokens);
  return y;
}

void TileProducts::multiply(const std::string &finish, const AnyBuffer &x, const Matrix &matrix,
                            const AnyBuffer &data, const AnyBuffer &y) {
  const std::string generics = "<Finish." + finish + ">";
  if (isFloats(matrix))
    multipliers.get("multiply_floats" +
                    generics)(x, matrixOf(matrix.buffer, matrix.rows, matrix.columns), data, y);
  else
    multipliers.get("multiply_blocks" + generics)(x, matrix.buffer, data, y);
}

void TileProducts::project(std::span<const Matrix> parts, const AnyBuffer &bias, const AnyBuffer &y,
                           std::uint32_t tokens) {
  std::uint32_t stride = 0, first = 0;
  for (const Matrix &part : parts)
    stride += part.rows;
  const AnyBuffer whole = matrixOf(y, tokens, stride);
  AnyBuffer x;
  for (const Matrix &part : parts) {
    if (!x || x.type() != operandType(part))
      x = narrow(floats.normed, part, tokens);
    multiply("Scale", x, part, scales, whole.strided(first, {tokens, part.rows}, {stride, 1}));
    first += part.rows;
  }
  if (bias)
    multipliers.get("add_bias")(bias, whole);
}

void TileProducts::projectGated(const Matrix &gate, const Matrix &up, std::uint32_t tokens) {
  const AnyBuffer gates = matrixOf(products, tokens, gate.rows);
  AnyBuffer x = narrow(floats.normed, gate, tokens);
  multiply("Gate", x, gate, scales, gates);
  if (x.type() != operandType(up))
    x = narrow(floats.normed, up, tokens);
  multiply("Up", x, up, gates, matrixOf(floats.hidden, tokens, up.rows));
}

void TileProducts::projectResidual(const Matrix &matrix, const AnyBuffer &x,
                                   const AnyBuffer &stream, const AnyBuffer &gain,
                                   std::uint32_t tokens) {
  multiply("Scale", narrow(x, matrix, tokens), matrix, scales,
           matrixOf(products, tokens, matrix.rows));
  kernels.get("finish_residual", {{"OUTPUTS", std::to_string(matrix.rows)}})(products, stream, gain,
                                                                             floats.normed, tokens);
}

} // namespace kernelc::llm
