"""std/training.kc on each device, without PyTorch. test_torch_standard.py checks the results on
cpu against PyTorch's, and this file checks that the other devices agree with cpu."""

import functools

import numpy as np
import pytest

from harness import assert_bits, kernelc

pytestmark = [pytest.mark.compiler, pytest.mark.plain]


@functools.cache
def training():
    return kernelc.compile('import "std/training.kc";')


def step(device, mode, type, tokens, heads, classes):
    """Every buffer of a step with one layer of attention, in which activations have that type."""
    rng, width, buffers = np.random.default_rng(0), 32 * heads, []

    def given(type, *shape):
        values = rng.standard_normal(shape, np.float32) / 2
        return device.upload(values.astype(kernelc.dtype(type)))

    def launch(name, *arguments):
        """A tuple of a type and sizes stands for an output."""
        passed = [device.allocate(a[0], a[1:]) if isinstance(a, tuple) else a for a in arguments]
        training()[name].with_mode(mode)(*passed)
        made = [new for new, old in zip(passed, arguments, strict=True) if new is not old]
        buffers.extend(made)
        return made

    def by_head(x):
        return x.reshape(1, tokens, heads, 32).transpose(1, 2)

    rows, wide, each = (type, tokens, width), ("f32", tokens, width), ("f32", tokens)
    x, stream, gain = given(*rows), given(*wide), given("f32", width)
    head, labels = given(type, classes, width), device.upload(rng.integers(classes, size=tokens))
    mixed, *changes = (device.allocate(type, (tokens, width)) for _ in range(4))
    buffers += [mixed, *changes, gain]

    normal, rstd = launch("rms_norm_forward", x, gain, rows, each)
    qkvo = [by_head(part) for part in (normal, x, normal, mixed)]
    (lse,) = launch("flash_attention", *qkvo, ("f32", 1, heads, tokens), 0.2, True)
    y, total, last_rstd = launch("add_rms_norm_forward", mixed, stream, gain, rows, wide, each)
    (logits,) = launch("gemm_forward", y, head.T, (type, tokens, classes))
    loss, stats = launch("cross_entropy_forward", logits, labels, each, ("f32", tokens, 2))
    launch("cross_entropy_total", loss, labels, ("f32", 1), ("f32", 1))

    dloss = given(*each)
    (dlogits,) = launch(
        "cross_entropy_backward", logits, labels, stats, dloss, (type, tokens, classes)
    )
    (dy,) = launch("gemm_forward", dlogits, head, rows)
    launch("gemm_forward", dlogits.T, y, (type, classes, width))
    dmixed, *_ = launch(
        "add_rms_norm_backward", total, gain, last_rstd, dy, stream, rows, wide, ("f32", width)
    )
    launch(
        "flash_attention_backward", *qkvo, lse, by_head(dmixed), *map(by_head, changes), 0.2, True
    )
    _, dgain = launch("rms_norm_backward", x, gain, rstd, changes[2], rows, ("f32", width))
    count, rate = device.upload([3], "f32"), device.upload([0.001], "f32")
    launch("adamw", gain, dgain, ("f32", width), ("f32", width), count, rate)
    return [buffer.download() for buffer in buffers]


@functools.cache
def step_on_cpu(*arguments):
    return step(kernelc.Device("cpu"), *arguments)


def assert_near(actual, expected, tolerance):
    for one, other in zip(actual, expected, strict=True):
        wide = other.astype(np.float64)
        assert np.abs(one.astype(np.float64) - wide).max() <= tolerance * np.abs(wide).max()


@pytest.mark.parametrize("type", ["bf16", pytest.param("f32", marks=pytest.mark.full)])
def test_exact_step_has_the_bits_of_cpu(runner, request, type):
    if runner.name != "cuda" and request.config.option.matrix != "full":
        pytest.skip("for time, this device needs --matrix full")
    arguments = ("exact", type, 35, 5, 531)
    pairs = zip(step(runner.device, *arguments), step_on_cpu(*arguments), strict=True)
    for index, (actual, expected) in enumerate(pairs):
        assert np.isfinite(expected).all()
        assert expected.any()
        assert_bits(actual, expected, what=f"buffer {index}")


def test_precise_step_is_near_the_exact_one(runner):
    if runner.name != "cuda":
        pytest.skip("this is for the wide accesses and tensor cores of cuda")
    sizes = ("bf16", 35, 5, 531)
    assert_near(step(runner.device, "precise", *sizes), step_on_cpu("exact", *sizes), 0.04)


@pytest.mark.parametrize("width", [781, 2056])
def test_norm_gradients_of_rows_at_any_alignment(runner, rng, width):
    """A work-item adds to the same elements of the weight's gradient for each of several rows."""
    x, dy = rng.standard_normal((2, 19, width)).astype(kernelc.dtype("bf16"))
    weight, rstd = rng.random(width, np.float32), rng.random(19, np.float32)
    dx, dweight = np.empty_like(x), np.empty_like(weight)
    training().rms_norm_backward(x, weight, rstd, dy, dx, dweight, device=runner.device)
    unit = x.astype(np.float64) * rstd[:, None]
    change = dy.astype(np.float64) * weight
    assert_near([dweight], [(dy.astype(np.float64) * unit).sum(0)], 1e-5)
    assert_near([dx], [(change - unit * (change * unit).mean(1)[:, None]) * rstd[:, None]], 0.005)


def test_the_checker_is_silent_on_a_step():
    sizes = ("bf16", 11, 1, 40)
    checked = step(kernelc.Device("ref", check=True), "precise", *sizes)
    assert_near(checked, step_on_cpu("exact", *sizes), 0.04)
