#include "Keys.h"

#include "Failure.h"

#include <algorithm>
#include <span>

namespace kernelc::llm {
namespace {

struct KnownKey {
  std::string_view name;
  /// For a key that is not implemented, the value with which it does nothing.
  std::optional<int> neutral = std::nullopt;
};

constexpr KnownKey kModelKeys[] = {
    // Model.cpp reads these.
    {"attention.head_count"},
    {"attention.head_count_kv"},
    {"attention.key_length"},
    {"attention.layer_norm_rms_epsilon"},
    {"attention.sliding_window"},
    {"attention.value_length"},
    {"block_count"},
    {"context_length"},
    {"embedding_length"},
    {"expert_count"},
    {"feed_forward_length"},
    {"rope.dimension_count"},
    {"rope.freq_base"},
    {"rope.scale_linear"},
    {"rope.scaling.factor"},
    {"rope.scaling.type"},
    {"tensor_data_layout"},
    // The tensors tell this one. The others are for embeddings, LayerNorm or YaRN.
    {"vocab_size"},
    {"pooling_type"},
    {"attention.layer_norm_epsilon"},
    {"rope.scaling.finetuned"},
    {"rope.scaling.original_context_length"},
    {"rope.scaling.yarn_beta_fast"},
    {"rope.scaling.yarn_beta_slow"},
    // Not implemented.
    {"attention.causal", 1},
    {"attention.clamp_kqv", 0},
    {"attention.max_alibi_bias", 0},
    {"attn_logit_softcapping", 0},
    {"embedding_scale", 1},
    {"expert_used_count", 0},
    {"final_logit_softcapping", 0},
    {"logit_scale", 1},
    {"residual_scale", 1},
    {"rope.scaling.attn_factor", 1},
    {"use_parallel_residual", 0},
};

constexpr KnownKey kTokenizerKeys[] = {
    // Tokenizer.cpp reads these.
    {"add_bos_token"},
    {"add_space_prefix"},
    {"eos_token_ids"},
    {"merges"},
    {"model"},
    {"pre"},
    {"scores"},
    {"token_type"},
    {"tokens"},
    // For models that take pairs of texts.
    {"token_type_count"},
    // Not implemented.
    {"add_eos_token", 0},
    {"add_sep_token", 0},
    {"remove_extra_whitespaces", 0},
};

void checkKey(const Gguf &file, const std::string &prefix, std::string_view name,
              std::span<const KnownKey> known) {
  const std::string key = prefix + std::string(name);
  auto found = std::ranges::find(known, name, &KnownKey::name);
  if (found == known.end())
    throw Failure("the key " + quote(key) + " is not supported, and may change the result");
  if (std::optional<int> neutral = found->neutral; neutral && file.number(key) != *neutral)
    throw Failure("the key " + quote(key) + " is not supported with a value other than " +
                  std::to_string(*neutral));
}

} // namespace

void checkModelKeys(const Gguf &file, const std::string &prefix) {
  for (std::string_view name : file.keysUnder(prefix))
    checkKey(file, prefix, name, kModelKeys);
}

void checkTokenizerKeys(const Gguf &file) {
  const std::string prefix = "tokenizer.ggml.";
  // Naming a token for some role changes no text's tokens.
  for (std::string_view name : file.keysUnder(prefix))
    if (!name.ends_with("_token_id"))
      checkKey(file, prefix, name, kTokenizerKeys);
}

} // namespace kernelc::llm
