// The fixed shaders of the webgl device. docs/internals/raster.md says how they fit together.

import { maxRank } from "../geometry.js";

const header = "#version 300 es\nprecision highp float; precision highp int;\n";

/**
 * Goes with every kernel. A store leaves its value and a mark. An integer addend is blended as four
 * bytes, and a float beside a mark.
 */
export const pointShader = `${header}
flat in uint _value;
uniform bool _is_float;
layout(location = 0) out uvec4 stored;
layout(location = 1) out vec4 added;
void main() {
  stored = uvec4(_value, 1, 0, 0);
  added = _is_float ? vec4(uintBitsToFloat(_value), 1, 0, 0)
                    : vec4(uvec4(_value) >> uvec4(0, 8, 16, 24) & 255u);
}`;

export const coverShader = `${header}
void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, 0, 1); }`;

const texelOfWord =
  "ivec2 at(uint index) { return ivec2(index & (1u << rowBits) - 1u, index >> rowBits); }";

/** Float sums start from the words of `old`, from `start` on, so that each addition rounds in turn. */
export const seedShader = `${header}
uniform highp usampler2D old;
uniform uint rowBits, start;
layout(location = 1) out vec4 sum;
${texelOfWord}
void main() {
  uint index = (uint(gl_FragCoord.y) << rowBits) + uint(gl_FragCoord.x);
  sum = vec4(uintBitsToFloat(texelFetch(old, at(start + index), 0).x), 0, 0, 0);
}`;

export const modes = { fill: 0, copy: 1, store: 2, add: 3, add_float: 4, strided: 5 };

/**
 * Gives each word of some rows of `old` its next value. Only the nibbles from `first` up to `end`
 * change. `operand` is a fill's pattern, a copy's first source nibble, or the bits in a stored unit.
 * A strided copy has `axes` too, from the innermost: a size and two strides, in nibbles.
 */
export const mergeShader = `${header}
uniform highp usampler2D old, source;
uniform highp sampler2D sums;
uniform uint rowBits, firstRow, mode, first, end, operand, axisCount;
uniform uvec3 axes[${maxRank + 1}];
out uint result;
${texelOfWord}
uint below(uint nibble, uint start) {
  return nibble <= start ? 0u : nibble - start > 7u ? ~0u : (1u << (nibble - start) * 4u) - 1u;
}
void main() {
  uint word = (uint(gl_FragCoord.y) + firstRow << rowBits) + uint(gl_FragCoord.x);
  uint was = texelFetch(old, at(word), 0).x, value = was, index = word - first / 8u;
  uint mask = below(end, word * 8u) & ~below(first, word * 8u);
  result = was;
  if (mask == 0u) return;
  if (mode == ${modes.fill}u) {
    value = operand;
  } else if (mode == ${modes.copy}u) {
    // One word further on, since the first word's source may start before the memory does.
    uint nibble = word * 8u + 8u + operand - first, shift = nibble % 8u * 4u;
    value = nibble < 8u ? 0u : texelFetch(source, at(nibble / 8u - 1u), 0).x >> shift;
    if (shift != 0u) value |= texelFetch(source, at(nibble / 8u), 0).x << 32u - shift;
  } else if (mode == ${modes.strided}u) {
    // Each stride clears the axes inside it, so dividing finds a unit's indices, if it has any.
    uint unit = axes[0].y, ones = ~0u >> 32u - unit * 4u;
    for (uint place = 0u; place < 8u; place += unit) {
      uint rest = word * 8u + place - first, nibble = operand;
      bool isInside = true;
      for (uint a = axisCount; a-- > 0u;) {
        uint i = rest / axes[a].y;
        isInside = isInside && i < axes[a].x;
        rest -= i * axes[a].y;
        nibble += i * axes[a].z;
      }
      if (!isInside) continue;
      uint bits = texelFetch(source, at(nibble / 8u), 0).x >> nibble % 8u * 4u & ones;
      value = value & ~(ones << place * 4u) | bits << place * 4u;
    }
  } else if (mode == ${modes.store}u) {
    for (uint shift = 0u; shift < 32u; shift += operand) {
      uvec4 unit = texelFetch(source, at(index * (32u / operand) + shift / operand), 0);
      if (unit.y != 0u) value = value & ~(~0u >> 32u - operand << shift) | unit.x << shift;
    }
  } else {
    vec4 sum = texelFetch(sums, at(index), 0);
    uvec4 bytes = uvec4(sum) << uvec4(0, 8, 16, 24);
    if (mode == ${modes.add}u) value += bytes.x + bytes.y + bytes.z + bytes.w;
    else if (sum.y != 0.) value = floatBitsToUint(sum.x);
  }
  result = was & ~mask | value & mask;
}`;
