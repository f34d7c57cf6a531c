"""Flash attention, its gradients, and `attention` on flat buffers, against NumPy in float64."""

import dataclasses

import numpy as np
import pytest

from harness import Out, Runner, assert_bits, kernelc
from harness.products import is_real_gpu
from precompiled import Kernels

SOURCE = """
import "std/flash_attention.kc";

// A soft cap, a bias, and a mask that hides every key from query 2.
fn odd_score(score: f32, item: u32, head: u32, query: u32, key: u32, data: []f32) -> f32 {
  let bias = data[1 + key] * f32(1 + head + 2 * item);
  let is_hidden = query == 2 || (query + 2 * key) % 5 == 0;
  return select(is_hidden, -inf, data[0] * tanh(score / data[0]) + bias);
}

fn odd_slope(score: f32, item: u32, head: u32, query: u32, key: u32, data: []f32) -> f32 {
  let capped = tanh(score / data[0]);
  return 1.0 - capped * capped;
}

fn far_below(score: f32, item: u32, head: u32, query: u32, key: u32, data: []f32) -> f32 {
  return score + data[key] + data[len(data) - 1 - query];
}
"""
ATTENTION = 'import "std/attention.kc";'

#: Of the largest expected magnitude.
TOLERANCES = {"f64": 1e-12, "f32": 2e-5, "f16": 2e-3, "bf16": 1.6e-2}


@dataclasses.dataclass(frozen=True)
class Case:
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    size: int
    causal: bool = False
    window: int = 0
    scale: float = 0.25

    @property
    def options(self):
        return self.scale, self.causal, self.window

    def inputs(self, rng, type):
        """q, k, v, and the gradient of o."""
        wide = self.batch, self.heads, self.queries, self.size
        narrow = self.batch, self.kv_heads, self.keys, self.size
        shapes = wide, narrow, narrow, wide
        return [rng.standard_normal(shape).astype(kernelc.dtype(type)) for shape in shapes]


def odd_score(scores, data):
    """The new scores, and their derivatives."""
    item, head, query, key = np.indices(scores.shape, sparse=True)
    capped = np.tanh(scores / data[0])
    scores = data[0] * capped + data[1 + key].astype(np.float64) * (1 + head + 2 * item)
    return np.where((query == 2) | ((query + 2 * key) % 5 == 0), -np.inf, scores), 1 - capped**2


def reference(case, q, k, v, do, score=lambda scores: (scores, 1)):
    """o, lse, dq, dk and dv."""
    q, do = q.astype(np.float64), do.astype(np.float64)
    sharing = case.heads // case.kv_heads
    k, v = (np.repeat(x.astype(np.float64), sharing, 1) for x in (k, v))
    scores, slopes = score(q @ k.swapaxes(2, 3) * case.scale)
    behind = np.arange(case.queries)[:, None] + case.keys - case.queries - np.arange(case.keys)
    is_seen = ((behind >= 0) | (not case.causal)) & (
        (abs(behind) < case.window) | (not case.window)
    )
    scores = np.where(is_seen, scores, -np.inf)
    lse = np.logaddexp.reduce(scores, 3, initial=-np.inf)
    weights = np.exp(scores - scores.max(3, keepdims=True, initial=np.finfo(np.float64).min))
    weights /= np.maximum(weights.sum(3, keepdims=True), 1)
    o = weights @ v
    ds = weights * (do @ v.swapaxes(2, 3) - (do * o).sum(3, keepdims=True)) * slopes * case.scale
    grouped = case.batch, case.kv_heads, sharing, case.keys, case.size
    dk, dv = ((a.swapaxes(2, 3) @ b).reshape(grouped).sum(2) for a, b in [(ds, q), (weights, do)])
    return o, lse, ds @ k, dk, dv


def assert_close(actual, expected, tolerance, what=""):
    __tracebackhide__ = True
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(
        actual.astype(np.float64), expected, 0, tolerance * largest, equal_nan=False, err_msg=what
    )


def forward(runner, case, type, q, k, v, data=None, **generics):
    outputs = Out(type, q.shape), Out("f64" if type == "f64" else "f32", q.shape[:3])
    name, more = ("flash_attention", []) if data is None else ("flash_attention_fused", [data])
    return runner.run(SOURCE, name, q, k, v, *more, *outputs, *case.options, **generics)


def backward(runner, case, type, q, k, v, o, lse, do, data=None, **generics):
    outputs = (Out(type, x.shape) for x in (q, k, v))
    name, more = ("", []) if data is None else ("_fused", [data])
    arguments = q, k, v, *more, o, lse, do, *outputs, *case.options
    return runner.run(SOURCE, f"flash_attention_backward{name}", *arguments, **generics)


def check(runner, rng, case, type, has_gradients=True, is_scored=False, **generics):
    q, k, v, do = case.inputs(rng, type)
    if is_scored:
        data = np.float32([3, *rng.normal(0, 0.2, case.keys)])
        expected = reference(case, q, k, v, do, lambda scores: odd_score(scores, data))
        generics |= {"data": data, "Score": "odd_score"}
    else:
        expected = reference(case, q, k, v, do)
    o, lse = forward(runner, case, type, q, k, v, **generics)
    assert_close(o, expected[0], TOLERANCES[type], f"o of {case}")
    assert_close(lse, expected[1], min(TOLERANCES[type], 1e-4), f"lse of {case}")
    if has_gradients:
        generics |= {"Slope": "odd_slope"} if is_scored else {}
        actual = backward(runner, case, type, q, k, v, o, lse, do, **generics)
        for name, ours, wanted in zip(["dq", "dk", "dv"], actual, expected[2:], strict=True):
            assert_close(ours, wanted, TOLERANCES[type], f"{name} of {case}")


@pytest.fixture
def is_brief(runner, request):
    """Software drivers take seconds to compile each kernel, and the interpreter to run it."""
    is_slow = runner.name not in ("cpu", "cuda") and not is_real_gpu(runner)
    return is_slow and request.config.option.matrix != "full"


@pytest.fixture
def quick_runner(runner, is_brief):
    if is_brief:
        pytest.skip("software drivers compile slowly; --matrix full runs this everywhere")
    return runner


def test_the_reference_has_the_gradients_of_finite_differences(rng):
    case = Case(2, 4, 2, 5, 7, 3, causal=True, window=4, scale=-0.7)
    *inputs, do = case.inputs(rng, "f64")
    data = np.array([3, *rng.normal(0, 0.2, case.keys)])

    def results(inputs):
        return reference(case, *inputs, do, lambda scores: odd_score(scores, data))

    for index, gradient in enumerate(results(inputs)[2:]):
        step = 1e-6 * rng.standard_normal(gradient.shape)
        above, below = (
            results([x + sign * step if i == index else x for i, x in enumerate(inputs)])[0]
            for sign in (1, -1)
        )
        assert ((above - below) * do).sum() / 2 == pytest.approx((gradient * step).sum(), rel=1e-6)


@pytest.mark.plain
def test_results_and_gradients(runner, rng, is_brief):
    has_gradients = not is_brief or runner.name in ("ref", "wasm")
    check(runner, rng, Case(1, 2, 1, 70, 45, 24, causal=True), "f16", has_gradients)


@pytest.mark.plain
def test_decoding(quick_runner, rng):
    check(quick_runner, rng, Case(1, 3, 1, 2, 531, 24, causal=True), "f16", has_gradients=False)


@pytest.mark.plain
def test_masks_lengths_and_scales(quick_runner, rng):
    for case in [
        Case(2, 2, 2, 131, 150, 24),
        Case(1, 4, 2, 140, 290, 24, causal=True, window=37),
        Case(1, 1, 1, 290, 140, 24, window=20, scale=-0.3),
        Case(1, 1, 1, 40, 40, 24, causal=True, scale=0),
        Case(1, 1, 1, 20, 33, 24, window=2**32 - 1, scale=4),
        Case(2, 6, 2, 1, 2400, 24, causal=True, window=2200),
        Case(1, 6, 1, 13, 5, 24, causal=True),
        Case(1, 2, 1, 20, 0, 24),
        Case(1, 2, 1, 0, 20, 24),
        Case(0, 2, 1, 20, 20, 24),
    ]:
        check(quick_runner, rng, case, "f16")


@pytest.mark.plain
def test_groups_that_take_two_blocks(quick_runner, rng):
    """That takes more than 128 blocks. An odd number leaves one group with a single block."""
    if quick_runner.name == "ref":
        pytest.skip("the interpreter would take minutes")
    check(quick_runner, rng, Case(4, 11, 11, 260, 270, 24, causal=True), "f16")


@pytest.mark.plain
def test_a_score_function(quick_runner, rng):
    check(quick_runner, rng, Case(2, 2, 1, 37, 150, 32, causal=True), "bf16", is_scored=True)
    case = Case(2, 4, 2, 3, 520, 32, window=515)
    check(quick_runner, rng, case, "bf16", has_gradients=False, is_scored=True)


@pytest.mark.plain
def test_a_mask_of_huge_numbers_in_tiles_of_a_given_shape(quick_runner, rng):
    case = Case(1, 1, 1, 20, 200, 16)
    q, k, v, do = case.inputs(rng, "f16")
    bias = np.where(np.arange(case.keys) < 150, np.float32(-1.2345e30), np.float32(0))
    shape = {"FLASH_ROWS": 32, "FLASH_COLUMNS": 48, "FLASH_GROUP": 64}
    data = np.concatenate([bias, np.zeros(case.queries, np.float32)])
    o, _ = forward(quick_runner, case, "f16", q, k, v, data, Score="far_below", **shape)
    expected = reference(case, q, k, v, do, lambda scores: (scores + bias, 1))[0]
    assert_close(o, expected, TOLERANCES["f16"])


@pytest.mark.plain
@pytest.mark.parametrize(
    ("type", "fp"), [("f16", "precise"), pytest.param("f32", "exact", marks=pytest.mark.full)]
)
def test_rows_that_a_huge_number_masks_wholly(quick_runner, rng, type, fp):
    """The mask swallows their scores, so their weights are equal. The splits differ in length."""
    case = Case(1, 1, 1, 4, 600, 16)
    q, k, v, do = case.inputs(rng, type)
    bias = np.float32([-1e9, 0, np.finfo(np.float32).min, -1.2345e30])
    options = {"data": np.concatenate([np.zeros(case.keys, np.float32), bias[::-1]])}
    options |= {"Score": "far_below", "fp": fp}
    o, lse = forward(quick_runner, case, type, q, k, v, **options)
    gradients = backward(quick_runner, case, type, q, k, v, o, lse, do, **options)
    expected = reference(case, q, k, v, do, lambda s: (np.where(bias[:, None] < 0, 0, s), 1))
    for actual, wanted in zip([o, *gradients], [expected[0], *expected[2:]], strict=True):
        assert_close(actual, wanted, TOLERANCES[type])
    assert_bits(lse[0, 0, bias < 0], bias[bias < 0])


@pytest.mark.plain
@pytest.mark.parametrize("type", ["f16", pytest.param("f32", marks=pytest.mark.full)])
def test_huge_scores(quick_runner, rng, type):
    """Each key comes three times, so the greatest share the weight. No product is rounded."""
    for queries, keys in [(20, 69), (2, 600)]:
        for scale in (1.1e3, -1.3e4, 1.7e5, 1.9e7, 1.5e30):
            case = Case(1, 1, 1, queries, keys, 24, scale=float(np.float32(scale)))
            q, k, v, do = case.inputs(rng, type)
            q, k = np.round(4 * q), np.round(4 * k[:, :, rng.permutation(keys) // 3])
            expected = reference(case, q, k, v, do)
            o, lse = forward(quick_runner, case, type, q, k, v)
            dv = backward(quick_runner, case, type, q, k, v, o, lse, do)[2]
            assert_close(o, expected[0], TOLERANCES[type], f"o of {case}")
            assert_close(lse, expected[1], 1e-6, f"lse of {case}")
            assert_close(dv, expected[4], TOLERANCES[type], f"dv of {case}")


@pytest.mark.plain
def test_the_gradients_of_some_keys_from_the_lse_of_all(quick_runner, rng):
    case = Case(1, 1, 1, 20, 69, 24)
    q, k, v, do = case.inputs(rng, "f16")
    o, lse = forward(quick_runner, case, "f16", q, k, v)
    some = (x[:, :, :30].copy() for x in (k, v))
    _, *actual = backward(quick_runner, case, "f16", q, *some, o, lse, do)
    for ours, wanted in zip(actual, reference(case, q, k, v, do)[3:], strict=True):
        assert_close(ours, wanted[:, :, :30], TOLERANCES["f16"])


@pytest.mark.plain
def test_any_strides(quick_runner, rng):
    """Tokens before heads, as a projection leaves them; and k backwards."""
    runner, case = quick_runner, Case(2, 2, 1, 35, 41, 24, causal=True)
    q, k, v, do = case.inputs(rng, "f16")
    expected = reference(case, q, k, v, do)

    def by_token(x):
        return np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2)

    inputs = by_token(q), k[..., ::-1].copy()[..., ::-1], by_token(v)
    o, dq, dk, dv = (by_token(np.full_like(x, np.nan)) for x in (q, q, k, v))
    lse = by_token(np.full(q.shape[:3], np.nan, np.float32))
    runner.launch(SOURCE, "flash_attention", *inputs, o, lse, *case.options, T="f16")
    arguments = *inputs, o, lse, by_token(do), dq, dk, dv, *case.options
    runner.launch(SOURCE, "flash_attention_backward", *arguments, T="f16")
    for actual, wanted in zip([o, lse, dq, dk, dv], expected, strict=True):
        assert_close(actual, wanted, TOLERANCES["f16"])


@pytest.mark.plain
@pytest.mark.parametrize(
    ("type", "size"), [("f64", 5), pytest.param("f32", 130, marks=pytest.mark.full)]
)
def test_other_types(quick_runner, rng, type, size):
    check(quick_runner, rng, Case(1, 2, 1, 19, 23, size, causal=True, scale=0.125), type)


@pytest.mark.full
@pytest.mark.parametrize("type", ["bf16", "f32"])
@pytest.mark.parametrize("size", [33, 64, 80, 128, 160, 256])
def test_every_size_of_head(runner, rng, type, size):
    queries, keys = (1100, 1300) if is_real_gpu(runner) else (21, 35)
    check(runner, rng, Case(1, 2, 1, queries, keys, size, causal=True, scale=0.125), type)
    check(runner, rng, Case(1, 2, 1, 1, keys, size, scale=0.125), type, has_gradients=False)


@pytest.mark.plain
@pytest.mark.compiler
def test_exact_has_the_same_bits_everywhere(quick_runner, rng):
    interpreter = Runner(kernelc.Device("ref"), (), Kernels())
    for case in [Case(1, 2, 1, 18, 7, 3, causal=True), Case(1, 1, 1, 1, 520, 3)]:
        q, k, v, do = case.inputs(rng, "f32")
        expected = reference(case, q, k, v, do)

        def results(runner, case=case, inputs=(q, k, v), do=do):
            outputs = forward(runner, case, "f32", *inputs, fp="exact")
            return outputs + backward(runner, case, "f32", *inputs, *outputs, do, fp="exact")

        for ours, theirs, wanted in zip(
            results(quick_runner), results(interpreter), expected, strict=True
        ):
            assert_bits(ours, theirs)
            assert_close(ours, wanted, TOLERANCES["f32"])


@pytest.mark.compiler
@pytest.mark.parametrize("fp", ["precise", "exact"])
def test_the_checker_finds_nothing(rng, fp):
    """So a score function gets only indices that exist: `odd_score` reads its data by the key."""
    runner = Runner(kernelc.Device("ref", check=True), (), Kernels())
    for queries in (3, 19):
        check(runner, rng, Case(1, 2, 1, queries, 21, 9, window=8), "f16", is_scored=True, fp=fp)


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("case", "type", "words"),
    [
        (Case(1, 3, 2, 4, 4, 8), "f16", "heads % kv_heads"),
        (Case(1, 1, 1, 4, 4, 257), "f16", "<f16>' requires size > 0 && size <= 256"),
        (Case(1, 1, 1, 4, 4, 8), "f8e4m3", "takes f16, bf16, f32 or f64"),
    ],
)
def test_what_is_refused(rng, case, type, words):
    runner = Runner(kernelc.Device("ref"), (), Kernels())
    q, k, v, do = case.inputs(rng, type)
    with pytest.raises(kernelc.Error, match=words):
        forward(runner, case, type, q, k, v)
    with pytest.raises(kernelc.Error, match=words):
        backward(runner, case, type, q, k, v, do, np.zeros(q.shape[:3], np.float32), do)


@pytest.mark.plain
@pytest.mark.parametrize(
    ("type", "cache"),
    [
        ("f32", "f16"),
        pytest.param("bf16", "bf16", marks=pytest.mark.full),
        pytest.param("f16", "f8e4m3", marks=pytest.mark.full),
        pytest.param("f32", "bf16", marks=pytest.mark.full),
    ],
)
def test_flat_buffers(quick_runner, rng, type, cache):
    """An f32 query keeps its digits and its range, and the caches' unused rows are not read."""
    for tokens, first in [(140, 7), (2, 530)]:
        case = Case(1, 4, 2, tokens, first + tokens, 40, causal=True, scale=40**-0.5)
        q, _, _, do = case.inputs(rng, type)
        _, k, v, _ = case.inputs(rng, cache)
        if type == "f32":
            q, k = q * np.float32(2**15), (k.astype(np.float32) * 2**-14).astype(k.dtype)
        expected = reference(case, q, k, v, do)[0][0].swapaxes(0, 1)
        q, k, v = (np.ascontiguousarray(x[0].swapaxes(0, 1)) for x in (q, k, v))
        k, v = (np.concatenate([x, np.full_like(x[:3], np.nan)]) for x in (k, v))
        arguments = q, k, v, Out(type, q.shape), 4, 2, first
        y = quick_runner.run(ATTENTION, "attention", *arguments, SIZE=40, LANES=1)
        assert_close(y, expected, 1e-5 if type == "f32" else TOLERANCES[type])


@pytest.mark.plain
def test_flat_buffers_with_huge_scores(quick_runner, rng):
    """All keys are the same, so each split counts by its length."""
    case = Case(1, 4, 2, 2, 532, 40, causal=True, scale=0)
    q, k, v, do = case.inputs(rng, "f16")
    expected = reference(case, q, k, v, do)[0][0].swapaxes(0, 1)
    q, v = (np.ascontiguousarray(x[0].swapaxes(0, 1)) for x in (q, v))
    q = np.round(4 * q).astype(np.float32) * 2**30
    arguments = q, np.ones_like(v), v, Out("f32", q.shape), 4, 2, 530
    y = quick_runner.run(ATTENTION, "attention", *arguments, SIZE=40, LANES=1)
    assert_close(y, expected, 1e-5)
