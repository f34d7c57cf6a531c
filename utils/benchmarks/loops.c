// The elementwise kernels as a C programmer would write them for clang's vectoriser: no branches,
// and the same results, NaNs included.

#include <stdint.h>

static uint32_t bitsOf(float x) { return __builtin_bit_cast(uint32_t, x); }
static float floatOf(uint32_t bits) { return __builtin_bit_cast(float, bits); }

static uint16_t toBf16(float x) {
  uint32_t bits = bitsOf(x);
  uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return x != x ? (bits >> 16 & 0x8000) | 0x7fc0 : rounded;
}

static uint8_t toF8E4M3(float x) {
  int32_t magnitude = bitsOf(x) & 0x7fffffff;
  int32_t normal = (magnitude - (120 << 23) + 0x7ffff + (magnitude >> 20 & 1)) >> 20;
  // Adding 2^14 leaves a subnormal result in the low bits, rounded.
  int32_t subnormal = bitsOf(floatOf(magnitude) + 0x1p14f) - bitsOf(0x1p14f);
  int32_t code = magnitude < 121 << 23 ? subnormal : normal;
  return (code > 0x7f ? 0x7f : code) | (bitsOf(x) >> 24 & 0x80);
}

static uint16_t f8E4M3ToBf16(uint8_t code) {
  int32_t magnitude = code & 0x7f;
  uint32_t subnormal = bitsOf((float)magnitude * 0x1p-9f) >> 16;
  uint32_t finite = magnitude < 8 ? subnormal : (magnitude << 4) + (120 << 7);
  return (magnitude == 0x7f ? 0x7fc0 : finite) | (code & 0x80) << 8;
}

void f32_to_bf16(const float *restrict x, uint16_t *restrict y, uint32_t n) {
  for (uint32_t i = 0; i < n; ++i)
    y[i] = toBf16(x[i]);
}

void f32_to_f8e4m3(const float *restrict x, uint8_t *restrict y, uint32_t n) {
  for (uint32_t i = 0; i < n; ++i)
    y[i] = toF8E4M3(x[i]);
}

void f8e4m3_to_bf16(const uint8_t *restrict x, uint16_t *restrict y, uint32_t n) {
  for (uint32_t i = 0; i < n; ++i)
    y[i] = f8E4M3ToBf16(x[i]);
}

void bf16_axpy(const uint16_t *restrict x, uint16_t *restrict y, uint32_t n, float a) {
  for (uint32_t i = 0; i < n; ++i)
    y[i] = toBf16(a * floatOf((uint32_t)x[i] << 16) + floatOf((uint32_t)y[i] << 16));
}
