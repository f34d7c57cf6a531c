#include "Saves.h"

#include "Data/Files.h"
#include "Data/Npy.h"
#include "Data/Safetensors.h"

#include <algorithm>

namespace kernelc::cli {
namespace {

bool isSafetensors(const std::string &path) { return extensionOf(path) == ".safetensors"; }

/// What is at `path` now, whose other tensors are to stay.
SafetensorsWriter openSafetensors(const std::string &path) {
  try {
    return SafetensorsWriter(isRegularFile(path) ? Bytes::ofFile(path) : Bytes());
  } catch (const Failure &failure) {
    throw Failure("cannot keep what is in " + quote(path) + ": " + failure.what());
  }
}

/// A buffer may go back to where it came from. Any other input that it would replace is a slip.
void checkSparesInputs(const Call &call, const Argument &saved, const Location &place) {
  auto wasThere = [&](const Argument &argument) {
    const Location &origin = argument.origin;
    return isSameFile(origin.path, place.path) &&
           (origin.tensor.empty() || !isSafetensors(place.path) || origin.tensor == place.tensor);
  };
  auto input = std::ranges::find_if(call.arguments, wasThere);
  if (input != call.arguments.end() &&
      !(wasThere(saved) && isSafetensors(saved.origin.path) == isSafetensors(place.path)))
    throw Failure("that would replace the input of " + quote(input->name) +
                      "; save under another name",
                  kBadUsage);
}

} // namespace

Saves::Saves(const Session &session, const Call &call, const std::vector<std::string> &requests)
    : call(call) {
  Failures failures;
  for (const std::string &request : requests)
    failures.attempt("--save " + request + ": ", [&] { plan(session, request); });
  failures.throwIfAny();
}

void Saves::plan(const Session &session, const std::string &request) {
  auto [name, destination] = splitAssignment(request, "--save NAME=PATH");
  Location place = splitTensorName(destination);
  if (place.tensor.empty())
    place.tensor = name;
  auto argument = std::ranges::find(call.arguments, name, &Argument::name);
  if (argument == call.arguments.end() || argument->kind == KC_PARAMETER_VALUE)
    throw Failure("the kernel has no buffer " + quote(name));

  const std::string &path = place.path;
  if (extensionOf(path) == ".npy")
    checkNpyCanHold(argument->data.type);
  else if (extensionOf(path) != ".bin" && !isSafetensors(path))
    throw Failure("the name must end in .npy, .bin or .safetensors", kBadUsage);
  session.checkOutput(path);
  checkSparesInputs(call, *argument, place);
  if (isSafetensors(path))
    openSafetensors(path).set(place.tensor, argument->data, nullptr);

  auto file = std::ranges::find_if(files, [&](const File &f) { return isSamePlace(f.path, path); });
  if (file == files.end())
    file = files.insert(file, {path});
  for (const auto &earlier : file->buffers)
    if (!isSafetensors(path) || !isSafetensors(file->path) || earlier.first == place.tensor)
      throw Failure("another --save writes to the same place", kBadUsage);
  file->buffers.emplace_back(place.tensor, argument - call.arguments.begin());
}

void Saves::write(const DeviceCall &launched) const {
  auto writeFile = [&](const File &file, const Write &write) {
    if (isSafetensors(file.path)) {
      SafetensorsWriter writer = openSafetensors(file.path);
      for (const auto &[tensor, argument] : file.buffers)
        writer.set(tensor, call.arguments[argument].data, [&] {
          launched.forEachPiece(argument, [&](const Array &piece) { write(piece.bytes); });
        });
      return writer.writeTo(write);
    }
    std::size_t argument = file.buffers[0].second;
    bool isNpy = extensionOf(file.path) == ".npy";
    if (isNpy)
      write(npyHeader(call.arguments[argument].data));
    launched.forEachPiece(
        argument, [&](const Array &piece) { write(isNpy ? npyItems(piece) : piece.bytes); });
  };

  std::vector<std::string> updated;
  for (const File &file : files)
    if (isSafetensors(file.path))
      updated.push_back(file.path);
  OutputFiles output(updated);
  for (const File &file : files)
    output.add(file.path, [&](const Write &write) { writeFile(file, write); });
  output.commit();
}

} // namespace kernelc::cli
