// The arithmetic of strided views, against lists of their elements.

#include "Launch/Geometry.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

using namespace kernelc;

namespace {

using Offsets = std::vector<std::int64_t>;

/// In row-major order.
Offsets offsetsOf(const Geometry &geometry) {
  Offsets offsets = {0};
  for (unsigned d = 0; d < geometry.rank; ++d) {
    Offsets longer;
    for (std::int64_t offset : offsets)
      for (std::int64_t i = 0; i < static_cast<std::int64_t>(geometry.sizes[d]); ++i)
        longer.push_back(offset + i * geometry.strides[d]);
    offsets = longer;
  }
  return offsets;
}

class Geometries : public testing::Test {
protected:
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  }

  /// Mostly a dense array that is stepped through, reversed and permuted, as real ones are.
  Geometry withStrides(Geometry geometry) {
    std::vector<unsigned> order(geometry.rank);
    for (unsigned d = 0; d < geometry.rank; ++d)
      order[d] = geometry.rank - 1 - d;
    if (between(0, 1))
      std::ranges::shuffle(order, random);
    std::int64_t stride = 1;
    for (unsigned d : order) {
      stride *= between(0, 3) ? 1 : between(2, 3);
      geometry.strides[d] = between(0, 5) ? stride : between(0, 1) ? -stride : between(-7, 7);
      stride *= std::max<std::int64_t>(geometry.sizes[d], 1);
    }
    return geometry;
  }

  Geometry any() {
    Geometry geometry{static_cast<std::uint32_t>(between(0, 9) ? between(1, 3) : between(4, 6))};
    for (unsigned d = 0; d < geometry.rank; ++d)
      geometry.sizes[d] = between(0, 40) ? between(1, geometry.rank > 3 ? 2 : 4) : 0;
    return withStrides(geometry);
  }

  std::mt19937 random{17};
};

TEST_F(Geometries, KnowTheirSpanAndForm) {
  std::set<TensorForm> seen;
  for (int trial = 0; trial < 3000; ++trial) {
    Geometry geometry = any();
    SCOPED_TRACE(geometry.text());
    Offsets offsets = offsetsOf(geometry);
    ASSERT_EQ(geometry.length(), offsets.size());
    ASSERT_EQ(offsetsOf(geometry.normalized()), offsets);
    bool isDense = true;
    for (std::int64_t i = 0; i < std::ssize(offsets); ++i)
      isDense &= offsets[i] == i;
    ASSERT_EQ(geometry.isDense(), isDense);
    TensorForm form = geometry.form();
    seen.insert(form);
    ASSERT_EQ(form == TensorForm::Dense, isDense);
    if (offsets.empty()) {
      ASSERT_EQ(geometry.span() + geometry.origin() + geometry.mayOverlapItself(), 0U);
      continue;
    }

    auto [lowest, highest] = std::ranges::minmax(offsets);
    ASSERT_EQ(geometry.span(), static_cast<std::uint64_t>(highest - lowest + 1));
    ASSERT_EQ(geometry.origin(), static_cast<std::uint64_t>(-lowest));
    if (std::set(offsets.begin(), offsets.end()).size() != offsets.size())
      ASSERT_TRUE(geometry.mayOverlapItself());
    if (isDense)
      ASSERT_FALSE(geometry.mayOverlapItself());
    // Code for a form takes one stride to be 1 and the origin to be 0, which must change nothing.
    auto suits = [&](unsigned fromLast) {
      Geometry assumed = geometry;
      assumed.strides[geometry.rank - fromLast] = 1;
      return lowest == 0 && offsetsOf(assumed) == offsets;
    };
    ASSERT_EQ(form >= TensorForm::Rows, suits(1));
    ASSERT_EQ(form == TensorForm::Columns, !suits(1) && geometry.rank > 1 && suits(2));
  }
  EXPECT_EQ(seen.size(), 4U);
}

TEST_F(Geometries, ShareBitsExactlyWhenTheirElementsDo) {
  int interleaved = 0, sharing = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    auto footprint = [&] {
      constexpr std::uint64_t kNibbles[] = {1, 2, 2, 2, 3, 8};
      return Footprint{4 * static_cast<std::uint64_t>(between(0, 16)), 4 * kNibbles[between(0, 5)],
                       any()};
    };
    auto nibblesOf = [](const Footprint &view) {
      std::set<std::uint64_t> nibbles;
      for (std::int64_t offset : offsetsOf(view.geometry))
        for (std::uint64_t bit = 0; bit < view.elementBits; bit += 4)
          nibbles.insert(view.startBit + (view.geometry.origin() + offset) * view.elementBits +
                         bit);
      return nibbles;
    };
    Footprint first = footprint(), second = footprint();
    std::set one = nibblesOf(first), other = nibblesOf(second);
    bool shares = std::ranges::any_of(one, [&](std::uint64_t at) { return other.contains(at); });
    ASSERT_EQ(shareBits(first, second), shares) << "trial " << trial;
    sharing += shares;
    interleaved += !shares && !one.empty() && !other.empty() && *one.begin() < *other.rbegin() &&
                   *other.begin() < *one.rbegin();
  }
  EXPECT_GT(sharing, 500);
  EXPECT_GT(interleaved, 100);
}

TEST_F(Geometries, PartTheColumnsOfAHugeMatrix) {
  Footprint everySecond{0, 32, {2, {1'500'000'000, 4}, {16, 1}}};
  Footprint everyThird{4 * 32UL, 32, {2, {1'000'000'000, 4}, {24, 1}}};
  EXPECT_FALSE(shareBits(everySecond, everyThird));
  everySecond.geometry.sizes[1] = 5;
  EXPECT_TRUE(shareBits(everySecond, everyThird));
}

TEST_F(Geometries, AreWalkedInRunsThatPairEachElement) {
  for (int trial = 0; trial < 3000; ++trial) {
    Geometry first = any(), other = between(0, 1) ? first : withStrides(first);
    if (first.length() == 0)
      continue;
    SCOPED_TRACE(first.text() + " with " + other.text());
    Offsets ones = offsetsOf(first), others = offsetsOf(other);
    std::vector<std::pair<std::int64_t, std::int64_t>> expected, walked;
    for (std::size_t i = 0; i < ones.size(); ++i)
      expected.emplace_back(ones[i], others[i]);
    std::ranges::sort(expected);

    Walk walk(first, other);
    walk.forEachRun([&](std::int64_t offset, std::int64_t otherOffset) {
      for (std::int64_t i = 0; i < static_cast<std::int64_t>(walk.runLength()); ++i)
        walked.emplace_back(offset + i, otherOffset + i);
    });
    ASSERT_EQ(walk.runCount() * walk.runLength(), walked.size());
    if (first.mayOverlapItself())
      std::ranges::sort(walked);
    else if (first == other && first.span() == first.length())
      ASSERT_EQ(walk.runCount(), 1U);
    ASSERT_EQ(walked, expected);
  }
}

} // namespace
