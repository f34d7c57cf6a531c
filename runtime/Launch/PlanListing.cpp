#include "PlanListing.h"

#include "ABI/PlanExpressions.h"
#include "ABI/Support.h"
#include "kernelc/ABI/Spelling.h"

#include <algorithm>

using namespace kernelc;

namespace {

/// The text of one recipe, from its parameters on.
class RecipePrinter {
public:
  /// `names` has what to call each part.
  RecipePrinter(const Kernel &recipe, const Plan &plan,
                const std::map<std::string, std::string> &names)
      : recipe(recipe), plan(plan), names(names),
        slots(slotsOf(plan, recipe.instance->signature.parameters)) {}

  std::string print() {
    std::string parameters;
    for (const Parameter &parameter : recipe.instance->signature.parameters) {
      appendItem(parameters, parameter.name + ": " + spellType(parameter));
      if (!parameter.defaultValue.empty())
        parameters += " = " + spellValue(parameter.type, parameter.defaultValue.data());
    }
    text = "(" + parameters + ") {\n";
    for (const Plan::Scratch &scratch : plan.scratch) {
      std::string sizes = scratch.shape.empty() ? spell(scratch.length, slots) : "";
      for (const LaunchExpr &size : scratch.shape)
        appendItem(sizes, spell(size, slots));
      line(format("let {} = scratch<{}>({});", {scratch.name, scratch.type.str(), sizes}));
    }
    printSteps(plan.steps, 0);
    return text + "}\n";
  }

private:
  void line(const std::string &words) { text += std::string(2 * indent, ' ') + words + "\n"; }

  void open(const std::string &head) {
    line(head + " {");
    ++indent;
  }

  void close() {
    --indent;
    line("}");
  }

  void printSteps(std::span<const Plan::Step> steps, std::size_t loops) {
    // Neighbours with one condition share an `if`.
    const LaunchExpr always{LaunchOp::Const, 1};
    const LaunchExpr *condition = &always;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const Plan::Step &step = steps[i];
      if (step.condition != *condition) {
        if (*condition != always)
          close();
        condition = &step.condition;
        if (*condition != always)
          open("if " + spell(*condition, slots));
      }
      if (const std::optional<Plan::Loop> &loop = step.loop) {
        open(format("for {} in {}..{}{}",
                    {spellCounter(loops, slots), spell(loop->begin, slots), spell(loop->end, slots),
                     loop->step == always ? "" : " step " + spell(loop->step, slots)}));
        printSteps(steps.subspan(i + 1, loop->steps), loops + 1);
        close();
        i += loop->steps;
      } else {
        printLaunch(step);
      }
    }
    if (*condition != always)
      close();
  }

  void printLaunch(const Plan::Step &step) {
    const Kernel &part = recipe.part(step.part);
    std::string arguments;
    for (std::size_t i = 0; i < step.arguments.size(); ++i)
      appendItem(arguments,
                 spell(step.arguments[i], slots, part.parameters[i].type->kind == KC_TYPE_FLOAT));
    line(format("{}({});", {names.at(step.part), arguments}));
  }

  const Kernel &recipe;
  const Plan &plan;
  const std::map<std::string, std::string> &names;
  std::vector<Parameter> slots;
  std::string text;
  std::size_t indent = 1;
};

/// Lists each kernel and recipe once. Every recipe has its own parts, so two of those may be the
/// same code, or different code of the same name.
class Lister {
public:
  Lister(kc_plan &listing, std::string_view target, const Options &options)
      : listing(listing), target(target), options(options) {}

  /// Gives its name in the listing.
  std::string addRecipe(const Kernel &recipe, const Plan &plan) {
    std::map<std::string, std::string> names;
    for (const Plan::Step &step : plan.steps)
      if (!step.loop && !names.contains(step.part))
        names[step.part] = addPart(recipe.part(step.part));

    std::string head;
    for (const Requirement &requirement : recipe.instance->signature.requirements)
      head += format("@require({})\n", {requirement.text});
    std::string body = RecipePrinter(recipe, plan, names).print();
    auto [name, isNew] = nameFor(recipe, head + body);
    if (isNew)
      appendItem(listing.text, head + "recipe " + name + body, "\n");
    return name;
  }

private:
  std::string addPart(Kernel &part) {
    if (std::optional<Plan> plan = part.instance->planFor(target, options))
      return addRecipe(part, *plan);
    auto [name, isNew] = nameFor(part, part.instance->emit("", KC_OUTPUT_IR, options));
    if (isNew)
      listing.kernels.push_back({name, &part});
    return name;
  }

  /// Also gives whether it is the first with that name and definition.
  std::pair<std::string, bool> nameFor(const Kernel &kernel, const std::string &definition) {
    std::string stem = kernel.name().substr(0, kernel.name().find('#'));
    std::vector<std::string> &known = definitions[stem];
    std::size_t number = std::ranges::find(known, definition) - known.begin();
    bool isNew = number == known.size();
    if (isNew)
      known.push_back(definition);
    return {number == 0 ? stem : format("{}#{}", {stem, number + 1}), isNew};
  }

  kc_plan &listing;
  std::string_view target;
  const Options &options;
  /// By the name that they would have alone.
  std::map<std::string, std::vector<std::string>> definitions;
};

} // namespace

std::unique_ptr<kc_plan> kc_plan::of(const Kernel &kernel, std::string_view target,
                                     const Options &options) {
  std::optional<Plan> plan = kernel.instance->planFor(target, options);
  if (!plan)
    return nullptr;
  auto listing = std::make_unique<kc_plan>(kernel.module);
  Lister(*listing, target, options).addRecipe(kernel, *plan);
  return listing;
}
