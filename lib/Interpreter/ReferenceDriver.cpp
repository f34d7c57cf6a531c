// The `ref` device: unpacks each dispatch and hands it to the machine.

#include "Machine.h"

#include "kernelc/Drivers/Driver.h"
#include "kernelc/Interpreter/Interpreter.h"

namespace kernelc {
namespace {

struct InterpretedKernel : Executable {
  InterpretedKernel(interpreter::Code code, const Signature &signature, const Layout &layout)
      : code(std::move(code)), signature(signature), layout(layout) {}

  interpreter::Code code;
  const Signature &signature;
  const Layout &layout;
};

DeviceInfo describeInterpreter() {
  DeviceInfo info{.description = "kernelc's reference interpreter"};
  info.capabilities.target = "ref";
  info.capabilities.features = {Feature::AtomicAddF32,
                                Feature::AtomicAddF64,
                                Feature::AtomicI64,
                                Feature::F64,
                                Feature::Fma,
                                Feature::ForwardProgress,
                                Feature::Ieee,
                                Feature::Int16,
                                Feature::Int64,
                                Feature::Int8,
                                Feature::SharedAtomicI64,
                                Feature::Subgroups};
  info.capabilities.limits = {
      .groupSize = 1024, .sharedBytes = UINT32_MAX, .buffers = UINT32_MAX, .bindingAlignment = 16};
  return info;
}

class ReferenceDriver : public HostDriver {
public:
  explicit ReferenceDriver(bool check) : check(check) { info = describeInterpreter(); }

  std::unique_ptr<Executable> load(const Signature &signature, const Variant &variant) override {
    std::optional<interpreter::Code> code = interpreter::Code::deserialize(variant.code);
    if (!code)
      throw Error(KC_ERROR_UNSUPPORTED,
                  "'" + signature.instance +
                      "' was compiled for another version of the interpreter");
    const auto &group = code->shape.group;
    const uint64_t size = uint64_t(group[0]) * group[1] * group[2];
    const uint32_t limit = info.capabilities.limits.groupSize;
    if (size > limit)
      throw Error(KC_ERROR_UNSUPPORTED, "a group of " + std::to_string(size) +
                                            " work-items is past the limit of " +
                                            std::to_string(limit));
    return std::make_unique<InterpretedKernel>(std::move(*code), signature, variant.layout);
  }

  void dispatch(const Dispatch &dispatch) override {
    const auto &kernel = static_cast<const InterpretedKernel &>(*dispatch.executable);
    interpreter::Launch launch{.grid = dispatch.groups, .messages = kernel.layout.messages};
    launch.arguments.resize(kernel.signature.parameters.size());

    for (auto [parameter, binding] : llvm::zip_equal(kernel.layout.bindings, dispatch.bindings)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a host driver's address is a pointer.
      auto *data = reinterpret_cast<uint8_t *>(binding.memory->address + binding.offset);
      if (parameter == Layout::kLogBinding)
        launch.log = {reinterpret_cast<uint32_t *>(data), binding.bytes / sizeof(uint32_t)};
      else
        launch.arguments[parameter].data = data;
    }
    // The words of a value parameter lie together, so they serve as its bytes.
    std::vector<uint32_t> words(dispatch.words.begin(), dispatch.words.end());
    for (auto [word, value] : llvm::zip_equal(kernel.layout.words, words)) {
      interpreter::Argument &argument = launch.arguments[word.index];
      if (word.source == Word::Source::Length)
        argument.length = value;
      else if (word.source == Word::Source::Offset)
        argument.offset = value;
      else if (word.source == Word::Source::Shape)
        argument.shape[word.part] = value;
      else if (word.part == 0)
        argument.data = reinterpret_cast<uint8_t *>(&value);
    }
    // The length word of a tensor stops at 2^32 - 1.
    for (auto [parameter, binding] : llvm::zip_equal(kernel.layout.bindings, dispatch.bindings))
      if (parameter != Layout::kLogBinding && kernel.signature.parameters[parameter].isTensor() &&
          launch.arguments[parameter].length == UINT32_MAX)
        launch.arguments[parameter].length =
            binding.bytes * 8 / kernel.signature.parameters[parameter].type.sizeInBits();

    if (std::ranges::count(kernel.code.instructions, interpreter::Opcode::SetGrid,
                           &interpreter::Instruction::opcode)) {
      interpreter::Launch probe = launch;
      probe.grid = {1, 1, 1};
      probe.foundGrid = &launch.grid;
      interpreter::run(kernel.code, probe, nullptr);
    }
    if (!check) {
      interpreter::run(kernel.code, launch, nullptr);
      return;
    }
    interpreter::Checker checker(kernel.code, launch);
    interpreter::run(kernel.code, launch, &checker);
    checker.throwFindings();
  }

private:
  bool check;
};

} // namespace

const DriverFactory kReferenceDriver = {
    .name = "ref",
    .list = [] { return std::vector{describeInterpreter()}; },
    .open = [](unsigned index, const Options &options) -> std::unique_ptr<Driver> {
      if (index != 0)
        throw Error(KC_ERROR_NO_DEVICE, "there is only one ref device");
      return std::make_unique<ReferenceDriver>(options.check);
    },
};

} // namespace kernelc
