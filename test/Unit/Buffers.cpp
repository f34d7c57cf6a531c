// Memory on every device, with no kernel involved.

#include "Support.h"

#include <random>

using namespace kernelc;

ON_EVERY_DEVICE(Buffers);

TEST_P(Buffers, StartZeroedEvenWhenRecycled) {
  for (std::size_t size : {0, 1, 2, 3, 1000, 300'000}) {
    device.allocate<std::uint8_t>(size).fill(0xff);
    EXPECT_EQ(device.allocate<std::uint8_t>(size).download(), Bytes(size)) << size;
  }
}

TEST_P(Buffers, RoundTripMoreThanOneStagingBlock) {
  Words values = sequence<std::uint32_t>(3'500'001);
  EXPECT_TRUE(device.upload(values).download() == values);
}

TEST_P(Buffers, WriteHasCopiedItsSource) {
  Words values = sequence<std::uint32_t>(1000);
  Buffer buffer = device.upload(values);
  std::ranges::fill(values, 0);
  EXPECT_EQ(buffer.download(), sequence<std::uint32_t>(1000));
}

// Random writes, fills, copies (which may overlap) and reads, against a plain array of elements.
TEST_P(Buffers, SlicesLeaveTheirNeighboursAlone) {
  constexpr std::size_t kLength = 46;
  std::mt19937 random(1);
  for (const char *name : {"u4", "u8", "u16", "[3]u4", "[3]u8", "u32", "u64", "[17]u16"}) {
    SCOPED_TRACE(name);
    const kc_type *type = parseType(name);
    std::size_t width = kc_type_bits(type) / 4;
    auto pack = [](std::span<const std::uint8_t> nibbles) {
      Bytes bytes((nibbles.size() + 1) / 2);
      for (std::size_t i = 0; i < nibbles.size(); ++i)
        bytes[i / 2] |= nibbles[i] << i % 2 * 4;
      return bytes;
    };
    auto contents = [](const AnyBuffer &view) {
      Bytes bytes(view.bytes(), 0xaa);
      view.readBytes(bytes.data(), bytes.size());
      return bytes;
    };

    AnyBuffer buffer = device.allocate(type, kLength);
    Bytes model(kLength * width);
    for (int step = 0; step < 45; ++step) {
      std::size_t count = random() % 20;
      std::size_t to = random() % (kLength - count + 1);
      std::size_t from = random() % (kLength - count + 1);
      AnyBuffer slice = buffer.slice(to, to + count);
      Bytes data(count * width);
      std::ranges::generate(data, [&] { return random() % 16; });
      if (step % 3 == 0) {
        slice.writeBytes(pack(data).data(), slice.bytes());
      } else if (step % 3 == 1) {
        for (std::size_t i = width; i < data.size(); ++i)
          data[i] = data[i - width];
        ASSERT_EQ(kc_buffer_fill(slice.handle(), pack(data).data()), KC_OK) << kc_last_error();
      } else {
        std::copy_n(model.data() + from * width, data.size(), data.begin());
        slice.copyFrom(buffer.slice(from, from + count));
      }
      std::ranges::copy(data, model.data() + to * width);
      ASSERT_EQ(contents(slice), pack(data)) << "step " << step;
      ASSERT_EQ(contents(buffer), pack(model)) << "step " << step;
    }
  }
}

TEST_P(Buffers, FillRepeatsALongElementAcrossALargeView) {
  constexpr std::uint64_t kElement = 0x0102030405060708;
  Buffer buffer = device.allocate<std::uint64_t>(300'001);
  buffer.slice(1, 300'000).fill(kElement);
  std::vector<std::uint64_t> expected(300'001, kElement);
  expected.front() = expected.back() = 0;
  EXPECT_TRUE(buffer.download() == expected);
}

TEST_P(Buffers, ViewsShareTheirBytes) {
  Buffer bytes = device.upload(sequence<std::uint8_t>(1024));
  EXPECT_EQ(bytes.view<float>().size(), 256);
  EXPECT_EQ((bytes.view<float>().view<Vec<float, 4>>().size()), 64);
  EXPECT_EQ(bytes.view<i4>().size(), 2048);
  bytes.slice(4, 12).view<std::uint32_t>().slice(1, 2).fill(0xddccbbaa);
  EXPECT_EQ(bytes.slice(7, 13).download(), (Bytes{7, 0xaa, 0xbb, 0xcc, 0xdd, 12}));
}

TEST_P(Buffers, RefuseWhatDoesNotFitWithBothNumbers) {
  Buffer bytes = device.allocate<std::uint8_t>(64);
  EXPECT_TRUE(
      fails(KC_ERROR_ARGUMENT, {"10 bytes", "4 bytes"}, [&] { bytes.slice(0, 10).view<float>(); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"offset of 8 bytes", "16 bytes"},
                    [&] { bytes.slice(8, 40).view<Vec<float, 4>>(); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"1.5 bytes", "1 byte"},
                    [&] { bytes.view<u4>().slice(3, 5).view<std::uint8_t>(); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"60..65", "64"}, [&] { bytes.slice(60, 65); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"64 bytes", "3 bytes"}, [&] { bytes.write(Bytes(3)); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"8 elements", "64 elements"},
                    [&] { bytes.copyFrom(bytes.slice(0, 8)); }));
}

TEST_P(Buffers, OutOfMemoryLeavesTheDeviceUsable) {
  for (std::uint64_t length : {std::uint64_t{1} << 48, UINT64_MAX})
    EXPECT_TRUE(fails(KC_ERROR_OUT_OF_MEMORY, {}, [&] { device.allocate<float>(length); }));
  EXPECT_EQ(device.upload(Words{1, 2}).download(), (Words{1, 2}));
}

TEST_P(Buffers, OutliveTheirDeviceHandleAndTheirParent) {
  Buffer slice = Device::open(GetParam()).upload(Words{1, 2, 3}).slice(1, 3);
  EXPECT_EQ(slice.download(), (Words{2, 3}));
}

TEST_P(Buffers, BorrowedMemoryIsSharedAndReleasedOnce) {
  Buffer owner = device.upload(Words{1, 2, 3, 4});
  auto *address = static_cast<std::uint32_t *>(owner.address());
  if (!address) {
    std::uint32_t word = 0;
    EXPECT_TRUE(fails(KC_ERROR_UNSUPPORTED, {GetParam()}, [&] { device.borrow(&word, 1); }));
    return;
  }

  int releases = 0;
  kc_buffer *handle = nullptr;
  ASSERT_EQ(kc_buffer_borrow(
                device.handle(), typeOf<std::uint32_t>(), 3, address + 1,
                [](void *count) { ++*static_cast<int *>(count); }, &releases, &handle),
            KC_OK);
  Buffer slice = Buffer<std::uint32_t>(handle).slice(0, 2);
  slice.fill(9);
  EXPECT_EQ(releases, 0);
  slice = {};
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(owner.download(), (Words{1, 9, 9, 4}));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"8 bytes", "4 bytes"},
                    [&] { device.borrow(reinterpret_cast<double *>(address + 1), 1); }));
}
