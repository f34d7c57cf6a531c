#include "Processor.h"

#include "ABI/Support.h"

#ifdef __x86_64__

#include <algorithm>
#include <cstring>

#include <cpuid.h>
#include <xmmintrin.h>

namespace kernelc {
namespace {

enum Register : std::uint8_t { EAX, EBX, ECX, EDX };

/// The registers that the operating system must save, as bits of XCR0.
enum SavedState : std::uint8_t { Any = 0, YMM = 0x06, ZMM = 0xe6 };

constexpr unsigned kExtended = 0x80000001;
constexpr unsigned kPastLevels = 5;

struct Extension {
  Feature feature;
  /// The first x86-64-vN that has it.
  unsigned level;
  unsigned leaf, subleaf;
  Register reg;
  unsigned bit;
  SavedState state;
};

// clang-format off
constexpr Extension kExtensions[] = {
    {Feature::X86SSE, 1, 1, 0, EDX, 25, Any},
    {Feature::X86SSE2, 1, 1, 0, EDX, 26, Any},
    {Feature::X86SSE3, 2, 1, 0, ECX, 0, Any},
    {Feature::X86SSSE3, 2, 1, 0, ECX, 9, Any},
    {Feature::X86CX16, 2, 1, 0, ECX, 13, Any},
    {Feature::X86SSE41, 2, 1, 0, ECX, 19, Any},
    {Feature::X86SSE42, 2, 1, 0, ECX, 20, Any},
    {Feature::X86CRC32, 2, 1, 0, ECX, 20, Any},
    {Feature::X86POPCNT, 2, 1, 0, ECX, 23, Any},
    {Feature::X86SAHF, 2, kExtended, 0, ECX, 0, Any},
    {Feature::X86FMA, 3, 1, 0, ECX, 12, YMM},
    {Feature::X86MOVBE, 3, 1, 0, ECX, 22, Any},
    {Feature::X86XSAVE, 3, 1, 0, ECX, 26, YMM},
    {Feature::X86AVX, 3, 1, 0, ECX, 28, YMM},
    {Feature::X86F16C, 3, 1, 0, ECX, 29, YMM},
    {Feature::X86BMI, 3, 7, 0, EBX, 3, Any},
    {Feature::X86AVX2, 3, 7, 0, EBX, 5, YMM},
    {Feature::X86BMI2, 3, 7, 0, EBX, 8, Any},
    {Feature::X86LZCNT, 3, kExtended, 0, ECX, 5, Any},
    {Feature::X86AVX512F, 4, 7, 0, EBX, 16, ZMM},
    {Feature::X86AVX512DQ, 4, 7, 0, EBX, 17, ZMM},
    {Feature::X86AVX512CD, 4, 7, 0, EBX, 28, ZMM},
    {Feature::X86AVX512BW, 4, 7, 0, EBX, 30, ZMM},
    {Feature::X86AVX512VL, 4, 7, 0, EBX, 31, ZMM},
    {Feature::X86AVX512VBMI, kPastLevels, 7, 0, ECX, 1, ZMM},
    {Feature::X86AVX512VBMI2, kPastLevels, 7, 0, ECX, 6, ZMM},
    {Feature::X86GFNI, kPastLevels, 7, 0, ECX, 8, Any},
    {Feature::X86AVX512VNNI, kPastLevels, 7, 0, ECX, 11, ZMM},
    {Feature::X86AVX512BITALG, kPastLevels, 7, 0, ECX, 12, ZMM},
    {Feature::X86AVX512VPOPCNTDQ, kPastLevels, 7, 0, ECX, 14, ZMM},
    {Feature::X86AVXVNNI, kPastLevels, 7, 1, EAX, 4, YMM},
    {Feature::X86AVX512BF16, kPastLevels, 7, 1, EAX, 5, ZMM},
};
// clang-format on

constexpr std::string_view kLevels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

/// Zeros for a leaf that the processor lacks.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf = 0) {
  std::array<unsigned, 4> result{};
  __get_cpuid_count(leaf, subleaf, &result[EAX], &result[EBX], &result[ECX], &result[EDX]);
  return result;
}

unsigned savedState() {
  constexpr unsigned kHasXgetbv = 1 << 27;
  unsigned state = 0;
  if (cpuid(1)[ECX] & kHasXgetbv)
    asm("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

struct Host {
  Host() {
    unsigned state = savedState();
    for (const Extension &extension : kExtensions) {
      if (cpuid(extension.leaf, extension.subleaf)[extension.reg] >> extension.bit & 1 &&
          (state & extension.state) == extension.state)
        extensions.push_back(&extension);
      else
        level = std::min(level, extension.level - 1);
    }
    char brand[49] = {};
    for (std::size_t part = 0; part < 3; ++part)
      std::memcpy(brand + 16 * part, cpuid(0x80000002 + part).data(), 16);
    name = brand;
    name.erase(name.find_last_not_of(' ') + 1);
    name.erase(0, name.find_first_not_of(' '));
  }

  std::string name;
  unsigned level = 4;
  std::vector<const Extension *> extensions;
};

} // namespace

DeviceInfo describeProcessor(std::string_view arch) {
  // A virtual machine traps each cpuid.
  static const Host &host = *new Host;

  unsigned level = host.level;
  unsigned extensionLevel = kPastLevels;
  if (arch.starts_with("x86-64")) {
    level = extensionLevel = std::ranges::find(kLevels, arch) - kLevels + 1;
    if (level > host.level)
      fail(KC_ERROR_UNSUPPORTED, "this processor is {}, and cannot stand for {}",
           {kLevels[host.level - 1], arch});
  }

  DeviceInfo info{.description = host.name.empty() ? "x86-64" : host.name,
                  .kind = DeviceInfo::Kind::Processor};
  Capabilities &capabilities = info.capabilities;
  capabilities.target = "cpu";
  capabilities.arch = kLevels[level - 1];
  capabilities.features = {
      Feature::Int8,          Feature::Int16,          Feature::Int64,     Feature::F64,
      Feature::NativeConvert, Feature::Simd,           Feature::AtomicI64, Feature::SharedAtomicI64,
      Feature::Ieee,          Feature::ForwardProgress};
  if (level >= 3)
    capabilities.features.insert({Feature::F16, Feature::Fma});
  for (const Extension *extension : host.extensions)
    if (extension->level <= extensionLevel)
      capabilities.features.insert(extension->feature);
  capabilities.limits = {.groupSize = 1024,
                         .sharedBytes = 1 << 20,
                         .buffers = 1024,
                         .bindingAlignment = 16,
                         .simdBytes = 4U << std::max(level, 2U)};
  return info;
}

void relax() { _mm_pause(); }

constexpr unsigned kDefaultControl = 0x1f80;
constexpr unsigned kStatusFlags = 0x3f;

DefaultFloatEnvironment::DefaultFloatEnvironment() : saved(_mm_getcsr()) {
  if ((saved & ~kStatusFlags) != kDefaultControl)
    _mm_setcsr(kDefaultControl);
}

DefaultFloatEnvironment::~DefaultFloatEnvironment() {
  if (_mm_getcsr() != saved)
    _mm_setcsr(saved);
}

} // namespace kernelc

#else

namespace kernelc {

DeviceInfo describeProcessor(std::string_view) {
  fail(KC_ERROR_NO_DEVICE, "it needs an x86-64 processor");
}
void relax() {}
DefaultFloatEnvironment::DefaultFloatEnvironment() = default;
DefaultFloatEnvironment::~DefaultFloatEnvironment() = default;

} // namespace kernelc

#endif
