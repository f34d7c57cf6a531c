// Prints the median seconds of one of CUB's algorithms on a number of random elements. Compile it
// with -DELEMENT=type and one of -DREDUCE, -DSCAN and -DSORT.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda_bf16.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

static void check(cudaError_t status) {
  if (status == cudaSuccess)
    return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

/// SplitMix64, under a mask that keeps floats finite.
__global__ void fill(std::uint32_t *words, std::uint32_t mask) {
  std::uint64_t index = blockIdx.x * std::uint64_t{blockDim.x} + threadIdx.x;
  std::uint64_t z = (index + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  words[index] = static_cast<std::uint32_t>(z ^ z >> 31) & mask;
}

static void run(void *scratch, std::size_t &bytes, ELEMENT *x, ELEMENT *y, int length) {
#if defined(REDUCE)
  check(cub::DeviceReduce::Sum(scratch, bytes, x, y, length));
#elif defined(SCAN)
  check(cub::DeviceScan::InclusiveSum(scratch, bytes, x, y, length));
#else
  // CUB's fastest form: it may overwrite both buffers, and leave the result in either.
  cub::DoubleBuffer<ELEMENT> keys(x, y);
  check(cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, length));
#endif
}

int main(int count, char **arguments) {
  if (count != 3) {
    std::fprintf(stderr, "usage: %s LENGTH MASK\n", arguments[0]);
    return 2;
  }
  int length = std::atoi(arguments[1]);
  auto mask = static_cast<std::uint32_t>(std::strtoul(arguments[2], nullptr, 0));
  ELEMENT *x = nullptr;
  ELEMENT *y = nullptr;
  void *scratch = nullptr;
  std::size_t bytes = 0;
  check(cudaMalloc(&x, length * sizeof(ELEMENT)));
  check(cudaMalloc(&y, length * sizeof(ELEMENT)));
  run(nullptr, bytes, x, y, length);
  check(cudaMalloc(&scratch, bytes));

  cudaEvent_t start, end;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
#if defined(SORT)
  constexpr int kBatch = 1;
#else
  constexpr int kBatch = 10;
#endif
  std::array<float, 11> samples;
  for (float &milliseconds : samples) {
    fill<<<length * sizeof(ELEMENT) / 1024, 256>>>(reinterpret_cast<std::uint32_t *>(x), mask);
    check(cudaEventRecord(start));
    for (int i = 0; i < kBatch; ++i)
      run(scratch, bytes, x, y, length);
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    check(cudaEventElapsedTime(&milliseconds, start, end));
  }
  std::sort(samples.begin(), samples.end());
  std::printf("%.9f\n", samples[samples.size() / 2] / 1e3 / kBatch);
}
