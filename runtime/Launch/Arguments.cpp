#include "Arguments.h"

#include "ABI/Support.h"
#include "Buffer.h"
#include "Kernel.h"
#include "kernelc/ABI/Spelling.h"

#include <algorithm>
#include <cstring>

namespace kernelc {
namespace {

constexpr std::uint64_t kMaxCount = 0xffffffff;

class ArgumentChecker {
public:
  ArgumentChecker(const Kernel &kernel, Device &device)
      : kernel(kernel), device(device), scratch(device.scratch) {}

  void check(std::span<const kc_argument> arguments) {
    const std::size_t count = kernel.parameters.size();
    scratch.facts.resize(count);
    scratch.places.resize(count);
    scratch.values.assign(kernel.valueOffsets.back(), 0);
    scratch.specialization.aligned = true;
    scratch.specialization.aliases.clear();
    scratch.specialization.forms.clear();
    scratch.specialization.isSmall = scratch.specialization.hasShortRows = false;
    for (std::uint32_t i = 0; i < count; ++i) {
      scratch.places[i] = {};
      if (kernel.parameters[i].kind == KC_PARAMETER_VALUE)
        takeValue(i, argumentAt(arguments, i));
      else
        takeBuffer(i, argumentAt(arguments, i));
    }
    if (!scratch.specialization.forms.empty())
      checkTensorsTogether();
    for (std::uint32_t i = 0; i < count; ++i)
      if (isMutable(i) && scratch.facts[i].value)
        checkOverlaps(i);
    std::ranges::sort(scratch.specialization.aliases);
    for (std::size_t i = 0; i < kernel.requirements.size(); ++i)
      if (!kernel.requirements[i].evaluate(scratch.facts.data()))
        failRequirement(kernel.instance->signature.requirements[i]);
  }

  std::array<std::uint32_t, 3> defaultGrid() const {
    if (kernel.grid.empty())
      fail(KC_ERROR_ARGUMENT, "'{}' has no default grid, so its launch must give one",
           {kernel.name()});
    std::array<std::uint32_t, 3> grid = {1, 1, 1};
    for (std::size_t d = 0; d < kernel.grid.size(); ++d) {
      __int128_t size = kernel.grid[d].evaluate(scratch.facts.data());
      if (size < 0 || size > kMaxCount)
        fail(KC_ERROR_ARGUMENT, "the grid of '{}' is {} in dimension {}, not from 0 to {}",
             {kernel.name(), toString(size), d, kMaxCount});
      grid[d] = size;
    }
    if (const std::optional<ImpliedGrid> &implied = kernel.instance->signature.impliedGrid)
      checkImpliedGrid(*implied, grid[0]);
    return grid;
  }

private:
  void checkImpliedGrid(const ImpliedGrid &implied, std::uint32_t size) const {
    auto refuseGrid = [&](const std::string &problem, std::string_view grid,
                          std::string_view other) {
      fail(KC_ERROR_ARGUMENT,
           "'{}' has no @grid, so it would run once for each element of '{}', which has {}; but "
           "{}. Add {} to the kernel, or give the launch a grid{}",
           {kernel.name(), kernel.parameters[kernel.instance->signature.grid[0].value].name, size,
            problem, grid, other});
    };
    if (implied.highestDimension != 0)
      refuseGrid(format("it reads global_id({})", {implied.highestDimension}),
                 implied.highestDimension == 1 ? "@grid(X, Y)" : "@grid(X, Y, Z)", "");
    for (std::size_t i = 0; i < implied.buffers.size(); ++i) {
      std::uint32_t buffer = implied.buffers[i].parameter;
      __int128_t length = scratch.facts[buffer].value;
      if (length == size ||
          kernel.gridLimits[i].evaluate(scratch.facts.data()) <= std::min<__int128_t>(length, size))
        continue;
      const char *name = kernel.parameters[buffer].name;
      refuseGrid(format("'{}' is accessed at global_id(0), and has {}", {name, toString(length)}),
                 format("@grid(len({}))", {name}), ", unless one of the lengths is a mistake");
    }
  }

  bool isMutable(std::uint32_t i) const {
    return kernel.parameters[i].kind == KC_PARAMETER_MUTABLE_BUFFER;
  }

  [[noreturn, gnu::cold]] void refuse(std::uint32_t i, std::string_view problem,
                                      std::initializer_list<FormatArgument> details = {}) const {
    fail(KC_ERROR_ARGUMENT, "parameter '{}' of '{}' {}",
         {kernel.parameters[i].name, kernel.name(), format(problem, details)});
  }

  void takeBuffer(std::uint32_t i, const kc_argument &argument) {
    const kc_type *type = kernel.parameters[i].type;
    if (argument.kind != KC_ARGUMENT_BUFFER || !argument.as.buffer)
      refuse(i, "takes a buffer of {}, but was given {}",
             {type->name, argument.kind == KC_ARGUMENT_BUFFER    ? "null"
                          : argument.kind == KC_ARGUMENT_DEFAULT ? "none"
                                                                 : "a value"});
    const View &view = *argument.as.buffer;
    if (view.type != type)
      refuse(i, "takes a buffer of {}, but was given one of {}", {type->name, view.type->name});
    if (&view.device() != &device)
      refuse(i, "was given a buffer of another device ('{}') than the launch is on ('{}')",
             {view.device().name(), device.name()});
    if (kernel.parameters[i].rank)
      return takeTensor(i, view);
    if (!view.isDense)
      refuse(
          i,
          "takes a dense buffer, but was given one of {}. Pass a copy, or declare it as a tensor",
          {view.geometry.text()});
    if (view.length > kMaxCount)
      refuse(i, "was given {} elements, and the limit is {}", {view.length, kMaxCount});

    // An empty view may start at the very end, where nothing is left to bind.
    std::uint64_t start = view.length ? view.startBit : 0;
    place(i, view, start, view.length);
  }

  void place(std::uint32_t i, const View &view, std::uint64_t start, std::uint64_t span) {
    scratch.places[i] = {.allocation = view.allocation.get(),
                         .begin = start,
                         .end = start + span * view.type->bits,
                         .length = static_cast<std::uint32_t>(std::min(span, kMaxCount))};
    scratch.facts[i] = {view.length, start, view.geometry.shape()};
    scratch.specialization.aligned &= start % 128 == 0;
  }

  const Parameter &declared(std::uint32_t i) const {
    return kernel.instance->signature.parameters[i];
  }

  [[noreturn, gnu::cold]] void refuseShape(std::uint32_t i, const View &view,
                                           std::string_view more) const {
    fail(KC_ERROR_ARGUMENT, "'{}' of '{}' is {} and was given {}{}",
         {declared(i).name, kernel.name(), spellShape(declared(i)), view.geometry.shapeText(),
          more});
  }

  void takeTensor(std::uint32_t i, const View &view) {
    const std::vector<Dimension> &shape = declared(i).shape;
    const Geometry geometry = view.geometry.normalized();
    if (geometry.rank != shape.size())
      refuseShape(i, view, ", which has another number of dimensions");
    std::uint32_t *words = &scratch.values[kernel.valueOffsets[i]];
    for (unsigned d = 0; d < geometry.rank; ++d) {
      if (shape[d].name.empty() && geometry.sizes[d] != shape[d].size)
        refuseShape(i, view, "");
      if (geometry.sizes[d] > kMaxCount)
        refuseShape(i, view, format(", but the limit of a size is {}", {kMaxCount}));
      words[ShapeWords::size(d)] = geometry.sizes[d];
      std::memcpy(words + ShapeWords::stride(d), &geometry.strides[d], sizeof(std::int64_t));
    }
    if (isMutable(i) && !view.isDense && geometry.mayOverlapItself())
      refuse(i, "is written, but was given a buffer of {}, which may overlap itself",
             {view.geometry.text()});

    std::uint64_t origin = geometry.origin(), span = geometry.span();
    std::memcpy(words + ShapeWords::kOrigin, &origin, sizeof origin);
    place(i, view, span ? view.startBit - origin * view.type->bits : 0, span);
    scratch.places[i].tensor = &view;
    Specialization &launch = scratch.specialization;
    launch.isSmall = (launch.isSmall || launch.forms.empty()) && span <= kMaxCount &&
                     (kernel.gridTensor != i || view.length <= kMaxCount);
    launch.forms.push_back(view.isDense ? TensorForm::Dense : geometry.form());
  }

  void checkTensorsTogether() {
    for (auto [later, first] : kernel.equalSizes) {
      const View &view = *scratch.places[later.parameter].tensor;
      const Geometry &other = scratch.places[first.parameter].tensor->geometry;
      if (view.geometry.sizes[later.dimension] == other.sizes[first.dimension])
        continue;
      const Parameter &parameter = declared(first.parameter);
      refuseShape(later.parameter, view,
                  later.parameter == first.parameter
                      ? ""
                      : format(", but '{}' is {} and was given {}",
                               {parameter.name, spellShape(parameter), other.shapeText()}));
    }

    Specialization &launch = scratch.specialization;
    if (!launch.isSmall || !kernel.gridTensor)
      return;
    // Along short rows, most of each hardware group would idle. A flat grid mends that, but it
    // spoils the squarer groups that suit a transposed tensor, so one of those lowers the limit.
    std::span sizes = scratch.facts[*kernel.gridTensor].shape;
    std::uint64_t enough = std::ranges::count(launch.forms, TensorForm::Columns) ? 16 : 256;
    launch.hasShortRows = sizes.size() >= 2 && (sizes.back() < enough || sizes.end()[-2] < 8);
  }

  void takeValue(std::uint32_t i, const kc_argument &argument) {
    const kc_type *type = kernel.parameters[i].type;
    std::uint32_t *words = &scratch.values[kernel.valueOffsets[i]];
    scratch.facts[i].words = words;
    std::uint64_t bits = 0;
    switch (argument.kind) {
    case KC_ARGUMENT_DEFAULT:
      if (declared(i).defaultValue.empty())
        refuse(i, "has no default value");
      return takeValue(i, {KC_ARGUMENT_BYTES, type, {.bytes = declared(i).defaultValue.data()}});
    case KC_ARGUMENT_BYTES:
      if (argument.type && argument.type != type)
        refuse(i, "takes {}, but was given {}", {type->name, argument.type->name});
      if (!argument.as.bytes)
        refuse(i, "takes {}, but was given null", {type->name});
      if (type->bits > 64) {
        std::memcpy(words, argument.as.bytes, divideUp(type->bits, 8));
        return;
      }
      std::memcpy(&bits, argument.as.bytes, divideUp(type->bits, 8));
      if (type->kind == KC_TYPE_BOOL)
        bits = bits != 0;
      break;
    case KC_ARGUMENT_INT:
      bits = encodeInteger(i, argument.as.i);
      break;
    case KC_ARGUMENT_UINT:
      bits = encodeInteger(i, argument.as.u);
      break;
    case KC_ARGUMENT_FLOAT:
      if (type->kind != KC_TYPE_FLOAT)
        refuse(i, "takes {}, but was given a float", {type->name});
      bits = encodeFloat(type->data.scalar, argument.as.f);
      break;
    default:
      refuse(i, "takes a value of {}, but was given a buffer", {type->name});
    }

    std::uint64_t unused = 64 - type->bits;
    bits = bits << unused >> unused;
    words[0] = bits;
    if (type->bits > 32)
      words[1] = bits >> 32;
    scratch.facts[i].value = bits;
    if (type->kind == KC_TYPE_SIGNED)
      scratch.facts[i].value = static_cast<std::int64_t>(bits << unused) >> unused;
  }

  std::uint64_t encodeInteger(std::uint32_t i, __int128_t integer) const {
    const kc_type *type = kernel.parameters[i].type;
    if (type->kind == KC_TYPE_FLOAT)
      return encodeIntegerAsFloat(type->data.scalar, integer);
    if (!type->isInteger())
      refuse(i, "takes {}, but was given an integer", {type->name});
    __int128_t count = type->kind == KC_TYPE_BOOL ? 2 : __int128_t{1} << type->bits;
    __int128_t lowest = type->kind == KC_TYPE_SIGNED ? -count / 2 : 0;
    if (integer < lowest || integer >= lowest + count)
      refuse(i, "takes {}, which cannot hold {}", {type->name, toString(integer)});
    return integer;
  }

  Footprint footprintOf(std::uint32_t i) const {
    const LaunchScratch::Place &place = scratch.places[i];
    return {place.allocation->memory()->address * 8 + place.begin, kernel.parameters[i].type->bits,
            (place.tensor ? place.tensor->geometry : Geometry::flat(place.length)).normalized()};
  }

  void checkOverlaps(std::uint32_t written) {
    const LaunchScratch::Place &place = scratch.places[written];
    std::uint64_t base = place.allocation->memory()->address * 8;
    for (std::uint32_t i = 0; i < scratch.places.size(); ++i) {
      const LaunchScratch::Place &other = scratch.places[i];
      if (i == written || other.begin == other.end ||
          other.allocation->addressSpace() != place.allocation->addressSpace())
        continue;
      std::uint64_t otherBase = other.allocation->memory()->address * 8;
      if (otherBase + other.end <= base + place.begin ||
          base + place.end <= otherBase + other.begin)
        continue;

      bool isSameView = otherBase + other.begin == base + place.begin &&
                        otherBase + other.end == base + place.end;
      if (place.tensor || other.tensor) {
        Footprint first = footprintOf(written), second = footprintOf(i);
        isSameView &= first.elementBits == second.elementBits && first.geometry == second.geometry;
        if (!isSameView && !shareBits(first, second))
          continue;
      }
      const char *name = kernel.parameters[written].name;
      if (isMutable(i) || !isSameView)
        refuse(i, "overlaps '{}', which the kernel writes", {name});
      std::array pair = {i, written};
      if (!std::ranges::count(kernel.instance->inPlace, pair))
        refuse(i,
               "is the same view as '{}', but the kernel cannot work in place: it might overwrite "
               "an element before it is read. Pass a copy",
               {name});
      scratch.specialization.aliases.push_back(pair);
    }
  }

  /// By parameter.
  using Reads = std::multimap<std::int64_t, const LaunchExpr *>;

  static void collectReads(const LaunchExpr &expr, Reads &found) {
    if (namesParameter(expr.op) && expr.op != LaunchOp::Aligned)
      found.emplace(expr.value, &expr);
    for (const LaunchExpr &operand : expr.operands)
      collectReads(operand, found);
  }

  std::string valueOf(const LaunchExpr &read) const {
    const Parameter &parameter = declared(read.value);
    if (parameter.isBuffer())
      return toString(
          Expression(read, kernel.instance->signature.parameters).evaluate(scratch.facts.data()));
    std::uint64_t bit = read.op == LaunchOp::Member ? read.operands[0].value : 0;
    Scalar scalar = Member::find(parameter.type, bit).value().scalar;
    const std::uint32_t *words = scratch.facts[read.value].words;
    return infoOf(scalar).isFloat() ? spellValue({.scalar = scalar}, words, bit)
                                    : toString(Member::read(scalar, words, bit));
  }

  [[noreturn, gnu::cold]] void failRequirement(const Requirement &requirement) const {
    Reads reads;
    collectReads(requirement.condition, reads);
    std::set<std::string> shown;
    std::string values;
    for (auto [parameter, read] : reads)
      if (auto [name, isNew] = shown.insert(spell(*read, kernel.instance->signature.parameters));
          isNew)
        appendItem(values, format("{} is {}", {*name, valueOf(*read)}));
    fail(KC_ERROR_ARGUMENT, "'{}' requires {}{}{}",
         {kernel.name(), requirement.text, values.empty() ? "" : ", but ", values});
  }

  const Kernel &kernel;
  Device &device;
  LaunchScratch &scratch;
};

[[noreturn, gnu::cold]] void refuseGivenGrid(const Kernel &kernel) {
  if (kernel.gridTensor)
    fail(KC_ERROR_ARGUMENT,
         "'{}' runs once for each element of '{}', and takes no grid; add @grid to the kernel if "
         "it should run over something else",
         {kernel.name(), kernel.parameters[*kernel.gridTensor].name});
  fail(KC_ERROR_ARGUMENT, "'{}' reads its grid from a buffer, and takes no grid", {kernel.name()});
}

} // namespace

std::array<std::uint32_t, 3> checkArguments(const Kernel &kernel, Device &device,
                                            std::span<const kc_argument> arguments,
                                            const std::uint32_t *grid) {
  if (grid && kernel.instance->signature.isGridFixed)
    refuseGivenGrid(kernel);
  ArgumentChecker checker(kernel, device);
  checker.check(arguments);
  std::array size = grid ? std::array{grid[0], grid[1], grid[2]} : checker.defaultGrid();
  if (const auto &group = kernel.instance->signature.group)
    for (unsigned d = 0; d < 3; ++d)
      if (std::uint64_t{size[d]} * (*group)[d] > kMaxCount)
        fail(KC_ERROR_ARGUMENT, "{} groups of {} are more work-items of '{}' than a u32 can count",
             {size[d], (*group)[d], kernel.name()});
  return size;
}

std::optional<std::array<std::uint32_t, 3>> gridIfAccepted(const Kernel &candidate,
                                                           const Device &device) {
  const LaunchScratch &scratch = device.scratch;
  for (const auto &pair : scratch.specialization.aliases)
    if (!std::ranges::count(candidate.instance->inPlace, pair))
      return std::nullopt;
  for (const Expression &requirement : candidate.requirements)
    if (!requirement.evaluate(scratch.facts.data()))
      return std::nullopt;
  if (candidate.grid.empty())
    return std::nullopt;
  const auto &group = candidate.instance->signature.group;
  std::array<std::uint32_t, 3> grid = {1, 1, 1};
  for (std::size_t d = 0; d < candidate.grid.size(); ++d) {
    __int128_t size = candidate.grid[d].evaluate(scratch.facts.data());
    if (size < 0 || size > kMaxCount || (group && size * (*group)[d] > kMaxCount))
      return std::nullopt;
    grid[d] = size;
  }
  return grid;
}

} // namespace kernelc
