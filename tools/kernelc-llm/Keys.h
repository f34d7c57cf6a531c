// Refuses a GGUF file with a key that would change the result and is not implemented.
//
// New keys keep appearing, so these list what is known to be safe. A key outside the architecture's
// and the tokenizer's namespaces only describes the file.

#ifndef KERNELC_LLM_KEYS_H
#define KERNELC_LLM_KEYS_H

#include "Gguf.h"

namespace kernelc::llm {

/// `prefix` is the architecture's name and a dot.
void checkModelKeys(const Gguf &file, const std::string &prefix);
void checkTokenizerKeys(const Gguf &file);

} // namespace kernelc::llm

#endif
