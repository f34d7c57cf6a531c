#include "Geometry.h"

#include "ABI/Support.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace kernelc {
namespace {

template <class Number>
std::string listText(std::span<const Number> numbers) {
  std::string list;
  for (Number number : numbers)
    appendItem(list, std::to_string(number));
  return "[" + list + "]";
}

/// Decides whether a sum of steps can land in a range, where each step is taken from 0 times up to
/// a limit. That is a knapsack problem, but strides are few and mostly divide one another.
class StepSearch {
public:
  void add(const Footprint &view) {
    for (unsigned d = 0; d < view.geometry.rank; ++d) {
      if (view.geometry.sizes[d] <= 1 || view.geometry.strides[d] == 0)
        continue;
      auto step = static_cast<std::int64_t>(std::abs(view.geometry.strides[d]) * view.elementBits);
      Term *term = std::ranges::find(terms, terms + count, step, &Term::step);
      if (term == terms + count)
        terms[count++].step = step;
      term->most += static_cast<std::int64_t>(view.geometry.sizes[d] - 1);
    }
  }

  bool canReach(std::int64_t low, std::int64_t high) {
    std::ranges::sort(terms, terms + count, std::greater(), &Term::step);
    for (unsigned i = count; i-- > 0;) {
      terms[i].reach = terms[i + 1].reach + terms[i].step * terms[i].most;
      terms[i].divisor = std::gcd(terms[i + 1].divisor, terms[i].step);
    }
    // The large steps make multiples of their common divisor, which the small ones must bridge.
    // This parts the columns of one matrix at once, however differently their rows are picked.
    std::int64_t divisor = 0;
    for (unsigned i = 0; i < count; ++i) {
      divisor = std::gcd(divisor, terms[i].step);
      if (!holdsMultiple(low - terms[i + 1].reach, high, divisor))
        return false;
    }
    return search(0, low, high);
  }

private:
  struct Term {
    std::int64_t step = 0, most = 0;
    /// The largest sum of this term and the smaller ones, and what divides every such sum.
    std::int64_t reach = 0, divisor = 0;
  };

  static bool holdsMultiple(std::int64_t low, std::int64_t high, std::int64_t divisor) {
    return high >= 0 && high - high % divisor >= low;
  }

  bool search(unsigned index, std::int64_t low, std::int64_t high) {
    const Term &term = terms[index];
    if (--stepsLeft < 0)
      return true;
    if (index == count)
      return low <= 0 && high >= 0;
    if (!holdsMultiple(low, high, term.divisor))
      return false;
    std::int64_t needed = std::max<std::int64_t>(low - terms[index + 1].reach, 0);
    std::int64_t most = std::min(term.most, high / term.step);
    for (std::int64_t times = (needed + term.step - 1) / term.step; times <= most; ++times)
      if (search(index + 1, low - times * term.step, high - times * term.step))
        return true;
    return false;
  }

  /// The one after the last is empty.
  Term terms[2 * kMaxRank + 1];
  unsigned count = 0;
  int stepsLeft = 10'000;
};

} // namespace

Geometry Geometry::dense(std::span<const std::uint64_t> shape) {
  Geometry geometry{static_cast<std::uint32_t>(shape.size())};
  std::uint64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    geometry.sizes[d] = shape[d];
    geometry.strides[d] = static_cast<std::int64_t>(stride);
    stride *= std::max<std::uint64_t>(shape[d], 1);
  }
  return geometry;
}

std::uint64_t Geometry::length() const {
  std::uint64_t product = 1;
  for (std::uint64_t size : shape())
    product *= size;
  return product;
}

std::uint64_t Geometry::span() const {
  std::uint64_t count = 1;
  for (unsigned d = 0; d < rank; ++d) {
    if (sizes[d] == 0)
      return 0;
    count += (sizes[d] - 1) * std::abs(strides[d]);
  }
  return count;
}

std::uint64_t Geometry::origin() const {
  std::uint64_t count = 0;
  for (unsigned d = 0; d < rank; ++d) {
    if (sizes[d] == 0)
      return 0;
    if (strides[d] < 0)
      count += (sizes[d] - 1) * -strides[d];
  }
  return count;
}

Geometry Geometry::normalized() const {
  Geometry result = *this;
  bool isEmpty = length() == 0;
  for (unsigned d = 0; d < rank; ++d)
    if (isEmpty || sizes[d] == 1)
      result.strides[d] = 0;
  return result;
}

bool Geometry::isDense() const {
  bool isPacked = true;
  std::uint64_t stride = 1;
  for (unsigned d = rank; d-- > 0; stride *= sizes[d])
    isPacked &= sizes[d] == 1 || static_cast<std::uint64_t>(strides[d]) == stride;
  return isPacked || stride == 0;
}

TensorForm Geometry::form() const {
  if (isDense())
    return TensorForm::Dense;
  for (unsigned d = 0; d < rank; ++d)
    if (sizes[d] > 1 && strides[d] < 0)
      return TensorForm::Any;
  auto hasUnitStride = [&](unsigned d) { return sizes[d] == 1 || strides[d] == 1; };
  if (hasUnitStride(rank - 1))
    return TensorForm::Rows;
  return rank > 1 && hasUnitStride(rank - 2) ? TensorForm::Columns : TensorForm::Any;
}

bool Geometry::mayOverlapItself() const {
  if (length() == 0)
    return false;
  Walk walk(*this, *this);
  for (unsigned level = 0; level < walk.count; ++level)
    if (static_cast<std::uint64_t>(walk.axes[level].stride) < walk.spanBelow(level))
      return true;
  return false;
}

std::string Geometry::shapeText() const { return listText(shape()); }

std::string Geometry::text() const {
  return format("shape {} and strides {}",
                {shapeText(), listText(std::span<const std::int64_t>(strides.data(), rank))});
}

bool shareBits(const Footprint &first, const Footprint &second) {
  std::uint64_t end = second.startBit + second.geometry.span() * second.elementBits;
  if (first.geometry.length() == 0 || second.geometry.length() == 0 || end <= first.startBit ||
      first.startBit + first.geometry.span() * first.elementBits <= second.startBit)
    return false;
  // Go up from the lowest bit of one and down from the highest bit of the other. They meet if
  // their steps cover the distance, less some bits within either element.
  StepSearch search;
  search.add(first);
  search.add(second);
  auto distance = static_cast<std::int64_t>(end - 1 - first.startBit);
  auto slack = static_cast<std::int64_t>(first.elementBits - 1 + second.elementBits - 1);
  return search.canReach(distance - slack, distance);
}

Walk::Walk(const Geometry &first, const Geometry &other) {
  std::array<Axis, kMaxRank> sorted;
  unsigned used = 0;
  for (unsigned d = 0; d < first.rank; ++d) {
    Axis axis{first.sizes[d], first.strides[d], other.strides[d]};
    if (axis.size == 1)
      continue;
    if (axis.stride < 0) {
      offset += axis.stride * static_cast<std::int64_t>(axis.size - 1);
      otherOffset += axis.otherStride * static_cast<std::int64_t>(axis.size - 1);
      axis = {axis.size, -axis.stride, -axis.otherStride};
    }
    unsigned place = used++;
    for (; place > 0 && sorted[place - 1].stride >= axis.stride; --place)
      sorted[place] = sorted[place - 1];
    sorted[place] = axis;
  }
  for (const Axis &axis : std::span(sorted).first(used)) {
    Axis &inner = axes[count ? count - 1 : 0];
    auto size = static_cast<std::int64_t>(inner.size);
    if (count && axis.stride == inner.stride * size && axis.otherStride == inner.otherStride * size)
      inner.size *= axis.size;
    else
      axes[count++] = axis;
  }
}

std::uint64_t Walk::spanBelow(unsigned level) const {
  std::uint64_t span = 1;
  for (const Axis &axis : std::span(axes).first(level))
    span += (axis.size - 1) * axis.stride;
  return span;
}

std::uint64_t Walk::countFrom(unsigned level) const {
  std::uint64_t product = 1;
  for (; level < count; ++level)
    product *= axes[level].size;
  return product;
}

} // namespace kernelc
