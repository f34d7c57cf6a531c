"""The scene of free/pathtracer.kc in NumPy and float64, traced with the same random numbers."""

from __future__ import annotations

import numpy as np

from bench import Array

DIFFUSE, CHEQUER, METAL, GLASS, LIGHT = range(5)
CENTRES = np.array(
    [[0, -1000, 0], [-2.2, 1, 0], [0, 1, 0], [2.2, 1, 0], [1, 0.35, 1.8], [-1, 0.3, 2]]
)
COLOURS = np.array(
    [[0.5] * 3, [0.8, 0.2, 0.1], [1] * 3, [0.8, 0.7, 0.4], [0.1, 0.3, 0.8], [6, 5, 3]]
)
RADII = np.array([1000, 1, 1, 1, 0.35, 0.3])
MATERIALS = np.array([DIFFUSE, CHEQUER, GLASS, METAL, DIFFUSE, LIGHT])


def dot(a: Array, b: Array) -> Array:
    products: Array = (a * b).sum(-1, keepdims=True)
    return products


def unit(v: Array) -> Array:
    scaled: Array = v / np.sqrt(dot(v, v))
    return scaled


def draw(states: Array, which: Array) -> Array:
    """A column with the next number of each of those pixels' generators."""
    states[which] = state = states[which] * np.uint32(747796405) + np.uint32(2891336453)
    word = ((state >> ((state >> 28) + 4)) ^ state) * np.uint32(277803737)
    values: Array = (((word >> 22) ^ word) >> 8)[:, None] / 2**24
    return values


def distances(origin: Array, direction: Array) -> Array:
    """From each ray's origin to each sphere, or infinity."""
    offset = origin[:, None] - CENTRES
    b = dot(offset, direction[:, None])[..., 0]
    discriminant = b * b - dot(offset, offset)[..., 0] + RADII**2
    root = np.sqrt(np.abs(discriminant))
    t = np.where(-b - root < 0.002, -b + root, -b - root)
    return np.where((discriminant >= 0) & (t >= 0.002), t, np.inf)


def through_glass(direction: Array, n: Array, states: Array, pixels: Array) -> Array:
    is_entering = dot(direction, n) < 0
    n, eta = np.where(is_entering, n, -n), np.where(is_entering, 1 / 1.5, 1.5)
    c = -dot(direction, n)
    k = 1 - eta**2 * (1 - c**2)
    passes = k[:, 0] >= 0
    passes[passes] = (draw(states, pixels[passes]) >= 0.04 + 0.96 * (1 - c[passes]) ** 5)[:, 0]
    refracted = eta * direction + (eta * c - np.sqrt(np.abs(k))) * n
    return unit(np.where(passes[:, None], refracted, direction + 2 * c * n))


def scattered(n: Array, states: Array, pixels: Array) -> Array:
    phi, r = 2 * np.pi * draw(states, pixels), draw(states, pixels)
    u = unit(np.cross(np.where(np.abs(n[:, :1]) > 0.5, [0, 1, 0], [1, 0, 0]), n))
    return unit((u * np.cos(phi) + np.cross(n, u) * np.sin(phi)) * np.sqrt(r) + n * np.sqrt(1 - r))


def trace(origin: Array, direction: Array, states: Array) -> Array:
    light, throughput = np.zeros_like(direction), np.ones_like(direction)
    pixels = np.arange(len(direction))
    for _ in range(8):
        t = distances(origin, direction)
        sphere, t = t.argmin(1), t.min(1)
        is_sky = np.isinf(t)
        has_ended = is_sky | (MATERIALS[sphere] == LIGHT)
        sky = 1 + np.array([-0.6, -0.4, 0]) * (0.5 + 0.5 * direction[:, 1:2])
        glow = throughput * np.where(is_sky[:, None], sky, COLOURS[sphere])
        light[pixels[has_ended]] = glow[has_ended]
        pixels, origin, direction, throughput, sphere, t = (
            values[~has_ended] for values in (pixels, origin, direction, throughput, sphere, t)
        )

        origin = origin + direction * t[:, None]
        n, material = unit(origin - CENTRES[sphere]), MATERIALS[sphere]
        angles = np.array([np.arctan2(n[:, 2], n[:, 0]), np.arccos(np.clip(n[:, 1], -1, 1))])
        is_white = (material == CHEQUER) & (np.floor(angles * 6 / np.pi).sum(0) % 2 == 0)
        throughput = throughput * np.where(is_white[:, None], 0.9, COLOURS[sphere])
        metal, glass, matte = material == METAL, material == GLASS, material <= CHEQUER
        direction[metal] -= (2 * dot(direction, n) * n)[metal]
        direction[glass] = through_glass(direction[glass], n[glass], states, pixels[glass])
        direction[matte] = scattered(n[matte], states, pixels[matte])
    return light


def render(pixels: Array, width: int, height: int, samples: int) -> Array:
    """The RGBA values of the pixels with those numbers."""
    states, everyone = (pixels * 2654435761).astype(np.uint32), np.arange(len(pixels))
    eye = np.array([0.0, 2, 7])
    forward = unit(np.array([0, 0.8, 0]) - eye)
    right = unit(np.cross(forward, [0, 1, 0]))
    scale, total = 2 * np.tan(0.3) / height, np.zeros((len(pixels), 3))
    for _ in range(samples):
        u = (pixels[:, None] % width + draw(states, everyone) - width / 2) * scale
        v = (height / 2 - pixels[:, None] // width - draw(states, everyone)) * scale
        direction = unit(right * u + np.cross(right, forward) * v + forward)
        total += trace(np.broadcast_to(eye, direction.shape), direction, states)
    colour = np.minimum(np.floor((total / samples) ** (1 / 2.2) * 255), 255)
    return np.pad(colour, [(0, 0), (0, 1)], constant_values=255)
