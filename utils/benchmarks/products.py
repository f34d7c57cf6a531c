"""The standard products as cases, and the rows of suite `matmul` at the shapes of real models."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import kernelc
import peers
from bench import Array, Bench, Timing, once
from cases import PERIOD, Call, Case, Comparison, Operand, fastest, fetch, normal, time_torch

SOURCE = """
import "std/matmul.kc";
import "std/gemm_shapes.kc";
"""
#: cuBLAS may round the pieces of a split sum to 16 bits, and is quicker for it.
PEER_SLACK = 5

#: A layout has a letter for a and one for b: N if it is row-major, and T if its transpose is. A
#: linear layer is NT, the gradient of its input NN, and that of its weights TN.
SHAPES = [
    # Llama 3 8B: decoding, small batches and prompts.
    ("NT", 1, 6144, 4096),
    ("NT", 1, 4096, 14336),
    ("NT", 8, 28672, 4096),
    ("NT", 16, 128256, 4096),
    ("NT", 32, 4096, 4096),
    ("NT", 128, 6144, 4096),
    ("NT", 512, 4096, 4096),
    ("NT", 2048, 28672, 4096),
    # Llama 3 70B, and Qwen2.5 7B.
    ("NT", 64, 8192, 28672),
    ("NT", 16384, 10240, 8192),
    ("NT", 777, 18944, 3584),
    # GPT-2 XL, whose weights are stored k by n.
    ("NN", 1, 6400, 1600),
    ("NN", 16, 1600, 6400),
    ("NN", 1024, 4800, 1600),
    # Gradients of inputs: Llama 3 8B, BERT large and ViT-B/16.
    ("NN", 4096, 4096, 14336),
    ("NN", 8192, 1024, 4096),
    ("NN", 12608, 768, 3072),
    # Shallow K: LoRA's second factor, and DeepSeek-V3's keys and values.
    ("NN", 8192, 4096, 64),
    ("NT", 4096, 32768, 512),
    # Gradients of weights, whose K is the tokens: Llama 3 8B, BERT, LoRA and a 1x1 convolution.
    ("TN", 4096, 4096, 8192),
    ("TN", 14336, 4096, 4096),
    ("TN", 768, 768, 16384),
    ("TN", 1024, 4096, 16384),
    ("TN", 64, 4096, 16384),
    ("TN", 256, 256, 65536),
    # Activations that are stored feature by feature: Whisper large, ViT-B/16 and Llama 3 8B.
    ("TT", 1504, 1280, 1280),
    ("TT", 1504, 5120, 1280),
    ("TT", 6272, 768, 768),
    ("TT", 256, 14336, 4096),
    ("TT", 4096, 1024, 4096),
]
#: n and k in Llama 3 8B, in DeepSeek-V3 and in Mixtral 8x7B.
INT4_WEIGHTS = [(6144, 4096), (28672, 4096), (4096, 14336)]
SCALED_WEIGHTS = [(24576, 1536), (4096, 7168), (7168, 16384)]
EXPERT_WEIGHTS = [(14336, 4096), (4096, 14336)]


def spread(count: int, length: int) -> Array:
    return np.unique(np.linspace(0, length - 1, count).astype(int))


@functools.cache
def uniform(type: str, seed: int, low: float, high: float) -> Array:
    values = np.random.default_rng(seed).uniform(low, high, PERIOD)
    return values.astype(kernelc.dtype(type))


@dataclasses.dataclass(frozen=True)
class Product(Case):
    """`gemm` of m by k and k by n."""

    m: int
    n: int
    k: int
    layout: str = "NT"
    type: str = "bf16"

    def __str__(self) -> str:
        return f"gemm {self.layout} {self.sizes}"

    @property
    def sizes(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def rotated_bytes(self) -> int:
        return self.n * self.k * kernelc.dtype(self.type).itemsize

    @property
    def result_type(self) -> str:
        return "bf16" if self.type == "f8e4m3" else self.type

    @property
    def tolerance(self) -> float:
        # The result's rounding to bf16 gives about 0.0017.
        return 1e-5 if self.type == "f32" else 4e-3

    def small(self) -> Product:
        return dataclasses.replace(self, m=min(self.m, 32), n=min(self.n, 48), k=min(self.k, 512))

    def _matrix(self, side: int, rows: int, columns: int) -> Operand:
        swaps = (0, 1) if self.layout[side] == "T" else (0, 0)
        return Operand(normal(self.type, side), rows, columns, swaps=swaps)

    @property
    def a(self) -> Operand:
        return self._matrix(0, self.m, self.k)

    @property
    def b(self) -> Operand:
        return self._matrix(1, self.k, self.n)

    def result_on(self, device: kernelc.Device) -> kernelc.Buffer:
        return device.allocate(self.result_type, (self.m, self.n))

    def on(self, device: kernelc.Device, copies: int) -> Call:
        a, c = self.a.on(device), self.result_on(device)
        return Call(SOURCE, "gemm", [(a, self.b.on(device), c) for _ in range(copies)], [c])

    def reference(self, rows: Array, terms: Array, columns: Array) -> Array:
        """The results at those rows and columns."""
        return self.a.at(rows[:, None], terms) @ self.b.at(terms[:, None], columns)

    @functools.cached_property
    def _grid(self) -> tuple[Array, Array, Array]:
        rows, columns = spread(37, self.m), spread(257, self.n)
        return rows, columns, self.reference(rows, np.arange(self.k), columns)

    def check(self, results: Sequence[Any], slack: float = 1) -> None:
        """A grid from all over the result, by the norm of each row's error."""
        rows, columns, expected = self._grid
        actual = np.stack([fetch(results[0][row, :])[columns] for row in rows.tolist()])
        errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
        if not (errors <= slack * self.tolerance).all():
            raise ValueError(f"a row is wrong by {errors.max():.2g} of its norm")

    def plain(self) -> Product:
        """What the peer computes: one dense product of the same sizes and types."""
        return Product(self.m, self.n, self.k, self.layout, self.type)


@dataclasses.dataclass(frozen=True)
class Int4(Product):
    type: str = "f16"

    def __str__(self) -> str:
        return f"4-bit {self.sizes}"

    @property
    def rotated_bytes(self) -> int:
        return self.n * self.k // 2

    def _weights(self) -> tuple[Operand, Operand, Operand]:
        """The packed values, the scales and the zero points."""
        return (
            Operand(uniform("u8", 1, 0, 256), self.n, self.k // 2),
            Operand(uniform("f16", 2, 0.01, 0.02), self.n, self.k // 128),
            Operand(uniform("u8", 3, 6, 10).astype(np.float16), self.n, self.k // 128),
        )

    def on(self, device: kernelc.Device, copies: int) -> Call:
        a, c, (packed, scales, zeros) = self.a.on(device), self.result_on(device), self._weights()
        arguments = [
            (a, packed.on(device).view("u4"), scales.on(device), zeros.on(device), c)
            for _ in range(copies)
        ]
        return Call(SOURCE, "gemm_int4", arguments, [c])

    def reference(self, rows: Array, terms: Array, columns: Array) -> Array:
        packed, scales, zeros = self._weights()
        values = packed.at(columns[:, None], terms // 2) // 16 ** (terms % 2) % 16
        block = columns[:, None], terms // 128
        weights = (values - zeros.at(*block)) * scales.at(*block)
        return np.asarray(self.a.at(rows[:, None], terms) @ weights.T)


@dataclasses.dataclass(frozen=True)
class Scaled(Product):
    type: str = "f8e4m3"

    def __str__(self) -> str:
        return f"block-scaled {self.sizes}"

    def _scales(self) -> tuple[Operand, Operand]:
        blocks, bands = self.k // 128, -(-self.n // 128)
        return (
            Operand(uniform("f32", 2, 0.5, 2), self.m, blocks),
            Operand(uniform("f32", 3, 0.5, 2), blocks, bands, swaps=(0, 1)),
        )

    def on(self, device: kernelc.Device, copies: int) -> Call:
        of_a, of_b = self._scales()
        left, c = (self.a.on(device), of_a.on(device)), self.result_on(device)
        arguments = [(*left, self.b.on(device), of_b.on(device), c) for _ in range(copies)]
        return Call(SOURCE, "gemm_scaled", arguments, [c])

    def reference(self, rows: Array, terms: Array, columns: Array) -> Array:
        of_a, of_b = self._scales()
        a = self.a.at(rows[:, None], terms) * of_a.at(rows[:, None], terms // 128)
        b = self.b.at(terms[:, None], columns) * of_b.at(terms[:, None] // 128, columns // 128)
        return np.asarray(a @ b)


@dataclasses.dataclass(frozen=True)
class Experts(Product):
    """Each row picks its expert at random, so no expert has a whole number of tiles."""

    count: int = 8

    def __str__(self) -> str:
        return f"{self.count} experts {self.sizes}"

    @property
    def rotated_bytes(self) -> int:
        return self.count * super().rotated_bytes

    @property
    def b(self) -> Operand:
        return Operand(normal(self.type, 1), self.count, self.k, self.n, swaps=(1, 2))

    def _picks(self) -> Array:
        return np.sort(np.random.default_rng(3).integers(0, self.count, self.m))

    def on(self, device: kernelc.Device, copies: int) -> Call:
        bounds = np.searchsorted(self._picks(), np.arange(self.count + 1)).astype(np.uint32)
        a, offsets, c = self.a.on(device), device.upload(bounds), self.result_on(device)
        arguments = [(a, self.b.on(device), offsets, c) for _ in range(copies)]
        return Call(SOURCE, "gemm_grouped", arguments, [c])

    def reference(self, rows: Array, terms: Array, columns: Array) -> Array:
        picks = self._picks()[rows]
        parts = [
            self.a.at(rows[picks == pick, None], terms) @ self.b.at(pick, terms[:, None], columns)
            for pick in np.unique(picks)
        ]
        return np.concatenate(parts)


@dataclasses.dataclass(frozen=True)
class Reproducible(Product):
    """Each launch slices both operands, and that is timed with it."""

    def __str__(self) -> str:
        return f"reproducible {self.layout} {self.sizes}"

    @property
    def tolerance(self) -> float:
        # Two slices give about 0.0002.
        return max(super().tolerance, 5e-4)

    def small(self) -> Reproducible:
        return dataclasses.replace(self, m=256, n=256, k=256)

    def on(self, device: kernelc.Device, copies: int) -> Call:
        return dataclasses.replace(super().on(device, copies), name="gemm_reproducible")


DENSE = [Product(m, n, k, layout) for layout, m, n, k in SHAPES]
INT4 = [Int4(m, n, k) for m in (1, 4, 16, 512) for n, k in INT4_WEIGHTS]
SCALED = [Scaled(4096, n, k) for n, k in SCALED_WEIGHTS]
EXPERTS = [Experts(8192, n, k) for n, k in EXPERT_WEIGHTS]
#: The rows of `a` and the columns of `b` are sliced by one kernel in NT, and by another in TN.
REPRODUCIBLE = [Reproducible(4096, 4096, 4096, layout) for layout in ("NT", "NN", "TN")]


@once
def cublas(bench: Bench, case: Product, has_fast_sums: bool = False) -> Timing:
    """The quicker of cuBLAS and cuBLASLt. Only the latter has fp8, with a scale for each matrix."""
    torch = peers.torch_on_cuda()
    a, weights = case.a.on_torch(), [case.b.on_torch() for _ in range(case.copies(bench))]
    if case.type == "f8e4m3":
        one = torch.ones((), device="cuda")
        options = {"out_dtype": torch.bfloat16, "use_fast_accum": has_fast_sums}
        launches = [partial(torch._scaled_mm, a, b, one, one, **options) for b in weights]
        return time_torch(bench, case, launches, PEER_SLACK)

    def through(library: str) -> Timing:
        c = a.new_full((case.m, case.n), np.nan)
        launches = [partial(torch.mm, a, b, out=c) for b in weights]
        torch.backends.cuda.preferred_blas_library(library.lower())
        try:
            return time_torch(bench, case, launches, PEER_SLACK)
        finally:
            torch.backends.cuda.preferred_blas_library("cublas")

    return fastest({library: partial(through, library) for library in ("cuBLAS", "cuBLASLt")})


def comparisons() -> list[Comparison]:
    """Those of DENSE come first."""
    targets: list[tuple[Product, float]] = [(case, 0.8) for case in DENSE]
    targets += [(case, 2.5 if case.m <= 16 else 0.8) for case in INT4]
    targets += [(case, 0.85) for case in (*SCALED, *EXPERTS)]
    targets += [(case, 0.4) for case in REPRODUCIBLE]

    def theirs(bench: Bench, case: Product) -> Timing:
        return cublas(bench, case.plain())

    return [
        Comparison(str(case), "cuda", case, "cuBLASLt" if case in SCALED else "cuBLAS", theirs, aim)
        for case, aim in targets
    ]
