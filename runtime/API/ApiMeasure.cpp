// The C API of measure.h: timing, verifying and tuning.

#include "Api.h"
#include "Measure/Reference.h"
#include "Measure/Search.h"
#include "Measure/Timing.h"

using namespace kernelc;

namespace {

constexpr std::chrono::milliseconds kBenchBudget(300);

} // namespace

kc_status kc_kernel_bench(kc_kernel *kernel, kc_device *device, const kc_argument *arguments,
                          size_t count, const uint32_t *grid, kc_timing *timing) {
  return guard([&] {
    kc_timing &result = KC_REQUIRED(timing);
    Call call(KC_REQUIRED(kernel), device, arrayOf(arguments, count, "arguments"), grid);
    Kernel &launched = call.chooseKernel();
    std::vector<double> samples = sampleTimes(call, launched, kBenchBudget);
    result = {.median_seconds = medianOf(samples),
              .min_seconds = samples.front(),
              .max_seconds = samples.back(),
              .samples = samples.size(),
              .bytes = call.bytes(),
              .kernel = &launched};
  });
}

kc_status kc_reference_create(kc_kernel *kernel, kc_device *device, const kc_argument *arguments,
                              size_t count, const uint32_t *grid, const kc_options *options,
                              kc_reference **reference) {
  return guard([&] {
    kc_reference *&result = KC_REQUIRED(reference);
    result = new kc_reference(KC_REQUIRED(kernel), device, arrayOf(arguments, count, "arguments"),
                              grid, optionsOrDefault(options));
  });
}

kc_status kc_reference_compare(kc_reference *reference, kc_device *device,
                               const kc_outcome **outcome) {
  return guard([&] {
    const kc_outcome *&result = KC_REQUIRED(outcome);
    result = &KC_REQUIRED(reference).compare(KC_REQUIRED(device));
  });
}

void kc_reference_release(kc_reference *reference) {
  if (reference && !reference->given.device->mutex.isLostToFork())
    delete reference;
}

kc_status kc_search_create(kc_kernel *kernel, kc_device *device, const kc_argument *arguments,
                           size_t count, const kc_options *options, kc_search **search) {
  return guard([&] {
    kc_search *&result = KC_REQUIRED(search);
    result = new kc_search(KC_REQUIRED(kernel), device, arrayOf(arguments, count, "arguments"),
                           optionsOrDefault(options).tolerance);
  });
}

kc_status kc_search_add(kc_search *search, const kc_axis *axes, size_t count) {
  return guard([&] {
    for (const kc_axis &axis : arrayOf(axes, count, "axes")) {
      required(axis.name, "name");
      for (const char *value : arrayOf(axis.values, axis.value_count, "values"))
        KC_REQUIRED(value);
    }
    KC_REQUIRED(search).add({axes, count});
  });
}

kc_status kc_search_recall(kc_search *search) {
  return guard([&] { KC_REQUIRED(search).recall(); });
}

kc_status kc_search_step(kc_search *search) {
  return guard([&] { KC_REQUIRED(search).step(); });
}

kc_status kc_search_store(kc_search *search) {
  return guard([&] { KC_REQUIRED(search).store(); });
}

const kc_search_info *kc_search_get_info(const kc_search *search) { return &search->info; }

const kc_candidate *kc_search_candidate(const kc_search *search, size_t index) {
  return search->candidate(index);
}

void kc_search_release(kc_search *search) {
  if (search && !search->call.device->mutex.isLostToFork())
    delete search;
}
