/* The C API of kernelc. docs/c-api.md is the guide.
 *
 * libkernelc and libkernelc-runtime export the same functions; link one or the other. In the
 * runtime, those that need the compiler fail with KC_ERROR_UNSUPPORTED.
 *
 * Errors   A function that can fail returns a kc_status, leaves its outputs unchanged on failure,
 *          and kc_last_error() then says why.
 * Handles  A function with a handle as its output gives the caller one reference. Release accepts
 *          NULL. Objects keep alive what they need, so handles can be released in any order, even
 *          while the device is still using them.
 * Strings  Are UTF-8. One that is returned lives as long as the object it came from.
 * Threads  Every handle but kc_options can be used from many threads at once.
 */

#ifndef KERNELC_KERNELC_H
#define KERNELC_KERNELC_H

#include <stddef.h>
#include <stdint.h>

#define KC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */

typedef struct kc_options kc_options;
typedef struct kc_type kc_type;
typedef struct kc_device kc_device;
typedef struct kc_buffer kc_buffer;
typedef struct kc_module kc_module;
typedef struct kc_kernel kc_kernel;
typedef struct kc_graph kc_graph;
typedef struct kc_blob kc_blob;
typedef struct kc_plan kc_plan;
typedef struct kc_thread kc_thread;

/* ---- Errors -------------------------------------------------------------------------------- */

/* status / 100 is its class, and the command line's exit status: 1 bad input or a failed check,
 * 2 bad usage, 3 the device is absent or cannot do this. */
typedef enum kc_status {
  KC_OK = 0,
  KC_ERROR_SOURCE = 100,        /* The message is whole diagnostics, "file:line:col: error: …". */
  KC_ERROR_ARGUMENT = 101,      /* An argument, a view or a kernel's name does not fit. */
  KC_ERROR_BUNDLE = 102,        /* Truncated, corrupt or from a newer version. */
  KC_ERROR_FILE = 103,          /* A file cannot be read. */
  KC_ERROR_CHECK = 104,         /* An assert failed, or the checker found a fault. */
  KC_ERROR_INTERNAL = 105,      /* A bug in kernelc. */
  KC_ERROR_INTERRUPTED = 106,   /* By kc_thread_interrupt(). The device stays usable. */
  KC_ERROR_USAGE = 200,         /* An unknown device, target or feature; a call out of order. */
  KC_ERROR_NO_DEVICE = 300,     /* The device is absent. */
  KC_ERROR_UNSUPPORTED = 301,   /* This device, target or library cannot do this. */
  KC_ERROR_OUT_OF_MEMORY = 302, /* The device stays usable. */
  KC_ERROR_DEVICE = 303         /* The driver failed, or the device was lost. */
} kc_status;

/* A message, with the parts that a tool needs in order to show it. Later versions may add fields at
 * the end. */
typedef struct kc_message_info {
  const char *text;
  int is_diagnostic;    /* Whether `text` has its own labels, such as "error:" or "warning:". */
  const char *location; /* "file:line:col" or "file", if `text` starts with that; else "". */
  const char *summary;  /* The first line of `text`, without location and label. */
} kc_message_info;

/* The message of this thread's latest failure, valid until its next one. */
KC_API const char *kc_last_error(void);
/* The same message with its parts, valid as long. Never NULL. */
KC_API const kc_message_info *kc_last_error_info(void);
/* "major.minor.patch". */
KC_API const char *kc_version(void);
/* 1 in libkernelc, 0 in libkernelc-runtime. */
KC_API int kc_has_compiler(void);

/* ---- Interrupting -------------------------------------------------------------------------- */

/* The calling thread. The result is valid until the thread ends. */
KC_API kc_thread *kc_thread_current(void);
/* Makes the launch or the wait that `thread` is in fail with KC_ERROR_INTERRUPTED. On cpu and ref
 * the kernel stops, and leaves its buffers partly written; elsewhere it runs on. Later calls are
 * not affected. Any thread or signal handler may call this. Stopping cpu installs a handler for
 * SIGURG, which passes that signal on to the one before. */
KC_API void kc_thread_interrupt(kc_thread *thread);

/* ---- Options ------------------------------------------------------------------------------- */

/* One set of options serves every call that takes one. Each call copies those that concern it, and
 * accepts NULL for the defaults. A kernel starts from the options of its module. */
KC_API kc_status kc_options_create(kc_options **options);
KC_API void kc_options_release(kc_options *options);

/* Modules and kernels: gives the generic parameter `name`, as -D does. */
KC_API kc_status kc_options_define(kc_options *options, const char *name, const char *value);

/* Sets one option by name.
 *   "fp"       modules, kernels    "fast", "precise" or "exact", for kernels without @fp
 *   "remarks"  modules, kernels    "1" reports slow paths to the message handler
 *   "include"  modules             adds a folder in which imports are looked for
 *   "imports"  modules             "all", or "std" to keep the source from importing any file
 *   "cache"    modules             "0" turns the caches of compiled code and tuned results off
 *   "arch"     compiling, devices  the processor to compile for, such as "sm_90" or "x86-64-v2"
 *   "without"  compiling, devices  adds features to hide, separated by commas
 *   "check"    devices             "1" runs `ref` as a sanitizer; "auto" then means `ref`
 *   "threads"  devices             workers on cpu and wasm; "0" is one for each core
 *   "tolerance"  tuned results     how far a winner's floats may be from those of the defaults */
KC_API kc_status kc_options_set(kc_options *options, const char *name, const char *value);

/* The features that "without" takes; NULL past the last. */
KC_API const char *kc_feature_name(size_t index);

typedef enum kc_message_kind {
  KC_MESSAGE_PRINT,   /* One line from a kernel's print(), without a newline. */
  KC_MESSAGE_WARNING, /* From the compiler or a driver. */
  KC_MESSAGE_REMARK
} kc_message_kind;

typedef void (*kc_message_handler)(kc_message_kind kind, const char *text, void *user);

/* Modules, kernels and devices. The handler runs on the thread whose call caused the message, and
 * must not call this API. Without one, print() writes to stdout and the rest is dropped. */
KC_API void kc_options_on_message(kc_options *options, kc_message_handler handler, void *user);

typedef void (*kc_message_info_handler)(kc_message_kind kind, const kc_message_info *info,
                                        void *user);

/* The same, for a handler that gets each message with its parts. Either call replaces the other's
 * handler. */
KC_API void kc_options_on_message_info(kc_options *options, kc_message_info_handler handler,
                                       void *user);

/* ---- Types --------------------------------------------------------------------------------- */

typedef enum kc_type_kind {
  KC_TYPE_BOOL,
  KC_TYPE_SIGNED,
  KC_TYPE_UNSIGNED,
  KC_TYPE_FLOAT,
  KC_TYPE_VECTOR,
  KC_TYPE_ARRAY,
  KC_TYPE_STRUCT
} kc_type_kind;

/* Reads "bf16", "f32x4", "vec<f32,4>", "[32]i8" or "Q8Block{scale:f16,q:[32]i8}". Types live for
 * ever, and equal types are the same pointer. */
KC_API kc_status kc_type_parse(const char *text, const kc_type **type);
KC_API const char *kc_type_name(const kc_type *type);
KC_API kc_type_kind kc_type_kind_of(const kc_type *type);
/* The size in memory: 4 for i4, 8 for bool. */
KC_API uint64_t kc_type_bits(const kc_type *type);
/* The lanes of a vector, elements of an array or fields of a struct; 0 for a scalar. */
KC_API uint32_t kc_type_member_count(const kc_type *type);
/* One of those, or NULL past the last. `name` ("" unless a field) and `bit_offset` may be NULL. */
KC_API const kc_type *kc_type_member(const kc_type *type, uint32_t index, const char **name,
                                     uint64_t *bit_offset);

/* The language's casts between f64 and the bits of a scalar float type, on the host. */
KC_API uint64_t kc_float_encode(const kc_type *type, double value);
KC_API double kc_float_decode(const kc_type *type, uint64_t bits);

/* ---- Devices ------------------------------------------------------------------------------- */

/* Later versions may add fields at the end. */
typedef struct kc_device_info {
  const char *name;        /* "vulkan" for a driver's best device, then "vulkan:1" and so on. */
  const char *description; /* The hardware's name; "" if absent. */
  const char *absent;      /* Why it cannot be opened, or NULL if it can. */
  const char *target;      /* The code that it runs; "" if absent. */
  const char *arch;
  const char *features; /* Separated by commas. */
  int is_gpu;           /* 0 for the processor, also behind a GPU API. */
  uint32_t max_group_size;
  uint32_t max_shared_bytes;
  uint64_t max_view_bytes;          /* The longest view that a kernel can be given. */
  const char *const *feature_names; /* The same as `features`, one by one. */
  size_t feature_count;
} kc_device_info;

/* Calls `visit` for every device, and once for each driver that has none. */
KC_API kc_status kc_device_list(void (*visit)(const kc_device_info *info, void *user), void *user);

/* Opens "cuda", "vulkan", "opencl", "webgpu", "cpu", "wasm" or "ref", with an optional ":N", or the
 * fastest one for "auto". Each handle has its own in-order queue. */
KC_API kc_status kc_device_open(const char *name, const kc_options *options, kc_device **device);
/* Opens the fastest device that can run all of `kernels`, whose types must be known. */
KC_API kc_status kc_device_open_for(kc_kernel *const *kernels, size_t count,
                                    const kc_options *options, kc_device **device);
KC_API void kc_device_retain(kc_device *device);
KC_API void kc_device_release(kc_device *device);
KC_API const kc_device_info *kc_device_get_info(const kc_device *device);

/* Waits for everything queued so far, and reports a failure of any of it. */
KC_API kc_status kc_device_finish(kc_device *device);

/* Measures, on the device's clock, the work queued between the two calls. The second waits. */
KC_API kc_status kc_device_timer_start(kc_device *device);
KC_API kc_status kc_device_timer_stop(kc_device *device, double *seconds);

/* cuda: queues later work on the caller's CUstream, after what is queued already. The stream must
 * be of the device's primary context, and live until it is replaced. NULL is CUDA's legacy default
 * stream, which a device starts with. */
KC_API kc_status kc_device_set_stream(kc_device *device, void *stream);

/* ---- Buffers ------------------------------------------------------------------------------- */

/* A buffer is a typed view of device memory, with a size and a stride for each of its dimensions.
 * Strides count elements, and may be negative or 0. A view is dense if it is row-major with no
 * gaps. Host data is always dense; 4-bit elements go two to a byte, and the view's first is in the
 * low half of the first byte. */

#define KC_MAX_RANK 6

/* `length` elements of zero bits, in one dimension. */
KC_API kc_status kc_buffer_allocate(kc_device *device, const kc_type *type, uint64_t length,
                                    kc_buffer **buffer);
/* Uses the caller's memory with no copy: a host pointer on cpu and ref, a CUdeviceptr on cuda.
 * Once no view, graph or launch needs it, `release(user)` is called, unless it is NULL or this call
 * failed. Without `release` nothing waits: keep the memory until its launches have run.
 * For an array with strides, borrow all from its lowest element to its highest, and then call
 * kc_buffer_strided(). */
KC_API kc_status kc_buffer_borrow(kc_device *device, const kc_type *type, uint64_t length,
                                  void *address, void (*release)(void *user), void *user,
                                  kc_buffer **buffer);
/* Elements [begin, end) of the same memory, in one dimension. The buffer must be dense, or have
 * only one dimension itself. */
KC_API kc_status kc_buffer_slice(const kc_buffer *buffer, uint64_t begin, uint64_t end,
                                 kc_buffer **slice);
/* The same bits as elements of `type`, whose size must divide them and alignment suit them. The
 * last dimension needs a stride of 1, and changes its size. If that leaves one vector, array or
 * struct in each row, the dimension is dropped: (N, 3) of f32 gives (N) of f32x3. A dense buffer
 * whose rows do not divide is viewed in one dimension. */
KC_API kc_status kc_buffer_view(const kc_buffer *buffer, const kc_type *type, kc_buffer **view);
/* The elements of a dense buffer, with `rank` sizes whose product is its length. */
KC_API kc_status kc_buffer_reshape(const kc_buffer *buffer, const uint64_t *shape, uint32_t rank,
                                   kc_buffer **view);
/* Every `step`th index of [begin, end) in one dimension: upward from `begin`, or for a negative
 * step downward from `end` - 1. */
KC_API kc_status kc_buffer_narrow(const kc_buffer *buffer, uint32_t dimension, uint64_t begin,
                                  uint64_t end, int64_t step, kc_buffer **view);
/* The elements that have `index` in one dimension, which is dropped. Another must remain. */
KC_API kc_status kc_buffer_select(const kc_buffer *buffer, uint32_t dimension, uint64_t index,
                                  kc_buffer **view);
/* The same elements, with two dimensions exchanged. */
KC_API kc_status kc_buffer_transpose(const kc_buffer *buffer, uint32_t first, uint32_t second,
                                     kc_buffer **view);
/* Any view that stays between the buffer's lowest element and its highest. Its first element, the
 * one whose indices are all 0, lies `offset` elements past the buffer's first. */
KC_API kc_status kc_buffer_strided(const kc_buffer *buffer, int64_t offset, const uint64_t *shape,
                                   const int64_t *strides, uint32_t rank, kc_buffer **view);
KC_API void kc_buffer_retain(kc_buffer *buffer);
KC_API void kc_buffer_release(kc_buffer *buffer);

KC_API const kc_type *kc_buffer_type(const kc_buffer *buffer);
/* The number of elements, which is the product of the sizes. */
KC_API uint64_t kc_buffer_length(const kc_buffer *buffer);
/* Of those elements, without any gaps, and rounded up to whole bytes. */
KC_API uint64_t kc_buffer_bytes(const kc_buffer *buffer);
/* From 1 to KC_MAX_RANK. */
KC_API uint32_t kc_buffer_rank(const kc_buffer *buffer);
/* Each gives kc_buffer_rank() numbers, which live as long as the buffer. */
KC_API const uint64_t *kc_buffer_shape(const kc_buffer *buffer);
KC_API const int64_t *kc_buffer_strides(const kc_buffer *buffer);
KC_API int kc_buffer_is_dense(const kc_buffer *buffer);
/* Not a new reference. */
KC_API kc_device *kc_buffer_device(const kc_buffer *buffer);
/* The first element's address on cpu, ref and cuda; else NULL. */
KC_API void *kc_buffer_address(const kc_buffer *buffer);

/* These are ordered with launches, and touch nothing outside the view. `bytes` must equal
 * kc_buffer_bytes(). A write has copied its source when it returns; a read waits. A view that
 * overlaps itself, as with a stride of 0, can only be read. */
KC_API kc_status kc_buffer_write(kc_buffer *buffer, const void *data, uint64_t bytes);
KC_API kc_status kc_buffer_read(const kc_buffer *buffer, void *data, uint64_t bytes);
/* The two must have the same device, type and shape, or if both are dense the same length. They
 * may overlap. */
KC_API kc_status kc_buffer_copy(kc_buffer *to, const kc_buffer *from);
/* Sets every element to the one at `element`, or to zero bits if that is NULL. */
KC_API kc_status kc_buffer_fill(kc_buffer *buffer, const void *element);

/* ---- Modules ------------------------------------------------------------------------------- */

/* Loads a bundle, or with the compiler .kc source or IR. A bundle is known by its first bytes, and
 * IR by a name that ends in ".mlir". `name` (may be NULL) appears in messages, and imports are
 * looked for beside it. The data is copied. A bundle is code: trust it like a shared library. */
KC_API kc_status kc_module_load(const void *data, size_t bytes, const char *name,
                                const kc_options *options, kc_module **module);
/* A path such as "std/sort.kc" that names no file gives that standard file. */
KC_API kc_status kc_module_load_file(const char *path, const kc_options *options,
                                     kc_module **module);
KC_API void kc_module_retain(kc_module *module);
KC_API void kc_module_release(kc_module *module);

KC_API int kc_module_is_bundle(const kc_module *module);
KC_API size_t kc_module_kernel_count(const kc_module *module);
/* NULL past the last. */
KC_API const char *kc_module_kernel_name(const kc_module *module, size_t index);
/* The path of each file that was read for an import, however indirect; NULL past the last. Standard
 * files are built in, and not among them. */
KC_API const char *kc_module_import_path(const kc_module *module, size_t index);

/* ---- Kernels ------------------------------------------------------------------------------- */

/* Finds "quantize", or "quantize<f32,bf16>", or for NULL the module's only kernel. Generic
 * parameters that neither the name nor the options give are deduced at each launch. */
KC_API kc_status kc_module_get_kernel(kc_module *module, const char *name,
                                      const kc_options *options, kc_kernel **kernel);
/* The same kernel with more definitions or another mode. */
KC_API kc_status kc_kernel_configure(kc_kernel *kernel, const kc_options *options,
                                     kc_kernel **configured);
/* Deduces generic parameters now, from one type for each parameter (a buffer's element type), or
 * NULL where it is not known; `types` itself may be NULL. Every type of the result is known. */
KC_API kc_status kc_kernel_specialize(kc_kernel *kernel, const kc_type *const *types, size_t count,
                                      kc_kernel **instance);
KC_API void kc_kernel_retain(kc_kernel *kernel);
KC_API void kc_kernel_release(kc_kernel *kernel);

/* "quantize", or once it is specialised "quantize<f32,bf16>". */
KC_API const char *kc_kernel_name(const kc_kernel *kernel);
/* "fast", "precise" or "exact" once it is specialised, else NULL. */
KC_API const char *kc_kernel_mode(const kc_kernel *kernel);

/* The kinds of float arithmetic, by what is promised of their bits. Copies, conversions and
 * comparisons are not among them. */
typedef enum kc_float_use {
  KC_FLOAT_EXACT = 1,       /* Any, in mode exact. */
  KC_FLOAT_PRECISE = 2,     /* What IEEE 754 defines to the last bit, in mode precise. */
  KC_FLOAT_APPROXIMATE = 4, /* Math functions, mul_add and tile_mma, in mode precise. */
  KC_FLOAT_FAST = 8,        /* Any, in mode fast. */
  KC_FLOAT_ATOMIC_SUMS = 16 /* Sums in an order that the device picks, in any mode. */
} kc_float_use;

/* Gives the kc_float_use bits of all that the kernel does on `device`, in its functions and in the
 * steps of a recipe too. Its types must be known, or have defaults. A bundle does not record this,
 * and fails with KC_ERROR_UNSUPPORTED. */
KC_API kc_status kc_kernel_float_use(kc_kernel *kernel, kc_device *device, uint32_t *use);

typedef enum kc_parameter_kind {
  KC_PARAMETER_VALUE,
  KC_PARAMETER_BUFFER,
  KC_PARAMETER_MUTABLE_BUFFER
} kc_parameter_kind;

/* Later versions may add fields at the end. */
typedef struct kc_parameter {
  const char *name;
  kc_parameter_kind kind;
  const kc_type *type;     /* Of the value or the elements; NULL while it has to be deduced. */
  const char *declared;    /* That type as the source has it, such as "S" or "vec<T,4>". */
  uint32_t declared_lanes; /* 4 for "vec<T,4>"; 0 unless it is such a vector, of that many lanes. */
  uint32_t rank;           /* Of a tensor; 0 for a value or a flat buffer. */
  const char *const *dimensions; /* `rank` of them: "m", "3", or until specialised "N * 2". */
  const char *default_value;     /* As the source has it; NULL if there is none. */
} kc_parameter;

KC_API size_t kc_kernel_parameter_count(const kc_kernel *kernel);
/* NULL past the last. */
KC_API const kc_parameter *kc_kernel_parameter(const kc_kernel *kernel, size_t index);

/* A generic parameter. Later versions may add fields at the end. */
typedef struct kc_generic {
  const char *name;
  const char *default_value; /* As the source has it; NULL if there is none. */
  const char *given;         /* By the kernel's name or its options; NULL if neither does. */
} kc_generic;

/* NULL past the last. */
KC_API const kc_generic *kc_kernel_generic(const kc_kernel *kernel, size_t index);

/* ---- Launching ----------------------------------------------------------------------------- */

typedef enum kc_argument_kind {
  KC_ARGUMENT_BUFFER,
  KC_ARGUMENT_BYTES, /* A value of exactly `type`, or if that is NULL of the parameter's type. */
  /* A number takes the parameter's type: an integer must fit, and a float is rounded once. Its own
   * `type` (by default i32, u32 or f32) counts only if nothing else decides a generic. */
  KC_ARGUMENT_INT,
  KC_ARGUMENT_UINT,
  KC_ARGUMENT_FLOAT,
  KC_ARGUMENT_DEFAULT /* The parameter's default value. */
} kc_argument_kind;

typedef struct kc_argument {
  kc_argument_kind kind;
  const kc_type *type;
  union {
    const kc_buffer *buffer;
    const void *bytes;
    int64_t i;
    uint64_t u;
    double f;
  } as;
} kc_argument;

/* Queues a launch, compiling the kernel for these arguments if this is their first use. `device`
 * may be NULL for that of the buffers. `grid` is three sizes, or NULL for the kernel's default.
 * Arguments at the end may be left out if their parameters have defaults. A kernel that prints or
 * asserts is waited for, and so is the check of a tuned one at new sizes. */
KC_API kc_status kc_kernel_launch(kc_kernel *kernel, kc_device *device,
                                  const kc_argument *arguments, size_t count, const uint32_t *grid);
/* Checks and compiles as that launch would, and runs nothing. */
KC_API kc_status kc_kernel_prepare(kc_kernel *kernel, kc_device *device,
                                   const kc_argument *arguments, size_t count,
                                   const uint32_t *grid);

/* ---- Tuning -------------------------------------------------------------------------------- */

/* docs/tuning.md is the guide. Each takes a kernel whose types are known, or have defaults. Of
 * `constants`, only the definitions and "tolerance" are read. */

/* The kernel with other values, or for NULL the same values, for constants that it was not given.
 * No tuned result applies to a candidate. Fails with KC_ERROR_USAGE for a name that cannot be
 * tuned, and with KC_ERROR_ARGUMENT if the values change the type of a parameter. */
KC_API kc_status kc_kernel_candidate(kc_kernel *kernel, const kc_options *constants,
                                     kc_kernel **candidate);
/* Stores in the cache folder that launches on devices like this one should use that candidate,
 * at sizes where they find that it gives the results of the defaults. NULL forgets it. Fails with
 * KC_ERROR_UNSUPPORTED if the cache is off, or if the kernel promises exact results. */
KC_API kc_status kc_kernel_set_tuned(kc_kernel *kernel, kc_device *device,
                                     const kc_options *constants);
/* The stored candidate that launches on `device` try, or else the specialised kernel itself. */
KC_API kc_status kc_kernel_get_tuned(kc_kernel *kernel, kc_device *device, kc_kernel **tuned);

/* ---- Standard kernels ---------------------------------------------------------------------- */

/* Finds "sort", "reduce_sum<f32>" or another kernel of docs/standard-kernels.md. It needs the
 * compiler; without one, put the kernel in a bundle. */
KC_API kc_status kc_std_kernel(const char *name, kc_kernel **kernel);
/* Launches that kernel on the device of its buffers. */
KC_API kc_status kc_std_launch(const char *name, const kc_argument *arguments, size_t count);

/* ---- Graphs -------------------------------------------------------------------------------- */

/* Between these two calls, this thread's launches, copies and fills on `device` are recorded and
 * not run. A graph fixes scalars, grids and views, and reads the buffers afresh at each replay.
 * Reads and writes are not recorded, and are refused on memory that the recording uses. Ending
 * with `graph` NULL discards the recording. */
KC_API kc_status kc_graph_begin(kc_device *device);
KC_API kc_status kc_graph_end(kc_device *device, kc_graph **graph);
/* Queues one replay. */
KC_API kc_status kc_graph_launch(kc_graph *graph);
KC_API void kc_graph_retain(kc_graph *graph);
KC_API void kc_graph_release(kc_graph *graph);

/* ---- Compiling ahead of time --------------------------------------------------------------- */

/* "ptx", "spirv" and so on; NULL past the last. */
KC_API const char *kc_target_name(size_t index);

typedef enum kc_output {
  KC_OUTPUT_CODE,     /* The target's plain code. */
  KC_OUTPUT_ASSEMBLY, /* The same as text. */
  KC_OUTPUT_LLVM,     /* LLVM IR, for the targets that go through it. */
  KC_OUTPUT_IR        /* What kc_module_load reads as ".mlir"; `target` is ignored. */
} kc_output;

/* Compiles a kernel whose types are known, or have defaults. */
KC_API kc_status kc_kernel_compile(kc_kernel *kernel, const char *target, kc_output output,
                                   const kc_options *options, kc_blob **code);
/* Makes a bundle of such kernels, for `targets` separated by commas. */
KC_API kc_status kc_bundle_build(kc_kernel *const *kernels, size_t count, const char *targets,
                                 const kc_options *options, kc_blob **bundle);

/* What a recipe does on `target`, for the device that kc_kernel_compile() assumes with the same
 * options. Gives NULL for a kernel that is no recipe. */
KC_API kc_status kc_kernel_plan(kc_kernel *kernel, const char *target, const kc_options *options,
                                kc_plan **plan);
/* Its scratch buffers and steps as lines of text, after those of the recipes that it launches. */
KC_API const char *kc_plan_text(const kc_plan *plan);
/* Each kernel that it launches, however indirectly, for kc_kernel_compile(); NULL past the last.
 * Not a new reference. `name` (may be NULL) gets what the text calls it, which no other shares. */
KC_API kc_kernel *kc_plan_kernel(const kc_plan *plan, size_t index, const char **name);
KC_API void kc_plan_release(kc_plan *plan);

/* Followed in memory by a NUL. */
KC_API const void *kc_blob_data(const kc_blob *blob);
KC_API size_t kc_blob_size(const kc_blob *blob);
KC_API void kc_blob_release(kc_blob *blob);

/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif
