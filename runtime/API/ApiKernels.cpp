// The C API: modules, kernels, launches and compiling ahead of time.

#include "ABI/Names.h"
#include "Api.h"
#include "Launch/Kernel.h"
#include "Launch/Launch.h"
#include "Launch/PlanListing.h"
#include "Launch/Tuning.h"
#include "System/System.h"

using namespace kernelc;

struct kc_blob {
  std::string bytes;
};

namespace {

std::vector<const Kernel *> instancesOf(kc_kernel *const *kernels, std::size_t count) {
  std::vector<const Kernel *> instances;
  for (Kernel *kernel : arrayOf(kernels, count, "kernels"))
    instances.push_back(&KC_REQUIRED(kernel).specialize({}));
  return instances;
}

Kernel *retained(Kernel &kernel) {
  kernel.module.retain();
  return &kernel;
}

/// One for the process, so that it compiles each instance once.
Kernel &standardKernel(const char *name) {
  if (!linkedCompiler())
    fail(KC_ERROR_UNSUPPORTED, "standard kernel '{}' needs the compiler, libkernelc, or a bundle",
         {name});
  static auto *const kModule =
      new kc_module(R"(import "std/all.kc"; import "std/matmul.kc";)", "<std>", {});
  return kModule->findKernel(name, {}, nullptr);
}

} // namespace

kc_status kc_device_open_for(kc_kernel *const *kernels, size_t count, const kc_options *options,
                             kc_device **device) {
  return guard([&] {
    Device *&result = KC_REQUIRED(device);
    result = openFastestDevice(instancesOf(kernels, count), optionsOrDefault(options));
  });
}

kc_status kc_module_load(const void *data, size_t bytes, const char *name,
                         const kc_options *options, kc_module **module) {
  return guard([&] {
    kc_module *&result = KC_REQUIRED(module);
    std::span contents = arrayOf(static_cast<const char *>(data), bytes, "data");
    result = new kc_module({contents.data(), bytes}, name ? name : "<memory>",
                           optionsOrDefault(options));
  });
}

kc_status kc_module_load_file(const char *path, const kc_options *options, kc_module **module) {
  return guard([&] {
    kc_module *&result = KC_REQUIRED(module);
    std::string_view name = &KC_REQUIRED(path);
    bool isStandard = name.starts_with("std/") && name.ends_with(".kc") &&
                      name.find_first_of("\"\\\n") == std::string_view::npos && !fileExists(path);
    std::string contents = isStandard ? format("import \"{}\";", {name}) : readFile(path);
    result = new kc_module(contents, path, optionsOrDefault(options));
  });
}

void kc_module_retain(kc_module *module) { module->retain(); }

void kc_module_release(kc_module *module) {
  if (module)
    module->release();
}

int kc_module_is_bundle(const kc_module *module) { return module->isBundle; }

size_t kc_module_kernel_count(const kc_module *module) { return module->source->kernels.size(); }

const char *kc_module_kernel_name(const kc_module *module, size_t index) {
  const std::vector<KernelInfo> &kernels = module->source->kernels;
  return index < kernels.size() ? kernels[index].name.c_str() : nullptr;
}

const char *kc_module_import_path(const kc_module *module, size_t index) {
  const std::vector<std::string> &paths = module->source->importPaths;
  return index < paths.size() ? paths[index].c_str() : nullptr;
}

kc_status kc_module_get_kernel(kc_module *module, const char *name, const kc_options *options,
                               kc_kernel **kernel) {
  return guard([&] {
    Kernel *&result = KC_REQUIRED(kernel);
    kc_module &owner = KC_REQUIRED(module);
    result = retained(owner.findKernel(name ? name : "", owner.options, options));
  });
}

kc_status kc_kernel_configure(kc_kernel *kernel, const kc_options *options,
                              kc_kernel **configured) {
  return guard([&] {
    Kernel *&result = KC_REQUIRED(configured);
    const Kernel &base = KC_REQUIRED(kernel);
    result = retained(base.module.findKernel(base.name(), base.options, options));
  });
}

kc_status kc_kernel_specialize(kc_kernel *kernel, const kc_type *const *types, size_t count,
                               kc_kernel **instance) {
  return guard([&] {
    Kernel *&result = KC_REQUIRED(instance);
    Kernel &generic = KC_REQUIRED(kernel);
    if (types && count)
      generic.checkArgumentCount(count);
    result = retained(generic.specialize({types, types ? count : 0}));
  });
}

void kc_kernel_retain(kc_kernel *kernel) { kernel->module.retain(); }

void kc_kernel_release(kc_kernel *kernel) {
  if (kernel)
    kernel->module.release();
}

const char *kc_kernel_name(const kc_kernel *kernel) { return kernel->name().c_str(); }

const char *kc_kernel_mode(const kc_kernel *kernel) {
  return kernel->instance ? nameOf(kernel->instance->signature.mode) : nullptr;
}

kc_status kc_kernel_float_use(kc_kernel *kernel, kc_device *device, uint32_t *use) {
  return guard([&] {
    uint32_t &result = KC_REQUIRED(use);
    const Instance &instance = *KC_REQUIRED(kernel).specialize({}).instance;
    result = instance.behaviorOn(KC_REQUIRED(device).driver->info.capabilities).floatUse;
  });
}

size_t kc_kernel_parameter_count(const kc_kernel *kernel) { return kernel->parameters.size(); }

const kc_parameter *kc_kernel_parameter(const kc_kernel *kernel, size_t index) {
  return index < kernel->parameters.size() ? &kernel->parameters[index] : nullptr;
}

const kc_generic *kc_kernel_generic(const kc_kernel *kernel, size_t index) {
  return index < kernel->generics.size() ? &kernel->generics[index] : nullptr;
}

kc_status kc_kernel_launch(kc_kernel *kernel, kc_device *device, const kc_argument *arguments,
                           size_t count, const uint32_t *grid) {
  return guard([&] {
    launch(KC_REQUIRED(kernel), device, arrayOf(arguments, count, "arguments"), grid,
           LaunchAction::Run);
  });
}

kc_status kc_kernel_prepare(kc_kernel *kernel, kc_device *device, const kc_argument *arguments,
                            size_t count, const uint32_t *grid) {
  return guard([&] {
    launch(KC_REQUIRED(kernel), device, arrayOf(arguments, count, "arguments"), grid,
           LaunchAction::Prepare);
  });
}

kc_status kc_kernel_candidate(kc_kernel *kernel, const kc_options *constants,
                              kc_kernel **candidate) {
  return guard([&] {
    Kernel *&result = KC_REQUIRED(candidate);
    const Kernel &instance = KC_REQUIRED(kernel).specialize({});
    result = retained(instance.candidate(optionsOrDefault(constants).definitions));
  });
}

kc_status kc_kernel_set_tuned(kc_kernel *kernel, kc_device *device, const kc_options *constants) {
  return guard([&] {
    Options given = optionsOrDefault(constants);
    const Kernel &instance = KC_REQUIRED(kernel).specialize({});
    if (given.definitions.empty())
      forgetTuned(instance, KC_REQUIRED(device));
    else
      storeTuned(instance, KC_REQUIRED(device), {given.definitions, given.tolerance});
  });
}

kc_status kc_kernel_get_tuned(kc_kernel *kernel, kc_device *device, kc_kernel **tuned) {
  return guard([&] {
    Kernel *&result = KC_REQUIRED(tuned);
    Kernel &instance = KC_REQUIRED(kernel).specialize({});
    std::scoped_lock lock(KC_REQUIRED(device).mutex);
    Winners *winners = instance.isTunable ? device->tunedFor(instance) : nullptr;
    Winner *found = winners ? winners->forAnyShape(instance, *device) : nullptr;
    result = retained(found ? found->kernel : instance);
  });
}

kc_status kc_std_kernel(const char *name, kc_kernel **kernel) {
  return guard([&] {
    Kernel *&result = KC_REQUIRED(kernel);
    result = retained(standardKernel(&KC_REQUIRED(name)));
  });
}

kc_status kc_std_launch(const char *name, const kc_argument *arguments, size_t count) {
  return guard([&] {
    launch(standardKernel(&KC_REQUIRED(name)), nullptr, arrayOf(arguments, count, "arguments"),
           nullptr, LaunchAction::Run);
  });
}

const char *kc_target_name(size_t index) {
  const Compiler *compiler = linkedCompiler();
  return compiler && index < compiler->targets.size() ? compiler->targets[index].c_str() : nullptr;
}

kc_status kc_kernel_compile(kc_kernel *kernel, const char *target, kc_output output,
                            const kc_options *options, kc_blob **code) {
  return guard([&] {
    kc_blob *&result = KC_REQUIRED(code);
    if (output != KC_OUTPUT_IR)
      checkTarget(&KC_REQUIRED(target));
    const Instance &instance = *KC_REQUIRED(kernel).specialize({}).instance;
    ForkBarrier compiling;
    result = new kc_blob{instance.emit(target ? target : "", output, optionsOrDefault(options))};
  });
}

kc_status kc_bundle_build(kc_kernel *const *kernels, size_t count, const char *targets,
                          const kc_options *options, kc_blob **bundle) {
  return guard([&] {
    kc_blob *&result = KC_REQUIRED(bundle);
    result = new kc_blob{
        buildBundle(instancesOf(kernels, count), &KC_REQUIRED(targets), optionsOrDefault(options))};
  });
}

kc_status kc_kernel_plan(kc_kernel *kernel, const char *target, const kc_options *options,
                         kc_plan **plan) {
  return guard([&] {
    kc_plan *&result = KC_REQUIRED(plan);
    checkTarget(&KC_REQUIRED(target));
    const Kernel &instance = KC_REQUIRED(kernel).specialize({});
    ForkBarrier compiling;
    result = kc_plan::of(instance, target, optionsOrDefault(options)).release();
  });
}

const char *kc_plan_text(const kc_plan *plan) { return plan->text.c_str(); }

kc_kernel *kc_plan_kernel(const kc_plan *plan, size_t index, const char **name) {
  if (index >= plan->kernels.size())
    return nullptr;
  if (name)
    *name = plan->kernels[index].name.c_str();
  return plan->kernels[index].kernel;
}

void kc_plan_release(kc_plan *plan) { delete plan; }

const void *kc_blob_data(const kc_blob *blob) { return blob->bytes.c_str(); }

size_t kc_blob_size(const kc_blob *blob) { return blob->bytes.size(); }

void kc_blob_release(kc_blob *blob) { delete blob; }
