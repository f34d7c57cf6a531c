#include "IntegerTiles.h"

#include "Sources.h"

namespace kernelc::llm {
namespace {

// What integer-tiles.kc needs for a unit of either side, in the format that needs most.
constexpr std::uint64_t kUnitBytes = 64, kUnitFloats = 4;

std::uint64_t padded(std::uint64_t count) { return (count + 15) / 16 * 16; }

/// The rows of the tallest matrix of a layer, and so also the columns of the widest.
std::uint64_t longestSide(const Shape &shape) {
  return std::max({(shape.heads + 2 * shape.kvHeads) * shape.headSize, shape.width, shape.hidden});
}

/// Every matrix has the model's width for one of its sides.
std::uint64_t weightUnits(const Shape &shape) {
  return unitsIn(longestSide(shape)) * unitsIn(shape.width) * 32;
}

std::uint64_t tokenUnits(const Shape &shape, std::uint32_t batch) {
  return unitsIn(longestSide(shape)) * padded(batch);
}

Constants sidesOf(const Matrix &matrix) {
  return {{"COLUMNS", std::to_string(matrix.columns)}, {"OUTPUTS", std::to_string(matrix.rows)}};
}

} // namespace

bool IntegerTiles::fits(const Model &model, const Device &device, std::uint32_t batch) {
  const std::uint64_t bytes = std::max(weightUnits(model.shape) * kUnitBytes,
                                       tokenUnits(model.shape, batch) * 32 * sizeof(float));
  return bytes <= std::min<std::uint64_t>(device.info().max_view_bytes, UINT32_MAX) &&
         std::ranges::any_of(model.matrices(),
                             [](const Tensor *matrix) { return matrix->format->isQuantized(); });
}

IntegerTiles::IntegerTiles(const Model &model, const Device &device, KernelCache &kernels,
                           const Tuning &tuning, std::uint32_t batch)
    : kernels(kernels), multipliers(Module::fromSource(
                            kIntegerTilesSource, Options().mode(Mode::Exact), "integer-tiles.kc")),
      tuning(tuning), mostRows(longestSide(model.shape)) {
  auto spread = [&](std::uint64_t units) {
    return Spread{device.allocate<std::int8_t>(units * kUnitBytes),
                  device.allocate<float>(units * kUnitFloats)};
  };
  weights = spread(weightUnits(model.shape));
  activations = spread(tokenUnits(model.shape, batch));
  scales = device.allocate<float>(batch);
  products = device.allocate<float>(batch * mostRows);
  moreProducts = device.allocate<float>(batch * mostRows);
}

// Only the matrix of the logits can be too tall.
bool IntegerTiles::takes(const Matrix &matrix, const AnyBuffer &x) const {
  return matrix.format->isQuantized() && x.type() != typeOf<float>() && matrix.rows <= mostRows;
}

void IntegerTiles::multiply(const Matrix &matrix, const AnyBuffer &x, const AnyBuffer &y,
                            std::uint32_t tokens) {
  using Run = Vec<std::int8_t, 16>;
  Constants constants = sidesOf(matrix);
  multipliers.get("spread_weights", constants)(matrix.buffer, weights.bytes.view<Run>(),
                                               weights.floats);
  multipliers.get("spread_tokens", constants)(matrix.buffer, x, activations.bytes.view<Run>(),
                                              activations.floats, tokens);
  constants.merge(tuning.integerTiles());
  multipliers.get("multiply_spread", constants)(matrix.buffer, weights.bytes, weights.floats,
                                                activations.bytes, activations.floats, y, tokens);
}

void IntegerTiles::findScales(const Matrix &matrix, const AnyBuffer &x, std::uint32_t tokens) {
  Constants constants = tuning.narrowing();
  constants["COLUMNS"] = std::to_string(matrix.columns);
  kernels.get("find_scales", constants)(x, scales, tokens);
}

void IntegerTiles::project(const Matrix &matrix, const AnyBuffer &x, const AnyBuffer &bias,
                           const AnyBuffer &y, std::uint32_t first, std::uint32_t stride,
                           std::uint32_t tokens) {
  multiply(matrix, x, products, tokens);
  findScales(matrix, x, tokens);
  kernels.get(bias ? "finish_projection<true>" : "finish_projection<false>",
              sidesOf(matrix))(products, scales, bias ? bias : scales, y, first, stride, tokens);
}

void IntegerTiles::projectGated(const Matrix &gate, const Matrix &up, const AnyBuffer &x,
                                const AnyBuffer &out, std::uint32_t tokens) {
  multiply(gate, x, products, tokens);
  multiply(up, x, moreProducts, tokens);
  findScales(gate, x, tokens);
  kernels.get("finish_gated", sidesOf(gate))(products, moreProducts, scales, out, tokens);
}

void IntegerTiles::projectResidual(const Matrix &matrix, const AnyBuffer &x,
                                   const AnyBuffer &stream, const AnyBuffer &gain,
                                   const AnyBuffer &out, std::uint32_t tokens) {
  multiply(matrix, x, products, tokens);
  kernels.get("finish_residual", {{"OUTPUTS", std::to_string(matrix.rows)}})(products, stream, gain,
                                                                             out, tokens);
}

} // namespace kernelc::llm
