/* Timing, verifying and tuning a kernel: what the commands bench, verify and tune are built on.
 * docs/c-api.md is the guide, and the rules at the top of kernelc.h hold here too.
 *
 * Each of the three takes the arguments of kc_kernel_launch(), and only reads their buffers. Every
 * launch runs on fresh copies of the `mut` ones, and prints nothing. They wait for the device, and
 * so fail with KC_ERROR_USAGE while a graph is recorded or captured. kc_thread_interrupt() ends
 * them. A reference or a search keeps its buffers alive, and reads them in its later calls, so do
 * not write them meanwhile. Only one thread at a time may use it.
 */

#ifndef KERNELC_MEASURE_H
#define KERNELC_MEASURE_H

#include "kernelc/kernelc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */

typedef struct kc_reference kc_reference;
typedef struct kc_search kc_search;

/* ---- Timing -------------------------------------------------------------------------------- */

typedef struct kc_timing {
  /* For one launch, on the device's clock. */
  double median_seconds, min_seconds, max_seconds;
  size_t samples;
  uint64_t bytes;    /* Of all the buffers, each counted once for each parameter. */
  kc_kernel *kernel; /* What ran: the instance, or its tuned winner. Not a new reference. */
} kc_timing;

/* Times that launch, after a warm-up and for about 0.3 seconds. The copying is not counted. */
KC_API kc_status kc_kernel_bench(kc_kernel *kernel, kc_device *device, const kc_argument *arguments,
                                 size_t count, const uint32_t *grid, kc_timing *timing);

/* ---- Verifying ----------------------------------------------------------------------------- */

typedef enum kc_verdict {
  KC_VERDICT_PENDING, /* A search has not come to it. */
  KC_VERDICT_OK,
  KC_VERDICT_WRONG,  /* Its results differ, or as a candidate it fails an assert. */
  KC_VERDICT_SKIPPED /* A candidate does not compile, or is refused. */
} kc_verdict;

/* Later versions may add fields at the end. */
typedef struct kc_outcome {
  kc_verdict verdict;
  const char *text;         /* How close the results are; unless it is ok, why not. */
  double passing_tolerance; /* If floats are wrong by no more than roundings, one that would pass
                               them; else 0. */
} kc_outcome;

/* Runs that launch on the interpreter, and keeps its results. The buffers may be on any one device.
 * `options` gives "tolerance", and those of the interpreter as a device. */
KC_API kc_status kc_reference_create(kc_kernel *kernel, kc_device *device,
                                     const kc_argument *arguments, size_t count,
                                     const uint32_t *grid, const kc_options *options,
                                     kc_reference **reference);
/* Runs it on `device`, which may be any, and compares. Results that differ are no failure of this
 * call. The outcome is valid until the next one. */
KC_API kc_status kc_reference_compare(kc_reference *reference, kc_device *device,
                                      const kc_outcome **outcome);
KC_API void kc_reference_release(kc_reference *reference);

/* ---- Tuning -------------------------------------------------------------------------------- */

/* A constant, and the values to try for it, written as for kc_options_define(). */
typedef struct kc_axis {
  const char *name;
  const char *const *values;
  size_t value_count;
} kc_axis;

/* Later versions may add fields at the end. */
typedef struct kc_candidate {
  const char *label; /* "ROWS=4 TILE=8", or "defaults". */
  const char *const *names;
  const char *const *values;
  size_t constant_count;
  double seconds; /* For one launch; 0 if it was not timed. */
  kc_outcome outcome;
} kc_candidate;

/* Later versions may add fields at the end. */
typedef struct kc_search_info {
  kc_kernel *kernel; /* The instance that is tuned. Not a new reference. */
  /* Step i checks and times candidate i. The steps after those time the fastest again. */
  size_t step_count, steps_done;
  const kc_candidate *winner; /* NULL until the last step is done. It may be the defaults. */
} kc_search_info;

/* Starts a search for the shape of these arguments, whose only candidate so far is the defaults.
 * `options` gives "tolerance". */
KC_API kc_status kc_search_create(kc_kernel *kernel, kc_device *device,
                                  const kc_argument *arguments, size_t count,
                                  const kc_options *options, kc_search **search);
/* Before the first step, adds every combination of these values that it lacks; the last axis
 * changes fastest. Fails with KC_ERROR_USAGE for a name that cannot be tuned, and past 4,096. */
KC_API kc_status kc_search_add(kc_search *search, const kc_axis *axes, size_t count);
/* In place of the steps: if a result for just this shape is stored, makes that the winner. */
KC_API kc_status kc_search_recall(kc_search *search);
/* Takes the next step. A fault of a candidate only rules that out, and the step after them fails
 * with KC_ERROR_CHECK if none is left. A step that was interrupted can be taken again. */
KC_API kc_status kc_search_step(kc_search *search);
/* Stores the winner for launches of this shape. Fails as kc_kernel_set_tuned() does. */
KC_API kc_status kc_search_store(kc_search *search);
/* Both results live as long as the search, and follow it. */
KC_API const kc_search_info *kc_search_get_info(const kc_search *search);
/* The defaults come first. NULL past the last. */
KC_API const kc_candidate *kc_search_candidate(const kc_search *search, size_t index);
KC_API void kc_search_release(kc_search *search);

/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif
