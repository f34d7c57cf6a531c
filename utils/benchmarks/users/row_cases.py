"""The kernels of rows/ and group/, each with its sizes and its results according to NumPy."""

from __future__ import annotations

from functools import partial

import numpy as np

from bench import Array
from users.case import Case, Data, Entry, Maker, Whole

EPS = 1e-5


def row_count(make: Maker, gpu: int, n: int) -> int:
    return make.size(gpu, (1 << 22) // n, 5)


def log_sum_exp(x: Array) -> Array:
    result: Array = np.log(np.exp(x).sum(1, keepdims=True))
    return result


def inverse_rms(x: Array) -> Array:
    result: Array = ((x * x).mean(1, keepdims=True) + EPS) ** -0.5
    return result


def softmax(n: int, make: Maker) -> Case:
    rows = row_count(make, 32768, n)
    x = make.normal("bf16", rows * n)

    def reference(i: Array) -> list[Array]:
        return [np.exp(x.rows(i, n) - log_sum_exp(x.rows(i, n)))]

    return Case([x, make.output("bf16", rows * n), n], rows, reference, [rows])


def softmax_regs(n: int, make: Maker) -> Case:
    case = softmax(n, make)
    return Case(case.arguments[:2], case.units, case.reference, [case.units, n], generics={"N": n})


def layer_norm(make: Maker) -> Case:
    n = 4096
    rows = row_count(make, 32768, n)
    x, w, b = make.normal("bf16", rows * n, 0.5, 2), make.normal("bf16", n), make.normal("bf16", n)

    def reference(i: Array) -> list[Array]:
        mean = x.rows(i, n).mean(1, keepdims=True)
        centred = x.rows(i, n) - mean
        return [centred * inverse_rms(centred) * w.whole() + b.whole(), mean, inverse_rms(centred)]

    results = [make.output("bf16", rows * n), make.output("f32", rows), make.output("f32", rows)]
    return Case([x, w, b, *results, EPS], rows, reference, [rows, n])


def layer_norm_backward(make: Maker) -> Case:
    n = 4096
    rows = row_count(make, 32768, n)
    # Whole rows repeat, so that the sums over all the rows need only the distinct ones.
    distinct = np.arange(min(rows, 61))
    dy, x = (make.normal("bf16", rows * n, 0.5, 2, period=len(distinct) * n) for _ in range(2))
    w = make.normal("bf16", n, mean=1)
    mean = x.rows(distinct, n).mean(1, keepdims=True)
    rstd = inverse_rms(x.rows(distinct, n) - mean)

    def reference(i: Array) -> list[Array | Whole]:
        g, normed = dy.rows(distinct, n), (x.rows(distinct, n) - mean) * rstd
        wg = g * w.whole()
        dx = (wg - wg.mean(1, keepdims=True) - normed * (wg * normed).mean(1, keepdims=True)) * rstd
        repeats = np.bincount(np.arange(rows) % len(distinct))
        return [dx[i % len(distinct)], Whole(repeats @ (g * normed)), Whole(repeats @ g)]

    saved = [Data(values.ravel().astype(np.float32), rows) for values in (mean, rstd)]
    results = [make.output("bf16", length) for length in (rows * n, n, n)]
    return Case([dy, x, w, *saved, *results], rows, reference, [rows, n], scratch=2 * 512 * n)


def rms_norm(make: Maker) -> Case:
    n = 4096
    rows = row_count(make, 32768, n)
    x, w = make.normal("bf16", rows * n, 0.5, 2), make.normal("bf16", n)

    def reference(i: Array) -> list[Array]:
        return [x.rows(i, n) * inverse_rms(x.rows(i, n)) * w.whole()]

    return Case([x, w, make.output("bf16", rows * n), EPS], rows, reference, [rows, n])


def add_rms_norm(make: Maker) -> Case:
    n = 8192
    rows = row_count(make, 8192, n)
    x, residual, w = (make.normal("bf16", length) for length in (rows * n, rows * n, n))

    def reference(i: Array) -> list[Array]:
        total = x.rows(i, n) + residual.rows(i, n)
        stored = total.astype(x.block.dtype).astype(np.float64)
        return [total, stored * inverse_rms(total) * w.whole()]

    results = [make.output("bf16", rows * n) for _ in range(2)]
    return Case([x, residual, w, *results, EPS], rows, reference, [rows, n])


def rms_norm_backward(make: Maker) -> Case:
    n = 2560
    rows = row_count(make, 32768, n)
    dy, x, w = (make.normal("bf16", length, mean=0.5) for length in (rows * n, rows * n, n))
    rstd = make.uniform("f32", rows, 0.5, 2)

    def reference(i: Array) -> list[Array]:
        wg, normed = dy.rows(i, n) * w.whole(), x.rows(i, n) * rstd.rows(i, 1)
        return [(wg - normed * (wg * normed).mean(1, keepdims=True)) * rstd.rows(i, 1)]

    return Case([dy, x, w, rstd, make.output("bf16", rows * n)], rows, reference, [rows, n])


def cross_entropy(make: Maker) -> Case:
    n = 50257
    rows = row_count(make, 4096, n)
    logits, labels = make.normal("bf16", rows * n, 0, 2), make.uniform("u32", rows, 0, n)

    def reference(i: Array) -> list[Array]:
        return [log_sum_exp(logits.rows(i, n))[:, 0] - logits[i * n + labels[i].astype(int)]]

    return Case([logits, labels, make.output("f32", rows), n], rows, reference, [rows], sample=4)


def log_softmax(make: Maker) -> Case:
    n = 32000
    rows = row_count(make, 2048, n)
    x = make.normal("f32", rows * n, 0, 2)

    def reference(i: Array) -> list[Array]:
        return [x.rows(i, n) - log_sum_exp(x.rows(i, n))]

    return Case([x, make.output("f32", rows * n), n], rows, reference, [rows])


def softmax_backward(make: Maker) -> Case:
    n = 1000
    rows = row_count(make, 65536, n)
    dy, y = make.normal("bf16", rows * n, mean=0.5), make.uniform("bf16", rows * n, 0, 2 / n)

    def reference(i: Array) -> list[Array]:
        weighted = dy.rows(i, n) * y.rows(i, n)
        return [weighted - y.rows(i, n) * weighted.sum(1, keepdims=True)]

    return Case([dy, y, make.output("bf16", rows * n), n], rows, reference, [rows])


def quantize(make: Maker) -> Case:
    n = 7168
    rows = row_count(make, 16384, n)
    x = make.normal("bf16", rows * n)

    def reference(i: Array) -> list[Array]:
        scale = np.abs(x.rows(i, n)).max(1, keepdims=True) / 448
        return [x.rows(i, n) / scale, scale]

    results = [make.output("f8e4m3", rows * n), make.output("f32", rows)]
    return Case([x, *results, n], rows, reference, [rows])


def cosine(make: Maker) -> Case:
    n = 768
    rows = row_count(make, 65536, n)
    a, b = (make.normal("f32", rows * n, mean=0.5) for _ in range(2))

    def reference(i: Array) -> list[Array]:
        u, v = a.rows(i, n), b.rows(i, n)
        return [(u * v).sum(1) / np.linalg.norm(u, axis=1) / np.linalg.norm(v, axis=1)]

    return Case([a, b, make.output("f32", rows), n], rows, reference, [rows], sample=16)


def argmax(make: Maker) -> Case:
    n = 32000
    rows = row_count(make, 4096, n)
    x = make.normal("bf16", rows * n)

    def reference(i: Array) -> list[Array]:
        return [x.rows(i, n).argmax(1)]

    return Case([x, make.output("u32", rows), n], rows, reference, [rows], sample=8)


def matvec(make: Maker) -> Case:
    n = 4096
    rows = row_count(make, 28672, n)
    w, x = make.normal("bf16", rows * n), make.normal("bf16", n)

    def reference(i: Array) -> list[Array]:
        return [w.rows(i, n) @ x.whole()]

    return Case([w, x, make.output("bf16", rows)], rows, reference, [rows, n], sample=16)


def cumsum(make: Maker) -> Case:
    n = 4000
    rows = row_count(make, 16384, n)
    x = make.normal("f32", rows * n)

    def reference(i: Array) -> list[Array]:
        return [x.rows(i, n).cumsum(1)]

    return Case([x, make.output("f32", rows * n), n], rows, reference, [rows])


twinned = partial(Entry, has_twin=True)
ENTRIES = [
    twinned("softmax 781", "softmax.kc", "softmax", partial(softmax, 781)),
    twinned("softmax 4096", "softmax.kc", "softmax", partial(softmax, 4096)),
    Entry("softmax_regs 781", "softmax.kc", "softmax_regs", partial(softmax_regs, 781)),
    Entry("softmax_regs 4096", "softmax.kc", "softmax_regs", partial(softmax_regs, 4096)),
    twinned("layer norm", "layernorm.kc", "ln_fwd", layer_norm),
    twinned("layer norm bwd", "layernorm.kc", "ln_bwd", layer_norm_backward, library="PyTorch"),
    twinned("RMSNorm", "rmsnorm.kc", "rms_norm", rms_norm),
    twinned("add RMSNorm", "rmsnorm.kc", "add_rms_norm", add_rms_norm),
    twinned("RMSNorm bwd", "rmsnorm.kc", "rms_norm_bwd", rms_norm_backward),
    twinned("cross-entropy", "losses.kc", "cross_entropy", cross_entropy),
    twinned("log-softmax", "losses.kc", "log_softmax", log_softmax),
    twinned("softmax bwd", "losses.kc", "softmax_bwd", softmax_backward),
    twinned("quantize rows", "quantize.kc", "quantize_rows", quantize),
    twinned("cosine", "reductions.kc", "cosine", cosine),
    twinned("argmax", "reductions.kc", "argmax", argmax),
    twinned("matvec", "reductions.kc", "matvec", matvec),
    Entry("cumsum", "cumsum.kc", "cumsum", cumsum),
]
