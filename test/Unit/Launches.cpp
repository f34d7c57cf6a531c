// Launches and graphs on every device.

#include "Support.h"
#include "kernelc/ABI/EmbeddedFile.h"

#include <fstream>
#include <thread>

#include <unistd.h>

namespace kernelc {
std::span<const EmbeddedFile> storedBundles();
} // namespace kernelc

using namespace kernelc;

namespace {

struct Block {
  static constexpr const char *kernelcType = "Block{scale:f16,q:[32]i8}";
  f16 scale;
  std::array<std::int8_t, 32> q;
};

struct Table {
  static constexpr const char *kernelcType = "Table{entries:[40]u32}";
  std::array<std::uint32_t, 40> entries;
};

std::int64_t residentBytes() {
  std::int64_t total = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

} // namespace

ON_EVERY_DEVICE(Launches);
ON_EVERY_DEVICE(Graphs);

TEST_P(Launches, DeduceTheirTypes) {
  Buffer y = device.allocate<bf16>(2);
  kernel("quantize")(device.upload(std::vector{2.0F, -6.0F}), y, 0.5F);
  EXPECT_EQ(y.view<std::uint32_t>().download(), Words{0xc040'3f80});
}

TEST_P(Launches, RunABundleOfFormat1) {
  if (GetParam() == "ref")
    GTEST_SKIP() << "no bundle holds code for the interpreter";
  std::string_view bytes = storedBundles()[0].contents;
  ASSERT_EQ(bytes[8], 1);
  Module module = Module::fromBundle(bytes);
  Buffer x = device.upload(Words{9, 1, 2, 3}).slice(1, 4), y = device.allocate<std::uint32_t>(3);
  module.kernel("scale_twice")(x, y, 2);
  EXPECT_EQ(y.download(), (Words{6, 12, 18}));
  module.kernel("scale")(y, y, 10);
  EXPECT_EQ(y.download(), (Words{60, 120, 180}));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"len(x) == len(y)"},
                    [&] { module.kernel("scale")(x, y.slice(0, 2), 1); }));
}

TEST_P(Launches, TakeGenericArguments) {
  Buffer y = device.allocate<std::uint32_t>(3);
  kernel("iota")(y, 10);
  EXPECT_EQ(y.download(), (Words{10, 11, 12}));
  kernel("iota").define("Step", 3)(y, 10);
  EXPECT_EQ(y.download(), (Words{10, 13, 16}));
  kernel("iota<3>")(y, 0);
  EXPECT_EQ(y.download(), (Words{0, 3, 6}));
}

TEST_P(Launches, ConvertNumbersToTheParameterType) {
  Buffer y = device.allocate<float>(5);
  kernel("scalars").grid(1)(y, -128, 65535, 1.00390625 + 0x1p-40, true, -7L);
  EXPECT_EQ(y.download(), (std::vector<float>{-128, 65535, 1.0078125, 1, -7}));

  // Through a double, this integer would become a tie and round down.
  Buffer z = device.allocate<bf16>(1);
  kernel("set")(z, (std::uint64_t{257} << 54) + 1);
  EXPECT_EQ(z.download()[0].bits, 0x5e81);
}

TEST_P(Launches, WorkOnTinyViewsAtAnyOffset) {
  Buffer x = device.upload(sequence<std::uint8_t>(600));
  Buffer length = device.allocate<std::uint32_t>(1);
  for (std::size_t start : {0, 1, 2, 3, 16, 255, 513}) {
    for (std::size_t count : {0, 1, 2, 3, 70}) {
      Buffer y = device.upload(Bytes(600, 0xee));
      kernel("add")(x.slice(1, 1 + count), x.slice(start, start + count),
                    y.slice(start, start + count));
      Bytes expected(600, 0xee);
      for (std::size_t i = 0; i < count; ++i)
        expected[start + i] = 1 + i + start + i;
      ASSERT_EQ(y.download(), expected) << start << "+" << count;
      kernel("store_length")(x.slice(start, start + count), length);
      ASSERT_EQ(length.download()[0], count);
    }
  }
  kernel("store_length")(device.allocate<std::uint8_t>(512).slice(512, 512), length);
  EXPECT_EQ(length.download()[0], 0);
}

TEST_P(Launches, WorkOnHalfBytesOfOneBuffer) {
  Buffer bytes = device.upload(Bytes{0x21, 0x43, 0x65, 0x87});
  Buffer all = bytes.view<u4>();
  kernel("add")(all.slice(0, 3), all.slice(0, 3), all.slice(3, 6));
  EXPECT_EQ(bytes.download(), (Bytes{0x21, 0x23, 0x64, 0x87}));
}

TEST_P(Launches, ReadStructsOf34Bytes) {
  std::vector<Block> blocks(4);
  for (int i = 0; i < 4; ++i) {
    blocks[i].scale = f16(0.5 * i);
    blocks[i].q.fill(static_cast<std::int8_t>(i - 2));
  }
  Buffer y = device.allocate<float>(3);
  kernel("block_sums")(device.upload(blocks).slice(1, 4), y);
  EXPECT_EQ(y.download(), (std::vector<float>{-16, 0, 48}));
}

TEST_P(Launches, WorkInPlace) {
  for (std::size_t start : {0, 1}) {
    Buffer x = device.upload(Words{1, 2, 3, 4}).slice(start, start + 3);
    kernel("add")(x, x, x);
    kernel("add")(device.upload(Words{10, 10, 10}), x, x);
    EXPECT_EQ(x.download(), start ? (Words{14, 16, 18}) : (Words{12, 14, 16}));
  }
}

TEST_P(Launches, TakeDisjointViewsOfOneBuffer) {
  Buffer words = device.upload(Words{1, 2, 3, 0, 0, 0});
  kernel("reverse")(words.slice(0, 3), words.slice(3, 6));
  EXPECT_EQ(words.download(), (Words{1, 2, 3, 3, 2, 1}));

  Buffer bytes = device.upload(Bytes{1, 2, 3, 4, 5, 6, 7});
  kernel("swap")(bytes.slice(0, 3), bytes.slice(3, 6));
  EXPECT_EQ(bytes.download(), (Bytes{4, 5, 6, 1, 2, 3, 7}));
}

TEST_P(Launches, RefuseOtherOverlaps) {
  Buffer x = device.allocate<std::uint32_t>(8);
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"'a'", "overlaps 'y'"},
                    [&] { kernel("add")(x.slice(0, 4), x.slice(1, 5), x.slice(1, 5)); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"'x'", "in place"}, [&] { kernel("reverse")(x, x); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"'b'", "overlaps 'a'"},
                    [&] { kernel("swap")(x.view<std::uint8_t>(), x.view<std::uint8_t>()); }));
  if (auto *address = static_cast<std::uint32_t *>(x.address())) {
    EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"'x'", "overlaps 'y'"},
                      [&] { kernel("reverse")(device.borrow(address + 7, 1), x); }));
  }
}

TEST_P(Launches, CoverEachPointOfTheGridOnce) {
  for (auto [x, y, z] : {std::array{37, 11, 3}, {1, 70'001, 1}, {1, 1, 4099}, {5, 0, 2}}) {
    std::size_t count = std::size_t{1} * x * y * z;
    Buffer out = device.allocate<std::uint32_t>(count + 1);
    kernel("coordinates")(out, x, y, z);
    Words expected = sequence<std::uint32_t>(count, 1);
    expected.push_back(0);
    EXPECT_TRUE(out.download() == expected) << x << "x" << y << "x" << z;
  }
}

TEST_P(Launches, RunMoreThan65535GroupsInADimension) {
  for (auto [x, y, z] : {std::array{65'537, 1, 1}, {1, 65'537, 1}, {1, 1, 65'537}}) {
    Buffer out = device.allocate<std::uint32_t>(65'537);
    kernel("group_ids").grid(x, y, z)(out);
    EXPECT_TRUE(out.download() == sequence<std::uint32_t>(65'537, 1)) << x << "x" << y << "x" << z;
  }
}

TEST_P(Launches, TakeMoreValuesThanPushConstantsHold) {
  Table table{};
  std::iota(table.entries.begin(), table.entries.end(), 100);
  Buffer y = device.allocate<std::uint32_t>(40);
  kernel("spill")(y, table);
  EXPECT_EQ(y.download(), sequence<std::uint32_t>(40, 100));
}

TEST_P(Launches, TakeElevenBuffersOrNameTheLimit) {
  Buffer x = device.upload(Words{1, 2});
  Buffer y = device.allocate<std::uint32_t>(2);
  try {
    kernel("sum_ten")(x, x, x, x, x, x, x, x, x, x, y);
    EXPECT_EQ(y.download(), (Words{10, 20}));
  } catch (const Error &error) {
    EXPECT_EQ(GetParam(), "webgpu") << error.what();
    EXPECT_TRUE(fails(KC_ERROR_UNSUPPORTED, {"11", "limit"}, [&] { throw error; }));
  }
}

TEST_P(Launches, ReachPastFourGiB) {
  constexpr std::uint64_t kStart = (std::uint64_t{1} << 32) + 5;
  // The cpu device touches only the pages that it uses.
  if (GetParam() != "cpu" && !(device.info().is_gpu && GetParam() != "webgpu"))
    GTEST_SKIP() << "it would fill 4 GiB of this machine's memory";
  Buffer<std::uint8_t> all;
  try {
    all = device.allocate<std::uint8_t>(kStart + 11);
  } catch (const Error &error) {
    ASSERT_EQ(error.status(), KC_ERROR_OUT_OF_MEMORY);
    GTEST_SKIP() << error.what();
  }
  kernel("set")(all.slice(kStart, kStart + 2), 7);
  EXPECT_EQ(all.slice(kStart - 1, kStart + 3).download(), (Bytes{0, 7, 7, 0}));
  EXPECT_EQ(all.slice(4, 8).download(), Bytes(4));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"'y'", "4294967295"}, [&] { kernel("set")(all, 7); }));
}

TEST_P(Launches, AreOrderedWithWritesAndSurviveFrees) {
  constexpr std::size_t kLength = 70'000;
  Buffer x = device.allocate<std::uint32_t>(kLength);
  Buffer total = device.allocate<std::uint32_t>(kLength);
  for (std::uint32_t round = 1; round <= 4; ++round) {
    x.write(Words(kLength, round));
    kernel("add")(x, total, total);
    kernel("add")(device.upload(Words(kLength, 100)), total, total);
  }
  EXPECT_TRUE(total.download() == Words(kLength, 410));
}

TEST_P(Launches, PrintAndAssert) {
  kernel("report")(device.upload(std::vector{3, 8}));
  EXPECT_EQ(printed, (std::vector<std::string>{"x[0] = 3, half 1.5", "x[1] = 8, half 4"}));
  EXPECT_TRUE(fails(KC_ERROR_CHECK, {"kernels.kc:", "(1, 0, 0)", "-5 is negative"},
                    [&] { kernel("report")(device.upload(std::vector{3, -5})); }));
  EXPECT_NO_THROW(kernel("report")(device.upload(std::vector{1})));
}

TEST_P(Launches, CanBeTimed) {
  Buffer y = device.allocate<std::uint32_t>(10'000);
  double seconds = device.time([&] { kernel("increment")(y); });
  EXPECT_GT(seconds, 0);
  EXPECT_LT(seconds, 3600);
  EXPECT_EQ(kc_device_timer_stop(device.handle(), &seconds), KC_ERROR_USAGE);
}

TEST_P(Launches, ComeFromManyThreads) {
  Buffer shared = device.allocate<std::uint32_t>(5000);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::uint32_t id = 0; id < 4; ++id) {
    threads.emplace_back([&, id] {
      Buffer own = (id ? device : Device::open(GetParam())).allocate<std::uint32_t>(100);
      for (int round = 0; round < 10; ++round) {
        kernel("increment")(shared);
        kernel("iota")(own, id + round);
        EXPECT_EQ(own.download(), sequence<std::uint32_t>(100, id + round));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(shared.download(), Words(5000, 40));
}

TEST_P(Launches, LeaveMemoryFlat) {
  if (KERNELC_IS_SANITIZED)
    GTEST_SKIP() << "a sanitizer holds freed memory back";
  // A software GPU driver takes a hundred times as long over each.
  int cycles = GetParam() == "cpu" || GetParam() == "cuda" ? 100'000 : 2000;
  auto cycle = [&](int count) {
    for (int i = 0; i < count; ++i)
      kernel("increment")(device.allocate<std::uint32_t>(64));
    device.finish();
    return residentBytes();
  };
  // Pools and queues may grow for a while; a leak never stops.
  std::int64_t growth = INT64_MAX;
  std::int64_t before = cycle(100);
  for (int attempt = 0; attempt < 4 && growth >= std::int64_t{16} * cycles; ++attempt) {
    std::int64_t after = cycle(cycles);
    growth = after - std::exchange(before, after);
  }
  EXPECT_LT(growth, 16 * cycles);
}

TEST_P(Graphs, RunOnlyWhenLaunchedAndReadBuffersAfresh) {
  Buffer x = device.upload(Words{1, 2, 3});
  Buffer y = device.allocate<std::uint32_t>(3);
  Graph graph = device.record([&] {
    Buffer temporary = device.allocate<std::uint32_t>(3);
    temporary.fill(0x100);
    kernel("add")(x, temporary, temporary);
    kernel("reverse")(temporary, y);
    x.slice(0, 1).copyFrom(y.slice(0, 1));
  });
  EXPECT_EQ(y.download(), Words(3));
  graph.launch();
  graph.launch();
  EXPECT_EQ(y.download(), (Words{0x103, 0x102, 0x203}));
  x.write(Words{7, 8, 9});
  graph.launch();
  graph = {};
  EXPECT_EQ(y.download(), (Words{0x109, 0x108, 0x107}));
}

TEST_P(Graphs, KeepHundredsOfDependentLaunchesInOrder) {
  // Long enough on the cpu to be shared between workers.
  std::size_t length = GetParam() == "cpu" ? 100'003 : 67;
  Buffer a = device.upload(sequence<std::uint32_t>(length));
  Buffer b = device.allocate<std::uint32_t>(length);
  Graph graph = device.record([&] {
    for (int i = 0; i < 100; ++i) {
      kernel("reverse")(a, b);
      kernel("increment")(b);
      kernel("reverse")(b, a);
      kernel("increment")(a);
    }
  });
  for (int replay = 0; replay < 3; ++replay)
    graph.launch();
  EXPECT_TRUE(a.download() == sequence<std::uint32_t>(length, 600));
}

TEST_P(Graphs, HoldStagingLongValuesAndMessages) {
  Buffer words = device.allocate<std::uint32_t>(80);
  Table table{};
  table.entries.fill(4);
  Graph graph = device.record([&] {
    kernel("spill")(words.slice(0, 40), table);
    kernel("reverse")(words.slice(0, 40), words.slice(40, 80));
    kernel("report")(words.slice(79, 80).view<std::int32_t>());
  });
  graph.launch();
  graph.launch();
  EXPECT_EQ(printed, std::vector<std::string>(2, "x[0] = 4, half 2"));
}

TEST_P(Graphs, RefuseHostAccessAndLeaveOtherThreadsAlone) {
  Buffer x = device.allocate<std::uint32_t>(1);
  EXPECT_TRUE(fails(KC_ERROR_USAGE, {"cannot read"}, [&] {
    device.record([&] {
      kernel("increment")(x);
      std::jthread([&] { kernel("iota")(x, 5); }).join();
      x.download();
    });
  }));
  device.record([] {}).launch();
  EXPECT_EQ(x.download(), Words{5});
}
