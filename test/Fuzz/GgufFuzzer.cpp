// Feeds any bytes to kernelc-llm's readers of GGUF files, models and vocabularies. They must refuse
// them with a message, or give tensors that lie inside the file and tokens that exist.

#include "Failure.h"
#include "Model.h"
#include "Tokenizer.h"

#include <cstdlib>

using namespace kernelc::llm;

namespace {

template <typename Step>
void allowFailure(Step step) {
  try {
    step();
  } catch (const Failure &failure) {
    if (!*failure.what())
      std::abort();
  }
}

void useModel(const Gguf &file, std::string_view bytes) {
  Model model = Model::read(file);
  for (const Tensor *matrix : model.matrices())
    if (matrix->data.size() != matrix->bytes() || matrix->data.begin() < bytes.begin() ||
        matrix->data.end() > bytes.end())
      std::abort();
}

void useTokenizer(const Gguf &file, std::string_view bytes) {
  Tokenizer tokenizer(file);
  for (Token token = 0; token < tokenizer.size(); ++token)
    tokenizer.decode(token);
  for (Token token : tokenizer.encode(bytes.substr(bytes.size() / 2, 200)))
    if (token >= tokenizer.size())
      std::abort();
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char *data, std::size_t size) {
  std::string_view bytes(data, size);
  allowFailure([&] {
    Gguf file(bytes);
    allowFailure([&] { useModel(file, bytes); });
    useTokenizer(file, bytes);
  });
  return 0;
}
