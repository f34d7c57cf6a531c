#include "CompiledInstance.h"

#include "kernelc/ABI/Spelling.h"
#include "kernelc/Analysis/Behavior.h"
#include "kernelc/CodeGen/Target.h"
#include "kernelc/IR/Tensors.h"
#include "kernelc/Interpreter/Interpreter.h"
#include "kernelc/Transforms/Pipeline.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

namespace kernelc::driver {
namespace {

constexpr std::string_view kReferenceTarget = "ref";

const Target &targetNamed(std::string_view name) {
  if (const Target *target = findTarget(name))
    return *target;
  auto names = llvm::map_range(allTargets(), [](const Target *target) { return target->name(); });
  throw Error(KC_ERROR_USAGE, llvm::formatv("there is no target '{0}'; the targets are: {1}", name,
                                            llvm::join(names, ", ")));
}

[[noreturn]] void refuseArch(const Target &target, llvm::StringRef arch) {
  std::vector<std::string> examples;
  for (const Capabilities &profile : target.profiles(""))
    if (!profile.arch.empty())
      examples.push_back(profile.arch);
  throw Error(
      KC_ERROR_USAGE,
      llvm::formatv("target '{0}' has no architecture '{1}'{2}{3}", target.name(), arch,
                    examples.empty() ? "" : "; it has, for example: ", llvm::join(examples, ", ")));
}

/// The profiles that a bundle is for. `arches` is a list that serves all of the bundle's targets.
std::vector<Capabilities> bundleProfiles(const Target &target, llvm::StringRef arches) {
  std::vector<Capabilities> profiles;
  for (llvm::StringRef arch : llvm::split(arches, ',')) {
    auto knowsArch = [&](const Target *other) { return !other->profiles(arch).empty(); };
    if (llvm::none_of(allTargets(), knowsArch))
      refuseArch(target, arch);
    llvm::append_range(profiles, target.profiles(arch));
  }
  return profiles.empty() ? target.profiles("") : profiles;
}

Capabilities hide(Capabilities capabilities, const Options &options) {
  for (const Feature feature : options.without)
    capabilities.remove(feature);
  return capabilities;
}

bool reachesFar(const Capabilities &capabilities) {
  return capabilities.has(Feature::WidePointers) || capabilities.target == kReferenceTarget;
}

/// Whether every launch that `later` fits would get the same from `earlier`.
bool makesRedundant(const Variant &earlier, const Variant &later) {
  return earlier.code == later.code && earlier.features == later.features &&
         earlier.layout == later.layout &&
         (later.specialization.aligned || !earlier.specialization.aligned) &&
         (earlier.specialization.forms.empty() ||
          earlier.specialization.forms == later.specialization.forms) &&
         (later.specialization.isSmall || !earlier.specialization.isSmall);
}

/// Whether `variant`, made for `profile`, suits `lesser`, which has less shared memory and no more.
bool alsoServes(Capabilities profile, const Variant &variant, const Capabilities &lesser) {
  profile.limits.sharedBytes = lesser.limits.sharedBytes;
  return profile == lesser && variant.layout.sharedBytes <= lesser.limits.sharedBytes;
}

void addVariant(std::vector<Variant> &variants, Variant variant) {
  if (!variants.empty() && makesRedundant(variant, variants.back()))
    variants.pop_back();
  if (llvm::none_of(variants, [&](auto &kept) { return makesRedundant(kept, variant); }))
    variants.push_back(std::move(variant));
}

class CompiledInstance final : public Instance {
public:
  CompiledInstance(Origin source, const Cache &sharedCache, const Options &options)
      : origin(std::move(source)), cache(sharedCache), messages(options.messages),
        wantsRemarks(options.remarks) {
    const Program program = remember(CacheKey(origin.key).add("instance"), [&](Session &session) {
      Program checked;
      (void)buildChecked(session, neutralCapabilities(), checked);
      return checked;
    });
    signature = program.signature;
    inPlace = program.inPlace;
  }

  Variant variantFor(const Capabilities &device, const Specialization &launch) const override {
    return compile(device, launch, OutputForm::Code);
  }

  BundledCode codeFor(std::string_view name, const Options &options,
                      const Profiles &wanted) const override {
    std::vector<Variant> variants;
    std::exception_ptr refusal;
    const Capabilities *latest = nullptr;
    const Profiles profiles = profilesFor(name, options, wanted);
    for (const Capabilities &profile : profiles) {
      if (latest && alsoServes(*latest, variants.back(), profile))
        continue;
      try {
        for (Specialization launch : {usualLaunch(), anyLaunch(profile)}) {
          // A flat grid suits every shape, and a bundle cannot wait to see which it gets.
          launch.hasShortRows = launch.isSmall;
          Variant variant = compile(profile, launch, OutputForm::Code);
          if (std::optional<Variant> detour = detourFor(profile, variant, options))
            addVariant(variants, std::move(*detour));
          addVariant(variants, std::move(variant));
        }
        latest = &profile;
      } catch (const Error &error) {
        // A kernel may be too much for the lesser devices only.
        if (error.status != KC_ERROR_UNSUPPORTED)
          throw;
        refusal = refusal ? refusal : std::current_exception();
      }
    }
    if (!variants.empty())
      return {std::move(variants)};
    if (wanted.empty())
      std::rethrow_exception(refusal);
    // A better device takes a lesser one's plan if it hides a feature.
    return codeFor(name, options, {});
  }

  std::string emit(std::string_view name, kc_output output, const Options &options) const override {
    if (output == KC_OUTPUT_IR)
      return printIR();
    OutputForm form = OutputForm::Code;
    if (output != KC_OUTPUT_CODE)
      form = output == KC_OUTPUT_LLVM ? OutputForm::LLVM : OutputForm::Assembly;
    return compile(plainProfile(name, options), usualLaunch(), form).code;
  }

  Behavior behaviorOn(const Capabilities &device) const override {
    Session session(origin.files);
    const mlir::OwningOpRef<mlir::ModuleOp> module =
        origin.build(session.log(), withTraits(device));
    if (!module)
      session.fail(KC_ERROR_SOURCE);
    return {findFloatUse(*module), trustsData(*module)};
  }

private:
  Specialization usualLaunch() const {
    Specialization launch = withSmallTensors(signature, TensorForm::Rows);
    launch.aligned = true;
    return launch;
  }

  Specialization anyLaunch(const Capabilities &profile) const {
    return {.isSmall = hasTensors(signature) && !reachesFar(withTraits(profile))};
  }

  /// What a driver with the target's known fault must run instead of `plain`, if anything.
  std::optional<Variant> detourFor(Capabilities profile, const Variant &plain,
                                   const Options &options) const {
    const std::optional<Feature> fault = targetNamed(profile.target).driverFault();
    if (!fault || llvm::is_contained(options.without, *fault))
      return std::nullopt;
    profile.features.insert(*fault);
    Variant detour = compile(profile, plain.specialization, OutputForm::Code);
    if (detour.code == plain.code)
      return std::nullopt;
    detour.features.push_back(nameOf(*fault));
    return detour;
  }

  Program remember(const CacheKey &key, llvm::function_ref<Program(Session &)> make) const {
    // Messages are not stored, so a result that comes with them is made again.
    if (const std::shared_ptr<const Bundle> found = wantsRemarks ? nullptr : cache.find(key))
      return found->kernels.at(0).instances.at(0);

    Session session(origin.files);
    Program program = make(session);
    report(KC_MESSAGE_WARNING, session.log(), DiagnosticLog::Severity::Warning);
    if (wantsRemarks)
      report(KC_MESSAGE_REMARK, session.log(), DiagnosticLog::Severity::Remark);
    if (session.log().warnings().empty())
      cache.insert(key, {{{describeKernel(program.signature), {program}}}});
    return program;
  }

  /// Each variant tends to repeat what the one before it said.
  void report(kc_message_kind kind, const DiagnosticLog &log,
              DiagnosticLog::Severity severity) const {
    const std::string text = log.render(severity);
    if (text.empty())
      return;
    {
      const std::scoped_lock lock(mutex);
      if (!reported.insert(text).second)
        return;
    }
    messages(kind, llvm::StringRef(text).rtrim().str(), log.headline(severity));
  }

  /// Fills in the signature and the in-place pairs of `program`.
  mlir::OwningOpRef<mlir::ModuleOp> buildChecked(Session &session, const Capabilities &capabilities,
                                                 Program &program) const {
    mlir::OwningOpRef<mlir::ModuleOp> module = origin.build(session.log(), capabilities);
    if (!module || mlir::failed(checkKernel(*module, program)))
      session.fail(KC_ERROR_SOURCE);
    return module;
  }

  Variant compile(const Capabilities &device, const Specialization &launch, OutputForm form) const {
    CacheKey key = origin.key;
    key.add("variant").add(device).add(launch).add(static_cast<uint64_t>(form));
    return remember(key, [&](Session &session) { return compileIn(session, device, launch, form); })
        .variants.at(0);
  }

  Program compileIn(Session &session, Capabilities capabilities, Specialization specialization,
                    OutputForm form) const {
    const Target *target =
        capabilities.target == kReferenceTarget ? nullptr : &targetNamed(capabilities.target);
    capabilities = withTraits(std::move(capabilities));

    if (hasTensors(signature) && !specialization.isSmall && !reachesFar(capabilities))
      throw Error(
          KC_ERROR_UNSUPPORTED,
          llvm::formatv("a tensor of '{0}' spans 2^32 elements or more, which only cuda and "
                        "cpu can address",
                        signature.instance));

    Program program;
    const mlir::OwningOpRef<mlir::ModuleOp> module = buildChecked(session, capabilities, program);
    // Under has(…) this device may run other code than the code that was found safe in place.
    if (!llvm::all_of(specialization.aliases,
                      [&](auto pair) { return llvm::is_contained(program.inPlace, pair); }))
      specialization.aliases.clear();

    if (!target) {
      program.variants = {interpret(session, *module)};
      return program;
    }
    if (mlir::failed(lowerKernel(*module, capabilities, specialization)))
      session.failToLower();
    mlir::FailureOr<GeneratedCode> generated = target->generate(*module, capabilities, form);
    if (mlir::failed(generated))
      session.failToLower();

    Variant &variant = program.variants.emplace_back(Variant{
        .target = capabilities.target,
        .arch = capabilities.arch,
        .specialization = std::move(specialization),
        .layout = layoutOf(kernelOf(*module)),
        .entry = std::move(generated->entry),
        .code = std::move(generated->code),
    });
    variant.layout.sharedBytes = generated->sharedBytes;
    for (const Capability &needed : generated->features)
      variant.features.push_back(nameOf(needed));
    return program;
  }

  Variant interpret(Session &session, mlir::ModuleOp module) const {
    llvm::SourceMgr sources;
    for (const SourceFile &file : origin.files)
      sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(file.text, file.name), {});
    mlir::FailureOr<Variant> variant = compileForInterpreter(module, &sources);
    if (mlir::failed(variant))
      session.failToLower();
    return std::move(*variant);
  }

  std::string printIR() const {
    Session session(origin.files);
    Program program;
    mlir::OwningOpRef<mlir::ModuleOp> module =
        buildChecked(session, neutralCapabilities(), program);
    // Whoever reads this chooses the device.
    (*module)->removeAttr(kTargetAttr);
    (*module)->setAttr(kVersionAttribute,
                       mlir::Builder(&session.context()).getI64IntegerAttr(kIRVersion));
    std::string text;
    llvm::raw_string_ostream stream(text);
    module->print(stream, mlir::OpPrintingFlags().enableDebugInfo().printNameLocAsPrefix());
    return text;
  }

  Origin origin;
  Cache cache;
  MessageSink messages;
  bool wantsRemarks;
  mutable std::mutex mutex;
  mutable llvm::StringSet<> reported;
};

} // namespace

const Capabilities &neutralCapabilities() {
  static const Capabilities capabilities{
      .features = {Feature::Int8, Feature::Int16, Feature::Int64, Feature::F64, Feature::F16,
                   Feature::Subgroups},
      .limits = {.groupSize = 1024, .sharedBytes = 1U << 20, .buffers = 1024}};
  return capabilities;
}

Profiles profilesFor(std::string_view target, const Options &options, const Profiles &wanted) {
  Profiles profiles;
  for (const Capabilities &profile : bundleProfiles(targetNamed(target), options.arch))
    if (Capabilities seen = hide(profile, options);
        wanted.empty() || llvm::is_contained(wanted, seen))
      profiles.push_back(std::move(seen));
  return profiles;
}

Capabilities plainProfile(std::string_view name, const Options &options) {
  const Target &target = targetNamed(name);
  const llvm::StringRef arch = options.arch.empty() ? target.portableArch() : options.arch;
  const std::vector<Capabilities> profiles = target.profiles(arch);
  if (profiles.empty())
    refuseArch(target, arch);
  return hide(profiles.front(), options);
}

Capabilities withTraits(Capabilities device) {
  if (device.limits.sharedBytes >= 32 * 1024)
    device.features.insert(Feature::Shared32K);
  if (device.limits.sharedBytes >= 48 * 1024)
    device.features.insert(Feature::Shared48K);
  if (device.target != kReferenceTarget)
    targetNamed(device.target).complete(device);
  return device;
}

std::shared_ptr<Instance> createInstance(Origin origin, const Cache &cache,
                                         const Options &options) {
  return std::make_shared<CompiledInstance>(std::move(origin), cache, options);
}

} // namespace kernelc::driver
