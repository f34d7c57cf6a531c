// A recorded sequence of commands, with everything that they need.

#pragma once

#include "Device.h"

#include <deque>
#include <map>
#include <thread>

/// All but the destructor need the device's lock.
struct kc_graph : kernelc::Counted<kc_graph> {
  explicit kc_graph(kernelc::Device &device) : device(device) {}
  ~kc_graph();

  /// Copies the bindings and words of a dispatch.
  void add(kernelc::Command command);
  void keep(kernelc::Allocation &allocation);
  void keep(const std::shared_ptr<kernelc::LoadedCode> &loaded);
  bool uses(kernelc::Allocation &allocation) const;
  /// An empty log for one launch of `code`, which each replay then reports.
  kernelc::Memory *addLog(const kernelc::LoadedCode &code);

  void finishRecording();
  void launch();

  const kernelc::Ref<kernelc::Device> device;
  const std::thread::id recorder = std::this_thread::get_id();
  /// While it is recorded: the scratch memory of earlier recipes, by size, for later ones to use.
  std::multimap<std::uint64_t, std::shared_ptr<kernelc::Allocation>> spareScratch;

private:
  std::set<std::shared_ptr<kernelc::Allocation>> allocations;
  std::set<std::shared_ptr<kernelc::LoadedCode>> code;
  std::vector<std::pair<kernelc::Memory *, const kernelc::LoadedCode *>> logs;
  std::deque<std::vector<kernelc::Binding>> bindings;
  std::deque<std::vector<std::uint32_t>> words;
  std::vector<kernelc::Command> commands;
  std::unique_ptr<kernelc::Recording> recording;
};
