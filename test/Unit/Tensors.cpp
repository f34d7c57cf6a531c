// Shapes and strided views on every device: their memory, and kernels that take them.

#include "Support.h"

#include <cstdlib>
#include <filesystem>
#include <random>

#include <unistd.h>

using namespace kernelc;

namespace {

using Sizes = std::vector<std::uint64_t>;
using Strides = std::vector<std::int64_t>;
using Matrix = Buffer<std::uint32_t>;

/// Counts from 0, so that each element tells where it lies.
Matrix counting(const Device &device, std::uint64_t rows, std::uint64_t columns) {
  return device.upload(HostTensor{Sizes{rows, columns}, sequence<std::uint32_t>(rows * columns)});
}

/// A view, and where each of its elements lies in the buffer that it came from.
struct Picked {
  AnyBuffer view;
  std::vector<std::size_t> places;
};

/// Some of a cube's elements, in this shape, by random steps along its sides in a random order.
Picked pick(const AnyBuffer &cube, const Sizes &shape, std::mt19937 &random) {
  std::int64_t side = cube.shape()[0];
  Picked picked{cube, {0}};
  Strides pitches = {side * side, side, 1};
  for (unsigned d = 0; d < 2; ++d) {
    unsigned other = d + random() % (3 - d);
    picked.view = picked.view.transpose(d, other);
    std::swap(pitches[d], pitches[other]);
  }
  for (unsigned d = 0; d < 3; ++d) {
    std::int64_t size = shape[d], step = 2 * size <= side && random() % 2 ? 2 : 1;
    std::int64_t reach = (size - 1) * step + 1, begin = random() % (side - reach + 1);
    bool isReversed = random() % 4 == 0;
    picked.view = picked.view.narrow(d, begin, begin + reach, isReversed ? -step : step);
    std::vector<std::size_t> places;
    for (std::size_t place : picked.places)
      for (std::int64_t i = 0; i < size; ++i)
        places.push_back(place + (begin + (isReversed ? size - 1 - i : i) * step) * pitches[d]);
    picked.places = places;
  }
  return picked;
}

Bytes pack(std::span<const std::uint8_t> nibbles) {
  Bytes bytes((nibbles.size() + 1) / 2);
  for (std::size_t i = 0; i < nibbles.size(); ++i)
    bytes[i / 2] |= nibbles[i] << i % 2 * 4;
  return bytes;
}

Bytes contents(const AnyBuffer &view) {
  Bytes bytes(view.bytes(), 0xaa);
  view.readBytes(bytes.data(), bytes.size());
  return bytes;
}

/// Turns the cache on while it lives, in a folder of its own.
class TemporaryCache {
public:
  TemporaryCache() : folder(testing::TempDir() + "kernelc-" + std::to_string(getpid())) {
    for (auto [name, value] :
         {std::pair("KERNELC_CACHE", "1"), {"KERNELC_CACHE_DIR", folder.c_str()}}) {
      const char *old = std::getenv(name);
      saved.emplace_back(name, old ? std::optional<std::string>(old) : std::nullopt);
      setenv(name, value, 1);
    }
  }
  ~TemporaryCache() {
    for (const auto &[name, value] : saved)
      value ? setenv(name, value->c_str(), 1) : unsetenv(name);
    std::filesystem::remove_all(folder);
  }

private:
  std::string folder;
  std::vector<std::pair<const char *, std::optional<std::string>>> saved;
};

} // namespace

ON_EVERY_DEVICE(Views);
ON_EVERY_DEVICE(Tensors);

TEST(Shapes, FollowEachView) {
  Matrix matrix = counting(Device::open("cpu"), 3, 4);
  EXPECT_EQ(matrix.strides(), (Strides{4, 1}));
  EXPECT_EQ(matrix.transpose().narrow(0, 0, 4, -3).downloadTensor(),
            (HostTensor{Sizes{2, 3}, Words{3, 7, 11, 0, 4, 8}}));
  EXPECT_EQ(matrix.select(1, 2).slice(1, 3).download(), (Words{6, 10}));
  EXPECT_EQ(matrix.slice(3, 6).downloadTensor(), (HostTensor{Sizes{3}, Words{3, 4, 5}}));
  EXPECT_EQ(matrix.narrow(0, 0, 3, -1).strided(-7, {2, 2}, {0, 5}).download(), (Words{1, 6, 1, 6}));
  EXPECT_EQ(matrix.narrow(1, 1, 4, INT64_MIN).download(), (Words{3, 7, 11}));
  EXPECT_TRUE(matrix.narrow(0, 1, 3).isDense());
  EXPECT_FALSE(matrix.narrow(1, 1, 3).isDense());
  EXPECT_TRUE(matrix.transpose().narrow(1, 3, 3).isDense());
  EXPECT_EQ(*static_cast<std::uint32_t *>(matrix.narrow(0, 0, 3, -1).address()), 8);
}

TEST(Shapes, ChangeWithTheType) {
  Matrix matrix = counting(Device::open("cpu"), 3, 4);
  EXPECT_EQ(matrix.view<std::uint8_t>().shape(), (Sizes{3, 16}));
  EXPECT_EQ((matrix.view<Vec<float, 4>>().shape()), Sizes{3});
  EXPECT_EQ(matrix.reshape({6, 2}).view<double>().shape(), (Sizes{6, 1}));
  EXPECT_EQ(matrix.reshape({4, 3}).view<double>().shape(), Sizes{6});
  EXPECT_EQ(matrix.transpose().view<float>().strides(), (Strides{1, 4}));
  Buffer pairs = matrix.narrow(1, 2, 4).narrow(0, 0, 3, -1).view<Vec<std::uint32_t, 2>>();
  EXPECT_EQ(pairs.strides(), Strides{-2});
  EXPECT_EQ(pairs.download()[0][1], 11);
}

TEST(Shapes, AreNamedWhenAViewIsRefused) {
  Device device = Device::open("cpu");
  Matrix matrix = counting(device, 3, 4), turned = matrix.transpose();
  Matrix repeated = matrix.strided(0, {3, 4}, {0, 1});
  auto refused = [](std::initializer_list<std::string_view> parts, auto work) {
    return fails(KC_ERROR_ARGUMENT, parts, work);
  };
  EXPECT_TRUE(refused({"[4, 3]", "[1, 4]", "narrow"}, [&] { turned.slice(0, 2); }));
  EXPECT_TRUE(refused({"[4, 3]", "not dense"}, [&] { turned.reshape({12}); }));
  EXPECT_TRUE(refused({"[4, 3]", "last stride"}, [&] { turned.view<std::uint8_t>(); }));
  EXPECT_TRUE(refused({"12 elements", "[5, 2]"}, [&] { matrix.reshape({5, 2}); }));
  EXPECT_TRUE(refused({"too large"}, [&] { matrix.reshape({(1UL << 63) + 6, 2}); }));
  EXPECT_TRUE(refused({"not 0"}, [&] { matrix.reshape({}); }));
  EXPECT_TRUE(refused({"not 7"}, [&] { matrix.reshape({12, 1, 1, 1, 1, 1, 1}); }));
  EXPECT_TRUE(refused({"dimension 2"}, [&] { matrix.transpose(0, 2); }));
  EXPECT_TRUE(refused({"1..4", "[3, 4]"}, [&] { matrix.narrow(0, 1, 4); }));
  EXPECT_TRUE(refused({"step of 0"}, [&] { matrix.narrow(0, 0, 1, 0); }));
  EXPECT_TRUE(refused({"index 4"}, [&] { matrix.select(1, 4); }));
  EXPECT_TRUE(refused({"only dimension"}, [&] { matrix.select(0, 0).select(0, 0); }));
  EXPECT_TRUE(refused({"1..13", "0..12"}, [&] { matrix.strided(1, {3, 4}, {4, 1}); }));
  EXPECT_TRUE(refused({"-1..1"}, [&] { matrix.strided(0, {2}, {-1}); }));
  EXPECT_TRUE(refused({"spans"}, [&] { matrix.strided(0, {5}, {INT64_MAX / 2 + 1}); }));
  EXPECT_TRUE(refused({"[4, 3]", "[3, 4]"}, [&] { matrix.copyFrom(turned); }));
  EXPECT_TRUE(refused({"overlap itself"}, [&] { repeated.write(Words(12)); }));
  EXPECT_TRUE(refused({"overlap itself"}, [&] { repeated.fill(1); }));
  EXPECT_TRUE(refused({"overlap itself"}, [&] { repeated.copyFrom(matrix); }));
  EXPECT_TRUE(
      fails(KC_ERROR_OUT_OF_MEMORY, {}, [&] { device.allocate<float>({1UL << 32, 1UL << 32}); }));
}

// Random writes, fills, copies (which may overlap) and reads, against a plain array of elements.
TEST_P(Views, LeaveTheirGapsAlone) {
  constexpr std::uint64_t kSide = 6;
  std::mt19937 random(2);
  for (const char *name : {"u4", "u8", "[3]u4", "u32", "[3]u16"}) {
    SCOPED_TRACE(name);
    const kc_type *type = parseType(name);
    std::size_t width = kc_type_bits(type) / 4;
    AnyBuffer cube = device.allocate(type, {kSide, kSide, kSide});
    Bytes model(cube.size() * width);
    for (int step = 0; step < 24; ++step) {
      Sizes shape(3);
      std::ranges::generate(shape, [&] { return random() % 3 ? 1 + random() % kSide : kSide; });
      Picked to = pick(cube, shape, random), from = pick(cube, shape, random);
      Bytes data(to.places.size() * width);
      std::ranges::generate(data, [&] { return random() % 16; });
      if (step % 3 == 0) {
        to.view.writeBytes(pack(data).data(), to.view.bytes());
      } else if (step % 3 == 1) {
        for (std::size_t i = width; i < data.size(); ++i)
          data[i] = data[i - width];
        ASSERT_EQ(kc_buffer_fill(to.view.handle(), pack(data).data()), KC_OK) << kc_last_error();
      } else {
        for (std::size_t i = 0; i < from.places.size(); ++i)
          std::copy_n(&model[from.places[i] * width], width, &data[i * width]);
        to.view.copyFrom(from.view);
      }
      for (std::size_t i = 0; i < to.places.size(); ++i)
        std::copy_n(&data[i * width], width, &model[to.places[i] * width]);
      ASSERT_EQ(contents(to.view), pack(data)) << "step " << step;
      ASSERT_EQ(contents(cube), pack(model)) << "step " << step;
    }
  }
}

// Its span is cut into several blocks, and its rows are too far apart to share one.
TEST_P(Views, MoveTheColumnsOfALargeMatrix) {
  Matrix memory = device.allocate<std::uint32_t>(3'000'000);
  for (std::uint64_t rows : {3, 3000}) {
    Matrix matrix = memory.reshape({rows, memory.size() / rows});
    Matrix columns = matrix.narrow(1, 1, 4, 2).narrow(0, 0, rows, -1).transpose();
    Words values = sequence<std::uint32_t>(2 * rows, 1);
    matrix.fill(7);
    columns.write(values);
    EXPECT_EQ(columns.download(), values);
    EXPECT_EQ(matrix.select(1, 2).download(), Words(rows, 7));
    EXPECT_EQ(matrix.select(0, rows - 1).slice(0, 5).download(),
              (Words{7, 1, 7, static_cast<std::uint32_t>(rows + 1), 7}));
  }
}

TEST_P(Views, AreCopiedAndFilledInAGraph) {
  Matrix matrix = counting(device, 3, 3);
  Buffer nibbles = device.allocate<u4>({2, 4});
  Graph graph = device.record([&] {
    matrix.copyFrom(matrix.transpose());
    matrix.select(1, 0).fill(9);
    std::uint8_t five = 5;
    ASSERT_EQ(kc_buffer_fill(nibbles.narrow(1, 2, 4).handle(), &five), KC_OK) << kc_last_error();
    EXPECT_TRUE(
        fails(KC_ERROR_UNSUPPORTED, {"middle of a byte"}, [&] { nibbles.select(1, 0).clear(); }));
  });
  EXPECT_EQ(matrix.download(), sequence<std::uint32_t>(9));
  graph.launch();
  EXPECT_EQ(matrix.download(), (Words{9, 3, 6, 9, 4, 7, 9, 5, 8}));
  EXPECT_EQ(contents(nibbles), (Bytes{0, 0x55, 0, 0x55}));
}

TEST_P(Tensors, ArriveWithTheirStrides) {
  constexpr std::uint32_t kRows = 9, kColumns = 20;
  Matrix source = counting(device, 30, 30), bias = source.select(1, 1).slice(0, kColumns);
  Matrix block = source.narrow(0, 2, 2 + kRows).narrow(1, 3, 3 + kColumns);
  struct Case {
    const char *name;
    Matrix x;
    std::int64_t first, down, across;
  };
  for (const auto &[name, x, first, down, across] : {
           Case{"dense", counting(device, kRows, kColumns), 0, kColumns, 1},
           Case{"sliced", block, 63, 30, 1},
           Case{"transposed", counting(device, kColumns, kRows).transpose(), 0, 1, kRows},
           Case{"reversed", block.narrow(0, 0, kRows, -1).narrow(1, 0, kColumns, -1), 322, -30, -1},
           Case{"broadcast", source.strided(5, {kRows, kColumns}, {0, 1}), 5, 0, 1},
       }) {
    Words expected;
    for (std::int64_t r = 0; r < kRows; ++r)
      for (std::int64_t c = 0; c < kColumns; ++c)
        expected.push_back(first + r * down + c * across + (30 * c + 1) + 1000);
    Matrix y = device.allocate<std::uint32_t>({kRows, kColumns});
    kernel("add_bias")(x, bias, y);
    EXPECT_EQ(y.download(), expected) << name;
  }
}

TEST_P(Tensors, AreWrittenInPlaceAndInAGraph) {
  Matrix matrix = counting(device, 2, 4), columns = matrix.narrow(1, 1, 4, -2);
  Matrix bias = device.upload(Words{10, 20});
  kernel("add_bias")(columns, bias, columns, 0);
  EXPECT_EQ(matrix.download(), (Words{0, 21, 2, 13, 4, 25, 6, 17}));
  device.record([&] { kernel("add_bias")(columns, bias, columns, UseDefault()); }).launch();
  EXPECT_EQ(matrix.download(), (Words{0, 1041, 2, 1023, 4, 1045, 6, 1027}));
}

// Where an API binds written memory only once, one of them is set aside and copied back.
TEST_P(Tensors, MayInterleaveWhenWritten) {
  for (std::uint32_t rows : {2, 100}) {
    Matrix matrix = counting(device, rows, 8);
    kernel("part_columns")(matrix.narrow(1, 0, 8, 4), matrix.narrow(1, 1, 8, 4),
                           matrix.narrow(1, 2, 8, 4));
    Words expected;
    for (std::uint32_t at = 0; at < rows * 8; at += 4)
      expected.insert(expected.end(), {at, at + 3, at * 3, at + 3});
    EXPECT_EQ(matrix.download(), expected);
  }
}

// The winner leaves out the last columns unless 4 divides their count.
TEST(Trials, JudgeEachShapeOnItsOwnStrides) {
  if (!kc_has_compiler())
    GTEST_SKIP() << "this needs the compiler";
  TemporaryCache cache;
  std::string printed;
  auto listen = [](kc_message_kind, const char *text, void *user) {
    *static_cast<std::string *>(user) = text;
  };
  Device device = Device::open("cpu", Options().onMessage(listen, &printed));
  Kernel add = Module::fromSource(R"(
    @grid(n / N, m)
    kernel add<N: u32 = 1>(x: [m, n]u32, y: [m, n]mut u32, more: u32 = 100) {
      let r = global_id(1);
      for j in 0..N { y[r, global_id(0) * N + j] += x[r, global_id(0) * N + j] + more; }
      if r + global_id(0) == 0 { print("{}", N); }
    })")
                   .kernel();
  add.setTuned(device, Options().define("N", "4"));

  for (std::uint32_t rows : {3, 4}) {
    std::uint32_t columns = 24 / rows;
    Matrix whole = counting(device, rows, 2 * columns);
    add(counting(device, columns, rows).transpose(), whole.narrow(1, 0, 2 * columns, -2));
    EXPECT_EQ(printed, rows == 3 ? "4" : "1");
    Words expected = sequence<std::uint32_t>(48);
    for (std::uint32_t r = 0; r < rows; ++r)
      for (std::uint32_t c = 0; c < columns; ++c)
        expected[2 * (r * columns + columns - c) - 1] += c * rows + r + 100;
    EXPECT_EQ(whole.download(), expected);
  }
}

TEST(Parameters, TellTheirShapesAndDefaults) {
  std::vector<kc_parameter> parameters = kernel("add_bias").parameters();
  ASSERT_EQ(parameters.at(0).rank, 2);
  EXPECT_STREQ(parameters[0].dimensions[0], "m");
  EXPECT_STREQ(parameters[0].dimensions[1], "n");
  EXPECT_STREQ(parameters[0].default_value, nullptr);
  EXPECT_EQ(parameters.at(3).rank, 0);
  EXPECT_STREQ(parameters[3].default_value, "1000");
}

TEST(Plans, ListEachRecipeAndKernelOnce) {
  if (!kc_has_compiler())
    GTEST_SKIP() << "this needs the compiler";
  Module module = Module::fromSource(R"(
    kernel add<T>(y: []mut T, n: u32) { y[global_id(0)] += T(n); }
    recipe inner(y: []mut u32, n: u32) { if n > 2 { add(y, n); add(y, n / 2); } }
    @require(len(y) > 0)
    recipe outer(y: []mut u32) {
      let sums = scratch<f32>(len(y) * 2);
      add(sums, 1);
      inner(y, len(sums));
      add(y, 3);
    })");
  EXPECT_FALSE(module.kernel("add<u32>").plan("wgsl"));
  RecipePlan plan = module.kernel("outer").plan("wgsl").value();
  EXPECT_EQ(plan.text, R"(recipe inner(y: []mut u32, n: u32) {
  if n > 2 {
    add<u32>(y, n);
    add<u32>(y, n / 2);
  }
}

@require(len(y) > 0)
recipe outer(y: []mut u32) {
  let sums = scratch<f32>(len(y) * 2);
  add<f32>(sums, 1);
  inner(y, len(sums));
  add<u32>(y, 3);
}
)");
  ASSERT_EQ(plan.kernels.size(), 2);
  EXPECT_EQ(plan.kernels[1].first, "add<u32>");
  EXPECT_EQ(plan.kernels[1].second.compile("wgsl"), module.kernel("add<u32>").compile("wgsl"));
}

TEST(Plans, SpellViewsFloatsAndLoops) {
  if (!kc_has_compiler())
    GTEST_SKIP() << "this needs the compiler";
  Module module = Module::fromSource(R"(
    kernel set(y: [m, n]mut f32, value: f32) { let (r, c) = position(); y[r, c] = value; }
    recipe planes(y: [p, m, n]mut f32, i: u32x2, gain: f32 = 0.5) {
      let spare = scratch<f32>(m, i[1]);
      set(transposed(spare), 2.0);
      for plane in 1..p step i[0] { set(y[plane, .., ..][.., 1..n], sqrt(gain) * 4.0); }
    })");
  EXPECT_EQ(module.kernel("planes").plan("wgsl").value().text,
            R"(recipe planes(y: [p, m, n]mut f32, i: u32x2, gain: f32 = 0.5) {
  let spare = scratch<f32>(m, i.y);
  set(transposed(spare), 2.0);
  for i_ in 1..p step i.x {
    set(y[i_, .., ..][.., 1..n], f32(f32(sqrt(gain)) * 4.0));
  }
}
)");
}
