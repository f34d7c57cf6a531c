// The products of a large batch, through tile-products.kc and so on matrix units.

#ifndef KERNELC_LLM_TILEPRODUCTS_H
#define KERNELC_LLM_TILEPRODUCTS_H

#include "KernelCache.h"
#include "Model.h"
#include "Weights.h"

namespace kernelc::llm {

/// What the stages of a layer hand to one another, for each token.
struct Activations {
  AnyBuffer normed, attended, hidden;
};

/// Each `project` method does the work of the kernel of that name in transformer.kc.
class TileProducts {
public:
  /// Whether the device can view the scratch buffers.
  static bool fits(const Model &model, const Device &device, std::uint32_t batch);

  TileProducts(const Model &model, const Device &device, KernelCache &kernels, const Tuning &tuning,
               std::uint32_t batch);

  /// These are floats, so that the only rounding is to the type of a product's weights.
  const Activations &activations() const { return floats; }

  /// The rows of `parts` follow one another in `y`. `bias` may be null.
  void project(std::span<const Matrix> parts, const AnyBuffer &bias, const AnyBuffer &y,
               std::uint32_t tokens);
  void projectGated(const Matrix &gate, const Matrix &up, std::uint32_t tokens);
  void projectResidual(const Matrix &matrix, const AnyBuffer &x, const AnyBuffer &stream,
                       const AnyBuffer &gain, std::uint32_t tokens);

private:
  /// Rounds `x` for products with `matrix`, and sets `scales`.
  AnyBuffer narrow(const AnyBuffer &x, const Matrix &matrix, std::uint32_t tokens);
  /// Sets `y` to the products of the result of `narrow` with `matrix`. `finish` names a `Finish`
  /// of tile-products.kc, which says what `data` is.
  void multiply(const std::string &finish, const AnyBuffer &x, const Matrix &matrix,
                const AnyBuffer &data, const AnyBuffer &y);

  /// Those of transformer.kc, and those of tile-products.kc.
  KernelCache &kernels;
  KernelCache multipliers;
  Constants narrowing;
  Activations floats;
  AnyBuffer narrowed, scales, products;
};

} // namespace kernelc::llm

#endif
