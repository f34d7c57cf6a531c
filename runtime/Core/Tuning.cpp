#include "Tuning.h"

#include "Kernel.h"
#include "Names.h"

namespace kernelc {
namespace {

TuningKey keyOf(const Kernel &kernel, const Device &device) {
  const Signature &signature = kernel.instance->signature;
  const DeviceInfo &info = device.driver->info;
  TuningKey key{.kernel = signature.name,
                .mode = nameOf(signature.mode),
                .target = info.capabilities.target,
                .description = info.description,
                .arch = info.capabilities.arch,
                .without = {device.options.without.begin(), device.options.without.end()}};
  for (const kc_parameter &parameter : kernel.parameters)
    key.parameters.push_back(parameter.type->name);

  // Without the defaults, the key stays when a standard kernel changes one or gains a parameter.
  const std::vector<KernelInfo::Generic> &generics = kernel.info.generics;
  std::vector<std::string> arguments = genericArgumentsOf(signature.instance);
  for (std::size_t i = 0; i < std::min(arguments.size(), generics.size()); ++i)
    if (arguments[i] != generics[i].defaultValue)
      key.arguments[generics[i].name] = arguments[i];
  for (const auto &[name, value] : kernel.options.definitions)
    if (value != "_" && kernel.module.source->hasConstant(name))
      key.arguments[name] = value;
  return key;
}

void remark(const Kernel &kernel, const std::string &text) {
  if (kernel.options.remarks)
    kernel.options.messages(KC_MESSAGE_REMARK, text);
}

} // namespace

Kernel *findTuned(const Kernel &kernel, Device &device) {
  try {
    std::optional<Definitions> constants =
        kernel.module.source->tunings()->find(keyOf(kernel, device));
    if (!constants)
      return nullptr;
    Kernel &tuned = kernel.candidate(*constants);
    // Fresh buffers are aligned, so this is nearly always the code that the launch needs.
    device.codeFor(tuned, {.aligned = true});
    std::string list;
    for (const auto &[name, value] : *constants)
      appendItem(list, format("{}={}", {name, value}), " ");
    remark(kernel, format("'{}' is tuned for {}: {}", {kernel.name(), device.name(), list}));
    return &tuned;
  } catch (const Error &error) {
    remarkUntuned(kernel, device, error);
    return nullptr;
  }
}

void storeTuned(const Kernel &kernel, Device &device, const Definitions *constants) {
  // Refuses what could never be used.
  kernel.candidate(constants ? *constants : Definitions());
  if (!kernel.isTunable)
    fail(KC_ERROR_USAGE, "'{}' is a candidate; store the result for the kernel that it came from",
         {kernel.name()});
  std::scoped_lock lock(device.mutex);
  kernel.module.source->tunings()->store(keyOf(kernel, device),
                                         constants && !constants->empty() ? constants : nullptr);
  device.refreshTuned();
}

void remarkUntuned(const Kernel &kernel, const Device &device, const Error &why) {
  std::string_view reason = why.what();
  remark(kernel, format("'{}' does not use its tuned result for {}: {}",
                        {kernel.name(), device.name(), reason.substr(0, reason.find('\n'))}));
}

} // namespace kernelc
