"""The kernels of free/, each with its sizes and its results according to NumPy."""

from __future__ import annotations

import math

import numpy as np

from bench import Array
from users import rendering
from users.case import Case, Data, Entry, Maker


def picture(make: Maker, gpu: int, cpu: int) -> tuple[int, int]:
    """A width and a height, as 16 to 9."""
    width = make.size(gpu, cpu, 128)
    return width, width * 9 // 16


def window(image: Data, x: Array, y: Array, width: int, height: int, radius: int) -> Array:
    """The pixels around each (x, y), as [pixel, row, column, channel], edges clamped."""
    offsets = np.arange(-radius, radius + 1)
    rows = np.clip(y[:, None] + offsets, 0, height - 1)
    columns = np.clip(x[:, None] + offsets, 0, width - 1)
    lanes = image.length // (width * height)
    return image.rows(rows[:, :, None] * width + columns[:, None, :], lanes)


def conv5(make: Maker) -> Case:
    n = make.size(4096, 1024, 100)
    x, w = make.normal("f32", n * n), make.normal("f32", 25)

    def reference(i: Array) -> list[Array]:
        return [window(x, i % n, i // n, n, n, 2).reshape(-1, 25) @ w.whole()]

    return Case([x, w, make.output("f32", n * n), n], n * n, reference, sample=n + 8)


def nbody(make: Maker) -> Case:
    n, dt = make.size(65536, 4096, 512), 0.01
    bodies = make.uniform("f32", 4 * n, 0.1, 4).of("f32x4")
    velocity = make.normal("f32", 4 * n).of("f32x4").updated()

    def reference(i: Array) -> list[Array]:
        position, mass = np.hsplit(bodies.whole().reshape(n, 4), [3])
        d = position - position[i, None]
        pull = (d * mass / ((d * d).sum(2, keepdims=True) + 0.01) ** 1.5).sum(1)
        return [velocity.rows(i, 4) + np.pad(pull, [(0, 0), (0, 1)]) * dt]

    return Case([bodies, velocity, dt], n, reference, [n], sample=4)


def blur(make: Maker) -> Case:
    (width, height), sigma = picture(make, 7680, 1920), 3.0
    n = width * height
    src, dst = make.uniform("u8", 4 * n, 0, 256).of("u8x4"), make.output("u8", 4 * n).of("u8x4")

    def reference(i: Array) -> list[Array]:
        weights = np.exp(-(np.arange(-8, 9) ** 2) / (2 * sigma**2))
        weights /= weights.sum()
        around = window(src, i % width, i // width, width, height, 8)
        return [np.einsum("pyxc,y,x->pc", around, weights, weights)]

    arguments: list[Data | float] = [src, dst, width, height, sigma]
    return Case(arguments, n, reference, scratch=4 * n, sample=200, slack=0.51)


def pathtrace(make: Maker) -> Case:
    (width, height), samples = picture(make, 1920, 320), make.size(16, 16, 2)
    image = make.output("u8", 4 * width * height).of("u8x4")

    def reference(y: Array) -> list[Array]:
        pixels = (y[:, None] * width + np.arange(width)).ravel()
        return [rendering.render(pixels, width, height, samples)]

    arguments: list[Data | int] = [image, width, height, samples]
    return Case(arguments, height, reference, sample=1, slack=2, outliers=0.05)


def adamw(make: Maker) -> Case:
    n = make.size(1 << 25, 1 << 22, 5000)
    p, g, m = (make.normal("f32", n, deviation=deviation) for deviation in (0.02, 1, 0.5))
    v = make.uniform("f32", n, 0.1, 1)
    rate, beta1, beta2, eps, decay, t = 0.01, 0.9, 0.999, 1e-8, 0.1, 1000

    def reference(i: Array) -> list[Array]:
        first, second = beta1 * m[i] + (1 - beta1) * g[i], beta2 * v[i] + (1 - beta2) * g[i] ** 2
        change = first / (1 - beta1**t) / (np.sqrt(second / (1 - beta2**t)) + eps)
        return [p[i] * (1 - rate * decay) - rate * change, first, second]

    buffers = [p.updated(), g, m.updated(), v.updated()]
    return Case([*buffers, rate, beta1, beta2, eps, decay, t], n, reference, [n], sample=1000)


def bias_gelu(make: Maker) -> Case:
    rows, n = make.size(24576, 1024, 5), 3072
    x, bias = make.normal("bf16", rows * n), make.normal("bf16", n)

    def reference(i: Array) -> list[Array]:
        v = x.rows(i, n) + bias.whole()
        return [v / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)))]

    # A GPU's own tanh has 11 bits, and 1 + tanh cancels.
    return Case([x, bias, make.output("bf16", rows * n)], rows, reference, [rows, n], slack=2e-3)


def swiglu(make: Maker) -> Case:
    rows, n = make.size(4096, 256, 5), 11008
    x = make.normal("bf16", rows * 2 * n)

    def reference(i: Array) -> list[Array]:
        gate, value = np.hsplit(x.rows(i, 2 * n), 2)
        return [gate * value / (1 + np.exp(-gate))]

    return Case([x, make.output("bf16", rows * n), n], rows, reference, [rows])


def rope(make: Maker) -> Case:
    tokens, heads, dim, context, base = make.size(16384, 512, 5), 32, 128, 2048, 10000.0
    x = make.normal("bf16", tokens * heads * dim)

    def reference(i: Array) -> list[Array]:
        a, b = np.split(x.rows(i, heads * dim).reshape(-1, heads, dim), 2, axis=2)
        angle = (i % context)[:, None, None] * base ** (-np.arange(0, dim, 2) / dim)
        turned = (a + 1j * b) * np.exp(1j * angle)
        return [np.concatenate([turned.real, turned.imag], axis=2)]

    # An angle of up to 2048 has the relative error of an approximate pow.
    y = make.output("bf16", x.length)
    return Case([x, y, heads, dim, context, base], tokens, reference, [tokens], slack=0.01)


def black_scholes(make: Maker) -> Case:
    n, rate, volatility = make.size(1 << 25, 1 << 21, 5000), 0.02, 0.3
    spot, strike = make.uniform("f32", n, 5, 50), make.uniform("f32", n, 5, 50)
    years = make.uniform("f32", n, 0.25, 10)

    def reference(i: Array) -> list[Array]:
        cdf = np.vectorize(lambda d: math.erfc(-d / math.sqrt(2)) / 2)
        spread, discounted = volatility * np.sqrt(years[i]), strike[i] * np.exp(-rate * years[i])
        d = np.log(spot[i] / discounted) / spread
        call = spot[i] * cdf(d + spread / 2) - discounted * cdf(d - spread / 2)
        return [call, call - spot[i] + discounted]

    buffers = [spot, strike, years, make.output("f32", n), make.output("f32", n)]
    return Case([*buffers, rate, volatility], n, reference, [n], sample=1000)


def heat(make: Maker) -> Case:
    n, alpha = make.size(8192, 2048, 100), 0.2
    u = make.normal("f32", n * n)

    def reference(i: Array) -> list[Array]:
        is_inside = (i % n % (n - 1) != 0) & (i // n % (n - 1) != 0)
        change = sum(u[i + d] - u[i] for d in (-1, 1, -n, n))
        return [u[i] + alpha * change * is_inside]

    return Case([u, make.output("f32", n * n), n, n, alpha], n * n, reference, sample=2 * n)


def laplacian(make: Maker) -> Case:
    n, h = make.size(400, 160, 20), 0.1
    u = make.normal("f32", n**3)

    def reference(i: Array) -> list[Array]:
        is_inside = np.all([axis % (n - 1) != 0 for axis in np.unravel_index(i, (n, n, n))], axis=0)
        return [sum(u[i + d] + u[i - d] - 2 * u[i] for d in (1, n, n * n)) / h**2 * is_inside]

    return Case([u, make.output("f32", n**3), n, h], n**3, reference, sample=n * n + 2 * n)


def sobel(make: Maker) -> Case:
    width, height = picture(make, 15360, 2560)
    n = width * height
    image = make.uniform("u8", n, 0, 100)

    def reference(i: Array) -> list[Array]:
        around = window(image, i % width, i // width, width, height, 1)[..., 0]
        across = np.outer([1, 2, 1], [-1, 0, 1])
        gx, gy = ((around * weights).sum((1, 2)) for weights in (across, across.T))
        return [np.minimum(np.hypot(gx, gy), 255) - 0.5]

    edges = make.output("u8", n)
    return Case([image, edges, width, height], n, reference, sample=width + 8, slack=0.51)


def resize(make: Maker) -> Case:
    width, height = picture(make, 7680, 1920)
    n, src_width, src_height = width * height, width * 2 // 3, height * 2 // 3
    src = make.uniform("u8", 4 * src_width * src_height, 0, 256).of("u8x4")

    def reference(i: Array) -> list[Array]:
        u = np.clip((i % width + 0.5) * src_width / width - 0.5, 0, src_width - 1)
        v = np.clip((i // width + 0.5) * src_height / height - 0.5, 0, src_height - 1)
        around = window(src, u.astype(int), v.astype(int), src_width, src_height, 1)[:, 1:, 1:]
        return [np.einsum("pyxc,yp,xp->pc", around, [1 - v % 1, v % 1], [1 - u % 1, u % 1])]

    # In f32, a coordinate in the thousands is off by up to a thousandth of a pixel.
    dst = make.output("u8", 4 * n).of("u8x4")
    arguments: list[Data | int] = [src, dst, src_width, src_height, width, height]
    return Case(arguments, n, reference, sample=width + 8, slack=1.25)


def particles(make: Maker) -> Case:
    n, dt, drag = make.size(1 << 23, 1 << 20, 5000), 0.01, 0.5
    fields = ",".join(f"{name}:f32" for name in ("x", "y", "z", "vx", "vy", "vz", "age"))
    state = make.normal("f32", 7 * n, mean=1).of(f"Particle{{{fields}}}").updated()

    def reference(i: Array) -> list[Array]:
        position, velocity, age = np.hsplit(state.rows(i, 7), [3, 6])
        velocity /= 1 + drag * dt * np.linalg.norm(velocity, axis=1, keepdims=True)
        velocity[:, 1] -= 9.81 * dt
        position += velocity * dt
        velocity[position[:, 1] < 0, 1] *= -0.8
        position[:, 1] = np.abs(position[:, 1])
        return [np.hstack([position, velocity, age + dt])]

    return Case([state, dt, drag], n, reference, [n], sample=500)


def spmv(make: Maker) -> Case:
    n = make.size(1 << 21, 1 << 18, 1000)
    starts = np.cumsum(make.random.integers(4, 29, n + 1), dtype=np.uint32)
    starts -= starts[0]
    columns, values = make.uniform("u32", int(starts[n]), 0, n), make.normal("f32", int(starts[n]))
    x = make.normal("f32", n)

    def reference(i: Array) -> list[Array]:
        rows = (np.arange(starts[row], starts[row + 1]) for row in i)
        return [np.array([values[at] @ x[columns[at].astype(int)] for at in rows])]

    buffers = [Data(starts, n + 1), columns, values, x, make.output("f32", n)]
    return Case(buffers, n, reference, [n], sample=100)


def fft(make: Maker) -> Case:
    rows = make.size(16384, 256, 5)
    x, y = make.normal("f32", rows * 2048).of("f32x2"), make.output("f32", rows * 2048).of("f32x2")

    def reference(i: Array) -> list[Array]:
        return [np.fft.fft(x.rows(i, 2048).view(np.complex128)).view(np.float64)]

    return Case([x, y], rows, reference, [rows], scratch=x.length)


def kmeans(make: Maker) -> Case:
    n, count, dim = make.size(1 << 22, 1 << 16, 1000), 32, 12
    points, centres = make.normal("f32", n * dim), make.normal("f32", count * dim)

    def reference(i: Array) -> list[Array]:
        d = points.rows(i, dim)[:, None] - centres.whole().reshape(count, dim)
        return [(d * d).sum(2).argmin(1)]

    labels = make.output("u32", n)
    return Case([points, centres, labels, dim], n, reference, [n, count], sample=300)


def mandelbrot(make: Maker) -> Case:
    (width, height), limit = picture(make, 7680, 960), 256

    def reference(y: Array) -> list[Array]:
        c = 3 * np.arange(width) / width - 2 + 1j * (2 * y[:, None] / height - 1)
        z, steps = np.zeros_like(c), np.zeros(c.shape)
        for _ in range(limit):
            is_live = np.abs(z) <= 2
            z = np.where(is_live, z * z + c, z)
            steps += is_live
        return [steps]

    steps = make.output("u32", width * height)
    return Case([steps, width, height, limit], height, reference, sample=1, outliers=0.02)


ENTRIES = [
    Entry("conv5", "conv5.kc", "conv5", conv5),
    Entry("n-body", "nbody.kc", "nbody", nbody),
    Entry("n-body tiled", "nbody.kc", "nbody_tiled", nbody),
    Entry("blur", "blur.kc", "blur", blur),
    Entry("path tracer", "pathtracer.kc", "pathtrace", pathtrace),
    Entry("AdamW", "adamw.kc", "adamw", adamw),
    Entry("bias GELU", "activations.kc", "bias_gelu", bias_gelu),
    Entry("SwiGLU", "activations.kc", "swiglu", swiglu),
    Entry("rotary", "rope.kc", "rope", rope),
    Entry("Black-Scholes", "black_scholes.kc", "black_scholes", black_scholes),
    Entry("heat 2D", "stencils.kc", "heat", heat),
    Entry("Laplacian 3D", "stencils.kc", "laplacian", laplacian),
    Entry("Sobel", "sobel.kc", "sobel", sobel),
    Entry("resize", "resize.kc", "resize", resize),
    Entry("particles", "particles.kc", "move_particles", particles),
    Entry("sparse matvec", "spmv.kc", "spmv", spmv),
    Entry("FFT", "fft.kc", "fft1024", fft),
    Entry("k-means", "kmeans.kc", "nearest_centre", kmeans),
    Entry("Mandelbrot", "mandelbrot.kc", "mandelbrot", mandelbrot),
]
