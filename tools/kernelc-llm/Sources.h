// The text of the tool's own kernels.

#ifndef KERNELC_LLM_SOURCES_H
#define KERNELC_LLM_SOURCES_H

#include <string_view>

namespace kernelc::llm {

extern const std::string_view kTransformerSource, kAttentionSource, kTileProductsSource,
    kIntegerTilesSource, kRandomWeightsSource;

} // namespace kernelc::llm

#endif
