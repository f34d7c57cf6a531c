#include "Graph.h"

#include "ABI/Support.h"
#include "Buffer.h"
#include "Log.h"

using namespace kernelc;

kc_graph::~kc_graph() {
  std::scoped_lock lock(device->mutex);
  recording.reset();
  code.clear();
}

void kc_graph::add(Command command) {
  if (command.kind == Command::Kind::Dispatch) {
    Dispatch &dispatch = command.dispatch;
    dispatch.bindings = bindings.emplace_back(dispatch.bindings.begin(), dispatch.bindings.end());
    dispatch.words = words.emplace_back(dispatch.words.begin(), dispatch.words.end());
  }
  commands.push_back(command);
}

void kc_graph::keep(Allocation &allocation) { allocations.insert(allocation.shared_from_this()); }

void kc_graph::keep(const std::shared_ptr<LoadedCode> &loaded) { code.insert(loaded); }

bool kc_graph::uses(Allocation &allocation) const {
  return allocations.contains(allocation.shared_from_this());
}

Memory *kc_graph::addLog(const LoadedCode &loaded) {
  auto log = std::make_shared<Allocation>(*device, kLogBytes);
  keep(*log);
  logs.emplace_back(log->memory(), &loaded);
  add({.kind = Command::Kind::Fill, .fill = clearLog(*log->memory())});
  return log->memory();
}

void kc_graph::finishRecording() {
  spareScratch.clear();
  if (!commands.empty())
    recording = device->driver->record(commands);
}

void kc_graph::launch() {
  if (device->recording())
    fail(KC_ERROR_USAGE, "cannot launch a graph while recording another");
  if (!commands.empty())
    device->driver->replay(*recording, commands);
  for (auto [memory, loaded] : logs)
    reportLog(*device->driver, *memory, loaded->variant.layout, device->options.messages);
}
