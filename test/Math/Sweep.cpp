// Measures the error of each one-argument f32 function on all 2^32 inputs, against the host's
// functions of f64. It takes minutes of processor time, so it is no part of the ordinary tests.
//
//   kernelc-math-sweep [--device cpu] [--without fma] [--every N] [--from X] [--to X] [FUNCTION...]
//
// `--from` and `--to` bound the size of the inputs, to the nearest chunk outwards.
// Exits with 1 if an error is past 2 ULP. The digest is of every `exact` result, so it must be the
// same on all devices.

#include "kernelc/kernelc.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <future>
#include <memory>
#include <numbers>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

struct Function {
  const char *name;
  double (*reference)(double);
  /// f(-x) from f(x), which halves the work of the reference.
  double (*mirror)(double x, double result);
};

constexpr double kNaN = NAN;

double odd(double, double result) { return -result; }
double even(double, double result) { return result; }
// Good to an ULP of f64 wherever f32 does not underflow.
double reciprocal(double, double result) { return 1 / result; }
double undefined(double x, double result) { return x == 0 ? result : NAN; }

// Arguments are kept from the host's slow paths for overflow and for domain errors.
const std::array<Function, 20> kFunctions = {{
    {"exp", [](double x) { return std::exp(std::min(x, 200.0)); }, reciprocal},
    {"exp2", [](double x) { return std::exp2(std::min(x, 200.0)); }, reciprocal},
    {"log", [](double x) { return std::log(x); }, undefined},
    {"log2", [](double x) { return std::log2(x); }, undefined},
    {"sin", [](double x) { return std::sin(x); }, odd},
    {"cos", [](double x) { return std::cos(x); }, even},
    {"tanh", [](double x) { return std::tanh(x); }, odd},
    {"erf", [](double x) { return std::erf(x); }, odd},
    {"rsqrt", [](double x) { return 1 / std::sqrt(x); },
     [](double x, double result) { return undefined(x, -result); }},
    {"tan", [](double x) { return std::tan(x); }, odd},
    {"asin", [](double x) { return x > 1 ? kNaN : std::asin(x); }, odd},
    {"acos", [](double x) { return x > 1 ? kNaN : std::acos(x); },
     [](double, double result) { return std::numbers::pi - result; }},
    {"atan", [](double x) { return std::atan(x); }, odd},
    {"sinh", [](double x) { return std::sinh(std::min(x, 200.0)); }, odd},
    {"cosh", [](double x) { return std::cosh(std::min(x, 200.0)); }, even},
    {"log1p", [](double x) { return std::log1p(x); },
     [](double x, double) { return x > 1 ? kNaN : std::log1p(-x); }},
    {"expm1", [](double x) { return std::expm1(std::min(x, 200.0)); },
     [](double, double result) { return -result / (1 + result); }},
    {"cbrt", [](double x) { return std::cbrt(x); }, odd},
    {"erfc", [](double x) { return std::erfc(std::min(x, 20.0)); },
     [](double, double result) { return 2 - result; }},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-std::min(x, 200.0))); },
     [](double x, double result) { return result * std::exp(-std::min(x, 200.0)); }},
}};

constexpr std::array<const char *, 2> kModes = {"exact", "precise"};
constexpr uint32_t kChunk = 1 << 16;
constexpr uint32_t kSign = 1U << 31;
constexpr double kBound = 2;

struct Settings {
  std::string device = "cpu";
  std::string without;
  /// Tries one chunk of inputs in this many.
  uint32_t every = 1;
  /// The bits of the least and the greatest size of input.
  uint32_t from = 0;
  uint32_t to = kSign - 1;
  std::vector<std::string> functions;
};

struct Worst {
  double error = 0;
  uint32_t input = 0;

  auto operator<=>(const Worst &) const = default;
};

struct Outcome {
  std::array<Worst, kModes.size()> worst;
  uint64_t digest = 0;
};

void check(kc_status status) {
  if (status != KC_OK)
    throw std::runtime_error(kc_last_error());
}

template <typename T, typename Create>
auto own(void (*release)(T *), Create create) {
  T *handle = nullptr;
  check(create(&handle));
  return std::unique_ptr<T, void (*)(T *)>(handle, release);
}

/// A wrong NaN, infinity or sign is an infinite error.
double errorInUlps(float actual, double expected) {
  if (std::isnan(expected) || std::isnan(actual))
    return std::isnan(expected) && std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(expected))
    return INFINITY;
  if (std::isinf(actual) || std::isinf(static_cast<float>(expected)))
    return actual == static_cast<float>(expected) ? 0 : INFINITY;
  const uint64_t field =
      std::bit_cast<uint64_t>(std::max<double>(std::abs(expected), FLT_MIN)) >> 52;
  const auto perUlp = std::bit_cast<double>((2046 + FLT_MANT_DIG - 1 - field) << 52);
  return std::abs(actual - expected) * perUlp;
}

bool isSubnormal(double value) { return value != 0 && std::abs(value) < FLT_MIN; }

std::string sourceFor(const Function &function) {
  std::string source;
  for (const std::string mode : kModes)
    source += "@fp(" + mode + ") kernel " + mode + "(first: u32, y: []mut f32) {\n" +
              "  let i = global_id(0);\n  y[i] = " + function.name +
              "(bitcast<f32>(first + i));\n}\n";
  return source;
}

/// One thread's share: it takes chunks of positive inputs from `next`, and tries both signs.
Outcome sweep(const Function &function, const Settings &settings, kc_module *module,
              std::atomic<uint64_t> &next) {
  const auto options = own(kc_options_release, kc_options_create);
  check(kc_options_set(options.get(), "threads", "1"));
  if (!settings.without.empty())
    check(kc_options_set(options.get(), "without", settings.without.c_str()));
  const auto device = own(kc_device_release, [&](kc_device **result) {
    return kc_device_open(settings.device.c_str(), options.get(), result);
  });
  const bool flushes = std::strstr(kc_device_get_info(device.get())->features, "ieee") == nullptr;
  const kc_type *f32 = nullptr;
  check(kc_type_parse("f32", &f32));
  const auto buffer = own(kc_buffer_release, [&](kc_buffer **result) {
    return kc_buffer_allocate(device.get(), f32, kChunk, result);
  });
  auto find = [&](const char *name) {
    return own(kc_kernel_release, [&](kc_kernel **result) {
      return kc_module_get_kernel(module, name, nullptr, result);
    });
  };
  const std::array kernels = {find(kModes[0]), find(kModes[1])};

  Outcome outcome;
  std::vector<double> expected(kChunk);
  std::vector<float> actual(kChunk);
  auto measure = [&](size_t mode, uint32_t first) {
    const std::array<kc_argument, 2> arguments = {
        {{.kind = KC_ARGUMENT_UINT, .as = {.u = first}},
         {.kind = KC_ARGUMENT_BUFFER, .as = {.buffer = buffer.get()}}}};
    check(kc_kernel_launch(kernels[mode].get(), nullptr, arguments.data(), 2, nullptr));
    check(kc_buffer_read(buffer.get(), actual.data(), kChunk * sizeof(float)));
    const bool isExact = mode == 0;
    for (uint32_t i = 0; i < kChunk; ++i) {
      const uint32_t input = first + i;
      if (isExact)
        outcome.digest += std::bit_cast<uint32_t>(actual[i]) * ((uint64_t(input) * 2) + 1);
      else if (flushes && (isSubnormal(std::bit_cast<float>(input)) || isSubnormal(expected[i])))
        continue;
      if (const double error = errorInUlps(actual[i], expected[i]);
          error > outcome.worst[mode].error)
        outcome.worst[mode] = {error, input};
    }
  };

  for (uint64_t chunk = 0;
       (chunk = next.fetch_add(uint64_t(kChunk) * settings.every)) <= settings.to;) {
    const auto first = static_cast<uint32_t>(chunk);
    for (const uint32_t sign : {0U, kSign}) {
      for (uint32_t i = 0; i < kChunk; ++i) {
        const double x = std::bit_cast<float>(first + i);
        expected[i] = sign == 0 ? function.reference(x) : function.mirror(x, expected[i]);
      }
      for (size_t mode = 0; mode < kModes.size(); ++mode)
        measure(mode, first | sign);
    }
  }
  return outcome;
}

Outcome sweepOnAllCores(const Function &function, const Settings &settings) {
  const std::string source = sourceFor(function);
  const auto module = own(kc_module_release, [&](kc_module **result) {
    return kc_module_load(source.data(), source.size(), "sweep.kc", nullptr, result);
  });
  std::atomic<uint64_t> next = settings.from - (settings.from % kChunk);
  std::vector<std::future<Outcome>> shares(std::max(std::thread::hardware_concurrency(), 1U));
  for (auto &share : shares)
    share = std::async(std::launch::async,
                       [&] { return sweep(function, settings, module.get(), next); });
  Outcome total;
  for (auto &share : shares) {
    const Outcome outcome = share.get();
    total.digest += outcome.digest;
    for (size_t mode = 0; mode < kModes.size(); ++mode)
      total.worst[mode] = std::max(total.worst[mode], outcome.worst[mode]);
  }
  return total;
}

uint32_t bitsOfSize(const std::string &number) {
  return std::bit_cast<uint32_t>(std::stof(number)) & ~kSign;
}

Settings parse(const std::vector<std::string> &words) {
  Settings settings;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string &word = words[i];
    const bool hasValue = i + 1 < words.size();
    if (word == "--device" && hasValue)
      settings.device = words[++i];
    else if (word == "--without" && hasValue)
      settings.without = words[++i];
    else if (word == "--every" && hasValue)
      settings.every = std::max(std::stoi(words[++i]), 1);
    else if (word == "--from" && hasValue)
      settings.from = bitsOfSize(words[++i]);
    else if (word == "--to" && hasValue)
      settings.to = bitsOfSize(words[++i]);
    else if (std::ranges::any_of(kFunctions, [&](const Function &f) { return word == f.name; }))
      settings.functions.push_back(word);
    else
      throw std::runtime_error(
          "unexpected '" + word +
          "'; use [--device D] [--without F] [--every N] [--from X] [--to X] [FUNCTION...]");
  }
  if (settings.from > settings.to)
    throw std::runtime_error("--from is above --to");
  return settings;
}

} // namespace

int main(int count, char **words) try {
  const Settings settings = parse({words + 1, words + count});
  bool withinBound = true;
  std::puts("function  exact (at input)     precise (at input)   digest");
  for (const Function &function : kFunctions) {
    if (!settings.functions.empty() && std::ranges::count(settings.functions, function.name) == 0)
      continue;
    const Outcome outcome = sweepOnAllCores(function, settings);
    std::printf("%-10s", function.name);
    for (const Worst &worst : outcome.worst) {
      std::printf("%-6.3f (%08x)    ", worst.error, worst.input);
      withinBound &= worst.error <= kBound;
    }
    std::printf("%016llx\n", static_cast<unsigned long long>(outcome.digest));
    std::fflush(stdout);
  }
  return withinBound ? 0 : 1;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
