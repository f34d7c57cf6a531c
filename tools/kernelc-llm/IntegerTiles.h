// The products of a large batch in mode `exact`, through integer-tiles.kc and so on matrix units.

#ifndef KERNELC_LLM_INTEGERTILES_H
#define KERNELC_LLM_INTEGERTILES_H

#include "KernelCache.h"
#include "Model.h"
#include "Weights.h"

namespace kernelc::llm {

/// Each `project` method gives the bits of the kernel of that name in transformer.kc. So the
/// matrices that this does not take can stay with those.
class IntegerTiles {
public:
  /// Whether the model has matrices for it, and the device can view the scratch buffers.
  static bool fits(const Model &model, const Device &device, std::uint32_t batch);

  IntegerTiles(const Model &model, const Device &device, KernelCache &kernels, const Tuning &tuning,
               std::uint32_t batch);

  bool takes(const Matrix &matrix, const AnyBuffer &x) const;

  /// The matrix has the rows from `first` on of the `stride` that each token has in `y`.
  void project(const Matrix &matrix, const AnyBuffer &x, const AnyBuffer &bias, const AnyBuffer &y,
               std::uint32_t first, std::uint32_t stride, std::uint32_t tokens);
  void projectGated(const Matrix &gate, const Matrix &up, const AnyBuffer &x, const AnyBuffer &out,
                    std::uint32_t tokens);
  void projectResidual(const Matrix &matrix, const AnyBuffer &x, const AnyBuffer &stream,
                       const AnyBuffer &gain, const AnyBuffer &out, std::uint32_t tokens);

private:
  /// One side of a product, as integer-tiles.kc lays it out.
  struct Spread {
    AnyBuffer bytes, floats;
  };

  void multiply(const Matrix &matrix, const AnyBuffer &x, const AnyBuffer &y, std::uint32_t tokens);
  /// Sets `scales` to RMSNorm's.
  void findScales(const Matrix &matrix, const AnyBuffer &x, std::uint32_t tokens);

  /// Those of transformer.kc, and those of integer-tiles.kc.
  KernelCache &kernels;
  KernelCache multipliers;
  const Tuning &tuning;
  std::uint64_t mostRows;
  Spread weights, activations;
  AnyBuffer scales, products, moreProducts;
};

} // namespace kernelc::llm

#endif
