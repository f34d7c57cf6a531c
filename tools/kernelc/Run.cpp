// `kernelc run`: one launch, whose results are printed or saved.

#include "Call.h"
#include "Files.h"
#include "Literals.h"
#include "Npy.h"
#include "Safetensors.h"

#include <algorithm>
#include <cstdio>

namespace kernelc::cli {
namespace {

/// A file to write. Only .safetensors holds more than one buffer.
struct Save {
  std::string path;
  /// The name in the file, and the argument's number.
  std::vector<std::pair<std::string, std::size_t>> buffers;
};

void planSave(const Call &call, const std::string &request, std::vector<Save> &saves) {
  auto [name, destination] = splitAssignment(request, "--save NAME=PATH");
  auto [path, tensor] = splitTensorName(destination);
  auto argument = std::ranges::find(call.arguments, name, &Argument::name);
  if (argument == call.arguments.end() || argument->kind == KC_PARAMETER_VALUE)
    throw Failure("the kernel has no buffer " + quote(name));

  std::string extension = extensionOf(path);
  if (extension == ".safetensors")
    checkSafetensorsCanHold(argument->data.type, argument->data.length());
  else if (extension == ".npy")
    checkNpyCanHold(argument->data.type);
  else if (extension != ".bin")
    throw Failure("the name must end in .npy, .bin or .safetensors", kBadUsage);
  checkWritable(path);

  if (tensor.empty())
    tensor = name;
  auto save = std::ranges::find_if(saves, [&](const Save &s) { return isSameFile(s.path, path); });
  if (save == saves.end())
    save = saves.insert(save, {path});
  for (const auto &earlier : save->buffers)
    if (extension != ".safetensors" || earlier.first == tensor)
      throw Failure("another --save writes to the same place", kBadUsage);
  save->buffers.emplace_back(tensor, argument - call.arguments.begin());
}

std::string encode(const Save &save, const DeviceCall &launched) {
  std::vector<Array> arrays;
  for (const auto &buffer : save.buffers)
    arrays.push_back(launched.download(buffer.second));
  std::string extension = extensionOf(save.path);
  if (extension == ".bin")
    return std::move(arrays[0].bytes);
  if (extension == ".npy")
    return writeNpy(arrays[0]);
  std::vector<std::pair<std::string, const Array *>> tensors;
  for (std::size_t i = 0; i < arrays.size(); ++i)
    tensors.emplace_back(save.buffers[i].first, &arrays[i]);
  return writeSafetensors(tensors);
}

} // namespace

void runCommand(const Invocation &invocation) {
  if (invocation.devices.size() > 1)
    throw Failure("run takes one device; verify and bench take several", kBadUsage);
  std::string deviceName = invocation.devices.empty() ? "auto" : invocation.devices[0];
  if (invocation.check && deviceName != "auto" && deviceName != "ref")
    throw Failure("--check runs on the interpreter, not on " + quote(deviceName), kBadUsage);

  Session session(invocation);
  Call call(session, invocation);
  Failures failures;
  std::vector<Save> saves;
  for (const std::string &request : invocation.saves)
    failures.attempt("--save " + request + ": ", [&] { planSave(call, request, saves); });
  failures.throwIfAny();

  Handle<kc_device> device = session.openDevice(deviceName, call.instance.get());
  if (const kc_device_info *info = kc_device_get_info(device.get()); invocation.remarks)
    std::fprintf(stderr, "kernelc: remark: running %s on %s (%s)\n",
                 kc_kernel_name(call.instance.get()), info->name, info->description);
  DeviceCall launched(call, device.get());
  launched.launch();
  check(kc_device_finish(device.get()));

  for (std::size_t i = 0; i < call.arguments.size() && saves.empty(); ++i)
    if (call.arguments[i].kind == KC_PARAMETER_MUTABLE_BUFFER)
      print(call.arguments[i].name + ": " + formatAbridged(launched.download(i)) + "\n");
  OutputFiles files;
  for (const Save &save : saves)
    files.add(save.path, encode(save, launched));
  files.commit();
}

} // namespace kernelc::cli
