#include "SearchSpace.h"

#include "Session.h"

#include <algorithm>

namespace kernelc::cli {
namespace {

/// Each is compiled and timed, so this many already take the better part of an hour.
constexpr double kMaxCombinations = 4096;

struct Axis {
  std::string name;
  std::vector<std::string> values;
};

/// Splits at the commas outside brackets, so that `vec<f32,4>` is one value and `1<<4,8` two.
std::vector<std::string> splitValues(std::string_view list) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    char c = list[i];
    bool isShift = list.substr(i, 2) == "<<" || (i > 0 && list.substr(i - 1, 2) == "<<");
    if (std::string_view("<([{").find(c) != std::string_view::npos && !isShift)
      ++depth;
    else if (std::string_view(">)]}").find(c) != std::string_view::npos && depth > 0)
      --depth;
    if (c == ',' && depth == 0)
      values.emplace_back();
    else if (c != ' ' || !values.back().empty())
      values.back() += c;
  }
  return values;
}

Axis parseAxis(const std::string &text) {
  auto [name, list] = splitAssignment(text, "--try NAME=V1,V2,...");
  Axis axis{name};
  for (const std::string &value : splitValues(list)) {
    if (value.empty())
      throw Failure("--try " + text + ": a value is empty", kBadUsage);
    if (!std::ranges::count(axis.values, value))
      axis.values.push_back(value);
  }
  return axis;
}

} // namespace

std::vector<Constants> combinationsOf(const std::vector<std::string> &tries) {
  std::vector<Axis> axes;
  double count = 1;
  for (const std::string &text : tries) {
    Axis axis = parseAxis(text);
    if (std::ranges::count(axes, axis.name, &Axis::name))
      throw Failure("--try names " + quote(axis.name) + " twice", kBadUsage);
    count *= static_cast<double>(axis.values.size());
    axes.push_back(std::move(axis));
  }
  if (count > kMaxCombinations)
    throw Failure(formatNumber("the --try flags make %.15g candidates", count) +
                      formatNumber(", and the limit is %g; try fewer values", kMaxCombinations),
                  kBadUsage);

  std::vector<Constants> combinations(1);
  for (const Axis &axis : axes) {
    std::vector<Constants> longer;
    for (const Constants &start : combinations)
      for (const std::string &value : axis.values)
        longer.emplace_back(start).emplace_back(axis.name, value);
    combinations = std::move(longer);
  }
  return combinations;
}

} // namespace kernelc::cli
