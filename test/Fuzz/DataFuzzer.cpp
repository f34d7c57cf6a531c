// Feeds any bytes to the command line's .npy and .safetensors readers. They must refuse them with
// a message, or give an array that can be written and read back unchanged.

#include "Data/Npy.h"
#include "Data/Safetensors.h"
#include "Failure.h"

#include <cstdlib>

using namespace kernelc::cli;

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

void useAs(const StoredArray &stored, const kc_type *type) {
  std::optional<Array> array;
  allowFailure([&] { array = interpretAs(stored, type, /*isVouchedFor=*/true); });
  if (!array)
    return;
  std::string written = npyHeader(*array).append(npyItems(*array));
  Array back = interpretAs(readNpy(written), type, /*isVouchedFor=*/true);
  if (array->bytes.size() != kernelc::bytesOf(type, array->length()) ||
      std::string_view(back.bytes) != std::string_view(array->bytes)) {
    // An odd number of 4-bit values leaves half a byte that is no part of the array.
    if (array->length() * kc_type_bits(type) % 8 == 0)
      std::abort();
  }
}

void use(const StoredArray &stored) {
  for (const char *name : {"bf16", "i4", "f32x4", "Block{scale:f16,q:[4]i8}"})
    useAs(stored, findType(name));
  if (stored.scalarType())
    useAs(stored, stored.scalarType());
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char *data, std::size_t size) {
  Bytes file(std::string(data, size));
  std::vector<StoredArray> arrays;
  allowFailure([&] { arrays.push_back(readNpy(file)); });
  allowFailure([&] {
    for (const std::string &name : listTensors(file))
      arrays.push_back(readTensor(file, name));
  });
  for (const StoredArray &array : arrays)
    use(array);
  return 0;
}
