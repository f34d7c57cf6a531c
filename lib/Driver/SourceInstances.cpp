#include "SourceInstances.h"

#include "CompiledInstance.h"

#include "llvm/Support/FormatVariadic.h"

#include <mutex>

namespace kernelc::driver {
namespace {

/// Its variants are plans, which the front end alone makes.
class RecipeInstance final : public Instance {
public:
  RecipeInstance(SourceContext shared, KernelRequest asked, unsigned depth)
      : context(std::move(shared)), request(std::move(asked)), depth(depth) {
    signature = createKernel(context, request)->signature;
  }

  Variant variantFor(const Capabilities &device, const Specialization &) const override {
    Session session(context.source->files());
    std::optional<RecipeOutline> outline =
        outlineRecipe(session.log(), *context.source, request, signature.mode, withTraits(device));
    if (!outline)
      session.fail(KC_ERROR_SOURCE);

    Variant variant{.target = device.target};
    // The rest are traits, which every device of the target has.
    for (const Capability &feature : outline->features.byName())
      if (device.has(feature))
        variant.features.push_back(nameOf(feature));
    auto part = outline->parts.begin();
    for (Plan::Step &step : outline->plan.steps)
      if (!step.loop)
        step.part = addPart(*part++);
    variant.plan = std::move(outline->plan);
    return variant;
  }

  BundledCode codeFor(std::string_view target, const Options &options,
                      const Profiles &wanted) const override {
    BundledCode code;
    auto add = [&](const Capabilities &device, const Capabilities &profile) {
      Variant variant = variantFor(device, {});
      auto same = std::ranges::find(code.variants, variant.features, &Variant::features);
      code.addParts(same != code.variants.end() ? *same
                                                : code.variants.emplace_back(std::move(variant)),
                    {profile});
    };
    const Profiles profiles = profilesFor(target, options, wanted);
    // No API promises this, so most profiles lack it; but a plan says whether it needs it.
    if (Capabilities best = profiles.front();
        withTraits(best).has(Feature::Fence) && !best.has(Feature::ForwardProgress) &&
        !llvm::is_contained(options.without, Feature::ForwardProgress)) {
      best.features.insert(Feature::ForwardProgress);
      Variant variant = variantFor(best, {});
      if (llvm::is_contained(variant.features, nameOf(Capability(Feature::ForwardProgress))))
        code.addParts(code.variants.emplace_back(std::move(variant)), profiles);
    }
    for (const Capabilities &profile : profiles)
      add(profile, profile);
    if (profiles.back() != profilesFor(target, options, {}).back())
      return code;
    // A device may lack, or hide, what every profile has.
    Capabilities plainest = profiles.back();
    for (const Capability &feature : profiles.back().features)
      if (llvm::is_contained(code.variants.back().features, nameOf(feature)))
        plainest.remove(feature);
    add(plainest, profiles.back());
    return code;
  }

  std::string emit(std::string_view, kc_output, const Options &) const override {
    throw Error(KC_ERROR_ARGUMENT,
                llvm::formatv("'{0}' is a recipe of several kernels, which only a bundle can hold",
                              signature.instance));
  }

  std::optional<Plan> planFor(std::string_view target, const Options &options) const override {
    return variantFor(plainProfile(target, options), {}).plan;
  }

  Behavior behaviorOn(const Capabilities &device) const override {
    const Plan plan = variantFor(device, {}).plan.value_or(Plan());
    llvm::StringSet<> seen;
    Behavior behavior;
    for (const Plan::Step &step : plan.steps)
      if (!step.loop && seen.insert(step.part).second)
        behavior |= part(step.part)->behaviorOn(device);
    return behavior;
  }

  std::shared_ptr<const Instance> part(const std::string &name) const override {
    const std::scoped_lock lock(mutex);
    return parts.at(name).instance;
  }

private:
  struct Part {
    std::string identity;
    std::shared_ptr<const Instance> instance;
  };

  /// Gives the name by which steps know it.
  std::string addPart(const RecipeOutline::Part &part) const {
    const std::scoped_lock lock(mutex);
    const std::string &identity = part.request.step->identity;
    for (const auto &[name, known] : parts)
      if (known.identity == identity)
        return name;
    std::shared_ptr<Instance> instance = part.isRecipe
                                             ? createRecipe(context, part.request, depth + 1)
                                             : createKernel(context, part.request);
    // Kernels or functions from different files may have one name.
    std::string &name = instance->signature.instance;
    if (parts.contains(name))
      name += "#" + std::to_string(parts.size());
    parts[name] = {identity, instance};
    return name;
  }

  SourceContext context;
  KernelRequest request;
  unsigned depth;
  mutable std::mutex mutex;
  mutable std::map<std::string, Part> parts;
};

} // namespace

std::shared_ptr<Instance> createKernel(const SourceContext &context, const KernelRequest &request) {
  const FloatMode mode = context.options.mode.value_or(FloatMode::Precise);
  Origin origin{.files = context.source->files(), .key = context.key};
  origin.key.add(request.root().kernel).add(request.step ? request.step->identity : "");
  origin.key.add(request.definitions).add(static_cast<uint64_t>(mode));
  for (const std::optional<DataType> &type : request.argumentTypes)
    origin.key.add(type ? type->str() : "");
  origin.build = [source = context.source, request, mode](DiagnosticLog &log,
                                                          const Capabilities &capabilities) {
    return instantiateKernel(log, *source, request, mode, capabilities);
  };
  return createInstance(std::move(origin), context.cache, context.options);
}

std::shared_ptr<Instance> createRecipe(const SourceContext &context, const KernelRequest &request,
                                       unsigned depth) {
  if (depth == kMaxRecipeDepth)
    throw Error::at(
        KC_ERROR_SOURCE, context.source->files()[request.step ? request.step->file : 0].name,
        llvm::formatv("at '{0}', recipes launch one another deeper than the limit of {1}",
                      request.kernel, kMaxRecipeDepth));
  return std::make_shared<RecipeInstance>(context, request, depth);
}

} // namespace kernelc::driver
