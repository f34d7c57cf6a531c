// What is the same on every device: types, argument checks, bundles and the choice of a device.

#include "Support.h"

#include <bit>
#include <cmath>
#include <cstring>

#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>
#include <zlib.h>

using namespace kernelc;

namespace {

/// Replaces the first `from` in a bundle with `to`, of the same length, and repairs the checksum.
std::string edited(std::string bundle, std::string_view from, std::string_view to) {
  bundle.replace(bundle.find(from), to.size(), to);
  std::uint32_t checksum =
      crc32(0, reinterpret_cast<const Bytef *>(bundle.data() + 16), bundle.size() - 16);
  std::memcpy(bundle.data() + 12, &checksum, sizeof checksum);
  return bundle;
}

} // namespace

TEST(Types, HaveTheLayoutOfC) {
  struct Inner {
    bool flag;
    Vec<float, 8> lanes;
  };
  struct Outer {
    std::uint8_t tag;
    std::array<std::int16_t, 3> values;
    Inner inner;
    double last;
  };
  const kc_type *type =
      parseType("Outer{tag:u8, values:[3]i16, inner:Inner{flag:bool,lanes:vec<f32, 8>}, last:f64}");
  EXPECT_STREQ(kc_type_name(type),
               "Outer{tag:u8,values:[3]i16,inner:Inner{flag:bool,lanes:f32x8},last:f64}");
  EXPECT_EQ(parseType(kc_type_name(type)), type);
  EXPECT_EQ(kc_type_bits(type), 8 * sizeof(Outer));
  std::uint32_t field = 0;
  for (std::size_t expected : {offsetof(Outer, tag), offsetof(Outer, values),
                               offsetof(Outer, inner), offsetof(Outer, last)}) {
    std::uint64_t offset = 0;
    ASSERT_TRUE(kc_type_member(type, field++, nullptr, &offset));
    EXPECT_EQ(offset, 8 * expected);
  }
  EXPECT_FALSE(kc_type_member(type, field, nullptr, nullptr));
}

TEST(Types, RefuseBadSpellings) {
  std::string deep;
  for (int i = 0; i < 100'000; ++i)
    deep += "[1]";
  for (std::string text : {"", "f33", "f32x5", "u4x3", "[0]u8", "[4u8", "S{}", "S{a}", "u8 u8",
                           "[4294967295][4294967295][4294967295]u64", (deep += "u8").c_str()})
    EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"not a type"}, [&] { parseType(text); })) << text;
}

TEST(HostFloats, MatchKnownCodes) {
  const struct {
    const char *type;
    double value;
    std::uint64_t bits;
  } cases[] = {
      {"f8e5m2", 1.125, 0x3c},    {"f8e4m3", 0x1.100002p0, 0x39},
      {"f8e4m3", 464, 0x7e},      {"f8e4m3", 465, 0x7f},
      {"f8e4m3", 2.1e-22, 0},     {"f8e4m3", -INFINITY, 0xff},
      {"f8e5m2", 1e5, 0x7c},      {"f8e5m2", NAN, 0x7e},
      {"f16", 65520, 0x7c00},     {"f16", 1 + 3.0 / 4096, 0x3c01},
      {"f16", -NAN, 0xfe00},      {"bf16", 1 + 0x1p-8 + 0x1p-40, 0x3f81},
      {"bf16", 0x1p-127, 0x40},   {"bf16", NAN, 0x7fc0},
      {"f4e2m1", 0.5, 1},         {"f4e2m1", -INFINITY, 0xf},
      {"f8e8m0", 0x1p-130, 0},    {"f8e8m0", 3, 0x81},
      {"f8e8m0", 0, 0xff},        {"f32", 0.1, std::bit_cast<std::uint32_t>(0.1F)},
      {"f32", 1e300, 0x7f800000}, {"f32", 0x1.8p-149, 2},
  };
  for (auto [type, value, bits] : cases)
    EXPECT_EQ(kc_float_encode(parseType(type), value), bits) << type << " " << value;
  EXPECT_EQ(f8e4m3::fromBits(1), 0x1p-9F);
  EXPECT_EQ(f8e8m0::fromBits(0), 0x1p-127F);
  EXPECT_EQ(f16::fromBits(0xfc00), -INFINITY);
  EXPECT_TRUE(std::isnan(float(f8e4m3::fromBits(0x7f))));
  for (std::uint32_t bits = 0; bits <= 0x7f80; ++bits)
    ASSERT_EQ(bf16::fromBits(bits), std::bit_cast<float>(bits << 16));
}

TEST(HostFloats, RoundEveryMidpointToEven) {
  for (auto [name, largest] : {std::pair{"f4e2m1", 7U},
                               {"f8e4m3", 0x7eU},
                               {"f8e5m2", 0x7bU},
                               {"f16", 0x7bffU},
                               {"bf16", 0x7f7fU}}) {
    const kc_type *type = parseType(name);
    for (std::uint32_t code = 0; code < largest; ++code) {
      double low = kc_float_decode(type, code);
      double middle = (low + kc_float_decode(type, code + 1)) / 2;
      ASSERT_EQ(kc_float_encode(type, low), code) << name;
      ASSERT_EQ(kc_float_encode(type, std::nextafter(middle, 0)), code) << name;
      ASSERT_EQ(kc_float_encode(type, middle), code + code % 2) << name;
      ASSERT_EQ(kc_float_encode(type, std::nextafter(middle, INFINITY)), code + 1) << name;
    }
  }
}

TEST(Arguments, AreRefusedByName) {
  Device device = Device::open("cpu");
  Buffer words = device.allocate<std::uint32_t>(4);
  Buffer floats = device.allocate<float>(5);
  auto refused = [](std::initializer_list<std::string_view> parts, const char *name,
                    const auto &...arguments) {
    return fails(KC_ERROR_ARGUMENT, parts, [&] { kernel(name)(arguments...); });
  };
  EXPECT_TRUE(refused({"2 arguments (x, y)", "given 1"}, "reverse", words));
  EXPECT_TRUE(refused({"'x'", "u32", "f32"}, "reverse", floats, words));
  EXPECT_TRUE(refused({"'x'", "a value"}, "reverse", 1, words));
  EXPECT_TRUE(refused({"'x'", "null"}, "reverse", AnyBuffer(), words));
  EXPECT_TRUE(refused({"'y'", "another device"}, "reverse", words,
                      Device::open("cpu").allocate<std::uint32_t>(4)));
  EXPECT_TRUE(refused({"'start'", "a buffer"}, "iota", words, words));
  EXPECT_TRUE(refused({"'start'", "cannot hold -1"}, "iota", words, -1));
  EXPECT_TRUE(refused({"'start'", "a float"}, "iota", words, 1.5));
  EXPECT_TRUE(refused({"'a'", "cannot hold 128"}, "scalars", floats, 128, 0, 0, false, 0));
  EXPECT_TRUE(refused({"'c'", "bf16", "f16"}, "scalars", floats, 0, 0, f16(1), false, 0));
  EXPECT_TRUE(refused({"no default grid"}, "group_ids", words));
  EXPECT_TRUE(refused({"no kernel 'ad'", "add"}, "ad"));
  EXPECT_TRUE(refused({"several kernels", "reverse"}, ""));
  EXPECT_TRUE(refused({"2 generic arguments", "takes 1"}, "add<u8,u8>"));
  // In 32 or 64 bits, this product would wrap to 0.
  EXPECT_TRUE(refused({"requires", "len(y) is 4", "width is 4194304"}, "coordinates", words,
                      1 << 22, 1 << 21, 1 << 21));
}

TEST(Kernels, DescribeTheirParameters) {
  Kernel generic = kernel("quantize");
  const kc_parameter *x = kc_kernel_parameter(generic.handle(), 0);
  EXPECT_STREQ(x->declared, "S");
  EXPECT_EQ(x->type, nullptr);
  EXPECT_EQ(kc_kernel_parameter(generic.handle(), 2)->type, typeOf<float>());
  EXPECT_EQ(kc_kernel_parameter(generic.handle(), 3), nullptr);

  Kernel instance = generic.specialize({typeOf<float>(), typeOf<bf16>(), nullptr});
  EXPECT_EQ(instance.name(), "quantize<f32,bf16>");
  EXPECT_STREQ(kc_kernel_mode(instance.handle()), "precise");
  const kc_parameter *y = kc_kernel_parameter(instance.handle(), 1);
  EXPECT_EQ(y->kind, KC_PARAMETER_MUTABLE_BUFFER);
  EXPECT_EQ(y->type, typeOf<bf16>());
}

TEST(Kernels, DescribeTheirGenericsAndVectors) {
  if (!kc_has_compiler())
    GTEST_SKIP() << "this needs the compiler";
  Kernel kernel =
      Module::fromSource("kernel k<T, N: u32 = 2>(a: []vec<T, 4>, b: []mut vec<T, N>) {}")
          .kernel("k<f16>");
  std::vector<kc_generic> generics = kernel.generics();
  ASSERT_EQ(generics.size(), 2);
  EXPECT_STREQ(generics[0].name, "T");
  EXPECT_STREQ(generics[0].given, "f16");
  EXPECT_STREQ(generics[0].default_value, nullptr);
  EXPECT_STREQ(generics[1].given, nullptr);
  EXPECT_STREQ(generics[1].default_value, "2");
  EXPECT_EQ(kernel.parameters().at(0).declared_lanes, 4);
  EXPECT_EQ(kernel.parameters().at(1).declared_lanes, 0);
  EXPECT_EQ(kernel.modeName(), "");
  EXPECT_EQ(kernel.specialize().modeName(), "precise");

  Kernel bundled = Module::fromBundle(buildBundle({kernel}, "wgsl")).kernel();
  EXPECT_EQ(bundled.parameters().at(0).declared_lanes, 4);
  EXPECT_EQ(bundled.parameters().at(1).declared_lanes, 0);
}

TEST(Kernels, GiveMessagesWithTheirParts) {
  if (!kc_has_compiler())
    GTEST_SKIP() << "this needs the compiler";
  auto errorOf = [](auto action) {
    try {
      action();
    } catch (const Error &error) {
      return error;
    }
    return Error(KC_OK, "no error");
  };
  // Neither the file's name nor the user's words are taken for a label.
  Error located = errorOf([] { Module::fromSource("\nconst A = nowhere;", {}, "a: error: b.kc"); });
  EXPECT_TRUE(located.isDiagnostic());
  EXPECT_EQ(located.location(), "a: error: b.kc:2:11");
  EXPECT_EQ(located.summary(), "unknown name 'nowhere'");
  Error plain = errorOf([] { parseType("a: error: b\nc"); });
  EXPECT_FALSE(plain.isDiagnostic());
  EXPECT_EQ(plain.location(), "");
  EXPECT_EQ(plain.summary(), "'a: error: b");
  EXPECT_STREQ(kc_last_error_info()->text, "'a: error: b\nc' is not a type");

  std::vector<std::string> heard;
  Options options;
  options.onMessageInfo(
      [](kc_message_kind kind, const kc_message_info *info, void *list) {
        EXPECT_EQ(info->is_diagnostic, kind == KC_MESSAGE_WARNING);
        static_cast<std::vector<std::string> *>(list)->emplace_back(
            kind == KC_MESSAGE_PRINT ? info->summary : info->location);
      },
      &heard);
  const char *source =
      "@grid(1) kernel k(n: u32) {\nprint(\"warning: {}\", n >= 0);\nassert(n == 0); }";
  Kernel kernel = Module::fromSource(source, options, "k.kc").kernel();
  Error assertion = errorOf([&] { kernel.on(Device::open("ref", options))(1U); });
  EXPECT_EQ(assertion.location(), "k.kc:3:1");
  EXPECT_EQ(assertion.summary(), "assertion failed in work-item (0, 0, 0): n == 0");
  EXPECT_EQ(heard, (std::vector<std::string>{"k.kc:2:24", "warning: true"}));
}

TEST(Features, AreListedOneByOneAndCanBeHidden) {
  Device device = Device::open("cpu");
  std::string joined;
  for (const char *feature : featuresOf(device.info()))
    joined.append(joined.empty() ? "" : ",").append(feature);
  EXPECT_EQ(joined, device.info().features);
  EXPECT_TRUE(hasFeature(device.info(), "f64"));
  EXPECT_FALSE(hasFeature(device.info(), "f6"));

  Options options;
  for (const std::string &feature : featureNames())
    options.set("without", feature);
  EXPECT_FALSE(hasFeature(Device::open("cpu", options).info(), "f64"));
}

TEST(Bundles, ChooseAnInstanceOrListThosePresent) {
  Device device = Device::open("cpu");
  Module module = Module::fromBundle(testBundle());
  Buffer x = device.upload(Bytes{1, 200});
  module.kernel("add")(x, x, x);
  EXPECT_EQ(x.download(), (Bytes{2, 144}));
  EXPECT_EQ(module.kernel("iota").specialize().name(), "iota<1>");

  Buffer wide = device.allocate<double>(1);
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"f64", "add<u32>, add<u8>"},
                    [&] { module.kernel("add")(wide, wide, wide); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"Step = 2", "iota<1>, iota<3>"},
                    [&] { (void)module.kernel("iota<2>").specialize(); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"more than one"},
                    [&] { (void)module.kernel("add").specialize(); }));
  EXPECT_TRUE(fails(KC_ERROR_ARGUMENT, {"mode exact"},
                    [&] { module.kernel("add").mode(Mode::Exact)(x, x, x); }));
}

TEST(Bundles, RunOnAnOlderProcessor) {
  Device device = Device::open("cpu", {{"arch", "x86-64-v2"}});
  EXPECT_EQ(std::strstr(device.info().features, "avx"), nullptr);
  Buffer y = device.allocate<std::uint32_t>(100);
  Module::fromBundle(testBundle()).kernel("iota")(y, 5);
  EXPECT_EQ(y.download(), sequence<std::uint32_t>(100, 5));
}

TEST(Bundles, AreRefusedByNameWhenDamaged) {
  const std::string &good = testBundle();
  auto refused = [](const std::string &bytes, std::string_view why) {
    return fails(KC_ERROR_BUNDLE, {"'model.bin'", why},
                 [&] { Module::fromSource(bytes, {}, "model.bin"); });
  };
  for (std::size_t size : {std::size_t{1}, std::size_t{31}, std::size_t{32}, good.size() - 1})
    EXPECT_TRUE(refused(good.substr(0, size), "truncated")) << size;
  for (std::size_t at : {std::size_t{5}, std::size_t{12}, std::size_t{31}, good.size() - 1}) {
    std::string flipped = good;
    flipped[at] ^= 1;
    EXPECT_TRUE(refused(flipped, "corrupt")) << at;
  }
  EXPECT_TRUE(refused(good + "x", "corrupt"));
  EXPECT_TRUE(refused(std::string(good).replace(8, 1, "\3"), "newer"));
  EXPECT_TRUE(refused(edited(good, "\"bindings\":[0", "\"bindings\":[9"), "invalid binding"));
  EXPECT_TRUE(refused(edited(good, "\"precise\"", "\"precisa\""), "'mode'"));
  EXPECT_NO_THROW(Module::fromBundle(edited(good, "\"declared\"", "\"whatever\"")));
}

TEST(Bundles, ReportCodeThatCannotBeLoaded) {
  std::string bundle = testBundle();
  while (bundle.find("\177ELF") != std::string::npos)
    bundle = edited(bundle, "\177ELF", "junk");
  Buffer y = Device::open("cpu").allocate<std::uint32_t>(1);
  EXPECT_TRUE(fails(KC_ERROR_UNSUPPORTED, {"ELF"},
                    [&] { Module::fromBundle(bundle).kernel("iota")(y, 0); }));
}

TEST(Devices, AreListedWithAReasonWhenAbsent) {
  std::vector<std::pair<std::string, bool>> listed;
  auto visit = [](const kc_device_info *info, void *user) {
    EXPECT_STRNE(info->absent ? info->absent : info->description, "") << info->name;
    static_cast<decltype(listed) *>(user)->emplace_back(info->name, info->absent);
  };
  ASSERT_EQ(kc_device_list(visit, &listed), KC_OK);
  EXPECT_GE(listed.size(), 6);
  for (const auto &[name, isAbsent] : listed) {
    // Listing does not start a browser to look for webgl, which may yet open by name.
    if (isAbsent && name != "webgl") {
      EXPECT_TRUE(fails(KC_ERROR_NO_DEVICE, {name}, [&] { Device::open(name); }));
    }
  }
}

TEST(Devices, RefuseBadNamesAndOptions) {
  EXPECT_TRUE(fails(KC_ERROR_USAGE, {"'gpu'", "vulkan"}, [] { Device::open("gpu"); }));
  EXPECT_TRUE(fails(KC_ERROR_USAGE, {"cpu:x"}, [] { Device::open("cpu:x"); }));
  EXPECT_TRUE(fails(KC_ERROR_NO_DEVICE, {"cpu:1"}, [] { Device::open("cpu:1"); }));
  EXPECT_TRUE(fails(KC_ERROR_USAGE, {"'-1'"}, [] { Options().set("tolerance", "-1"); }));
  EXPECT_TRUE(fails(KC_ERROR_USAGE, {"'f65'", "f64"}, [] { Options().set("without", "f65"); }));
  EXPECT_TRUE(
      fails(KC_ERROR_UNSUPPORTED, {"cuda"}, [] { Device::open("cpu").setStream(nullptr); }));
  EXPECT_EQ(kc_device_open("cpu", nullptr, nullptr), KC_ERROR_USAGE);
}

TEST(Devices, HideFeaturesAndWhatDependsOnThem) {
  std::string features = Device::open("cpu", {{"without", "int64,simd"}}).info().features;
  EXPECT_NE(features.find("f64"), std::string::npos) << features;
  EXPECT_EQ(features.find("int64"), std::string::npos) << features;
  EXPECT_EQ(features.find("i64"), std::string::npos) << features;
  EXPECT_EQ(features.find("simd"), std::string::npos) << features;
}

TEST(Devices, AutoPrefersTheProcessorToASoftwareDriver) {
  Device device = Device::open("auto");
  EXPECT_TRUE(device.info().is_gpu || std::string(device.info().name) == "cpu");
}

TEST(Devices, AutoPassesOverThoseThatCannotRunTheKernel) {
  if (!kc_has_compiler())
    GTEST_SKIP() << "it needs the compiler";
  auto deviceFor = [](const char *target) {
    Module module = Module::fromBundle(buildBundle({kernel("increment")}, target));
    return Device::openFor({module.kernel()});
  };
  EXPECT_STREQ(deviceFor("cpu").info().name, "cpu");
  EXPECT_TRUE(
      fails(KC_ERROR_UNSUPPORTED, {"cpu: ", "its targets are: glsl"}, [&] { deviceFor("glsl"); }));
}

TEST(Kernels, SayWhichFloatArithmeticTheyDoOnADevice) {
  Device device = Device::open("cpu");
  auto useOf = [&](const Kernel &asked) {
    return detail::make<std::uint32_t>(kc_kernel_float_use, asked.handle(), device.handle());
  };
  EXPECT_TRUE(fails(KC_ERROR_UNSUPPORTED, {"bundle"},
                    [&] { useOf(Module::fromBundle(testBundle()).kernel("add<u32>")); }));
  if (!kc_has_compiler())
    return;
  Module module = Module::fromSource(R"(
    @fp(fast) fn half(x: f32) -> f32 { return x / 2; }
    kernel copies(y: []mut f32) { y[0] = f32(u32(y[1]) + 1); }
    kernel mixed(y: []mut f32) { y[0] = half(y[0]) + exp(y[1]); }
    @fp(exact) kernel sums(y: []mut f32) { if has(simd) { atomic_add(y[0], y[1] * 3); } }
    recipe both(y: []mut f32) { copies(y); sums(y); })");
  EXPECT_EQ(useOf(module.kernel("copies")), 0);
  EXPECT_EQ(useOf(module.kernel("mixed")), KC_FLOAT_FAST | KC_FLOAT_PRECISE | KC_FLOAT_APPROXIMATE);
  EXPECT_EQ(useOf(module.kernel("both")), KC_FLOAT_EXACT | KC_FLOAT_ATOMIC_SUMS);
  device = Device::open("ref");
  EXPECT_EQ(useOf(module.kernel("both")), 0);
}

TEST(Processor, KeepsSubnormalsWhateverTheCallerSet) {
  constexpr unsigned kFlushToZero = 0x8040;
  Device device = Device::open("cpu", {{"threads", "3"}});
  Buffer x = device.upload(Words(100'000, 1)).view<float>();
  kernel("add").prepare(x, x, x);
  unsigned before = _mm_getcsr();
  _mm_setcsr(before | kFlushToZero);
  kernel("add")(x, x, x);
  EXPECT_EQ(_mm_getcsr() & kFlushToZero, kFlushToZero);
  _mm_setcsr(before);
  EXPECT_TRUE(x.view<std::uint32_t>().download() == Words(100'000, 2));
}

TEST(Processor, WorksInTheChildOfAFork) {
  if (KERNELC_IS_SANITIZED)
    GTEST_SKIP() << "sanitizers do not support threads after a fork";
  Buffer y = Device::open("cpu", {{"threads", "3"}}).allocate<std::uint32_t>(1'000'000);
  kernel("increment")(y);
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    kernel("increment")(y);
    bool isRight = y.download() == Words(1'000'000, 2);
    y = {};
    _exit(isRight ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
