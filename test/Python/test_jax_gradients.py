"""kernelc.jax under grad. JAX's own derivatives of the same functions are the reference."""

import numpy as np
import pytest

import kernelc
from Python.test_jax import assert_same, device, integers, jax, jnp  # noqa: F401

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("device")]

SOURCE = """
kernel weigh<TIMES: u32 = 1>(x: [m, n]f32, w: [n]f32, y: [m, n]mut f32, twice: [m, n]mut f32,
                             a: f32 = 3.0) {
  let (r, c) = position();
  y[r, c] = f32(TIMES) * a * x[r, c] * x[r, c] * w[c];
  twice[r, c] = 2.0 * x[r, c];
}
@grid(n)
kernel weigh_backward<TIMES: u32 = 1>(x: [m, n]f32, w: [n]f32, dy: [m, n]f32, dx: [m, n]mut f32,
                                      d_w: [n]mut f32, a: f32 = 0.0) {
  let c = global_id(0);
  for r in 0..m {
    dx[r, c] = f32(TIMES) * 2.0 * a * x[r, c] * w[c] * dy[r, c];
    d_w[c] += f32(TIMES) * a * x[r, c] * x[r, c] * dy[r, c];
  }
}
kernel pick(x: []f32, at: []i32, y: []mut f32) { y[global_id(0)] = x[at[global_id(0)]]; }
@grid(1) kernel pick_backward(at: []i32, dy: []f32, dx: []mut f32) {
  for i in 0..len(at) { dx[at[i]] += dy[i]; }
}
@grid(1) kernel is_small(x: []f32) { assert(x[0] < 9.0); }
"""


@pytest.fixture(scope="module")
def module():
    return kernelc.compile(SOURCE)


@pytest.fixture(scope="module")
def weigh(module):
    return kernelc.jax.op(module.weigh, backward=module.weigh_backward)


def reference(x, w, a=3.0, TIMES=1):
    return TIMES * a * x * x * w, 2 * x


def assert_same_derivatives(derive, operator, *arguments):
    actual, expected = (jax.jit(derive(f))(*arguments) for f in (operator, reference))
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def first_summed(f, **keywords):
    return jax.grad(lambda x, w: (f(x, w, **keywords)[0] * x).sum(), (0, 1))


def test_a_backward_kernel_gets_what_the_forward_had(weigh, rng):
    x, w = integers(rng, 4, 5), integers(rng, 5)
    np.testing.assert_array_equal(first_summed(weigh)(x, w)[1], (3 * x**3).sum(0))
    assert_same_derivatives(lambda f: first_summed(f, a=0.5, TIMES=4), weigh, x, w)
    assert_same_derivatives(lambda f: lambda a: first_summed(f, a=a)(x, w), weigh, 2.0)


def test_with_other_transformations(weigh, rng):
    xs, w = integers(rng, 3, 4, 5), integers(rng, 5)

    def derive(f):
        def scanned(w):
            step = jax.checkpoint(lambda total, x: (total + f(x, w)[0].sum(), f(x, w)[1]))
            return jax.lax.scan(step, 0.0, xs)[0]

        return lambda w: (
            jax.vmap(first_summed(f), (0, None))(xs, w),
            first_summed(jax.vmap(jax.jit(f), (0, None)))(xs, w),
            jax.grad(scanned)(w),
            jax.jacrev(lambda x: f(x, w)[0])(xs[0]),
        )

    assert_same_derivatives(derive, weigh, w)


def test_a_backward_function_can_be_differentiated_again(module, rng):
    asked = []

    def backward(x, w, twice, dy, dtwice, a, TIMES, needs):
        asked.append(needs)
        return TIMES * a * twice * w * dy + 2 * dtwice, (TIMES * a * x * x * dy).sum(0)

    def derive(f):
        slope = jax.grad(lambda x: sum(f(x, w, TIMES=2)).sum())
        return jax.value_and_grad(lambda x: slope(x).sum())

    x, w = integers(rng, 2, 3), integers(rng, 3)
    assert_same_derivatives(derive, kernelc.jax.op(module.weigh, backward=backward), x)
    assert asked[0] == {"x"}


def test_flat_buffers_and_integers(module):
    pick = kernelc.jax.op(module.pick, backward=module.pick_backward)
    is_small = kernelc.jax.op(module.is_small)

    def total(x):
        is_small(x)
        return pick(x, jnp.int32([2, 0, 2]), jnp.zeros(3)).sum()

    assert_same(jax.grad(total)(jnp.ones(4)), [1, 0, 2, 0])


def test_a_gradient_that_is_not_covered_is_refused(module, weigh):
    x, w = jnp.ones((2, 3)), jnp.ones(3)
    plain = kernelc.jax.op(module.weigh)

    def having(backward):
        return lambda x: kernelc.jax.op(module.weigh, backward=backward)(x, w)[0]

    for function, message in [
        (lambda x: plain(x, w)[0], "'weigh' has no gradient; give kernelc.jax.op a backward"),
        (lambda x: weigh(x, w)[1], "the result 'twice' has a gradient, but .* no 'dtwice'"),
        (lambda x: weigh(x, w, a=x[0, 0])[0], "'a' needs a gradient"),
        (lambda x: weigh(x, w, y=x)[0], "'y' needs a gradient"),
        (having(lambda dy: dy), "returned 1 values, and not a gradient or None for each of: x, w"),
        (having(lambda dy: (dy[0], None)), r"gave 'x' a gradient of shape \(3,\), not \(2, 3\)"),
        (having(lambda dz: dz), "takes 'dz', which is none of: x, w, y, twice, a, dy, dtwice"),
        (having(lambda x: x), "must take a result's gradient, such as 'dy'"),
        (having(module.pick_backward), "takes 'at', which is none of"),
        (having(3), "backward is a kernel or a function, not int"),
    ]:
        with pytest.raises(kernelc.ArgumentError, match=message):
            jax.eval_shape(jax.grad(lambda x, f=function: f(x).sum()), x)
    stopped = jax.grad(lambda x: (jax.lax.stop_gradient(plain(x, w)[0]) * x).sum())
    assert_same(stopped(x), np.full((2, 3), 3, np.float32))


@pytest.mark.full
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05)])
def test_flash_attention_and_gemm(rng, dtype, tolerance):
    std = kernelc.std
    flash = kernelc.jax.op(std.flash_attention, backward=std.flash_attention_backward)
    gemm = kernelc.jax.op(
        std.gemm.specialize(Y=jnp.dtype(dtype)),
        backward=lambda a, b, dc: (gemm(dc, b.T), gemm(a.T, dc)),
    )

    def ours(q, k, v, w):
        return gemm(flash(q, k, v, scale=0.125, causal=True)[0].reshape(-1, 64), w)

    def plain(q, k, v, w):
        scores = jnp.where(np.tri(70, dtype=bool), q @ k.swapaxes(2, 3) * 0.125, -np.inf)
        return (jax.nn.softmax(scores) @ v).reshape(-1, 64) @ w

    given = [jnp.asarray(rng.standard_normal(s), dtype) for s in [(2, 2, 70, 64)] * 3 + [(64, 24)]]
    with jax.default_matmul_precision("highest"):
        y, pull = jax.vjp(plain, *(x.astype("float32") for x in given))
        expected = (y, *pull(y))
    y, pull = jax.vjp(jax.jit(ours), *given)
    for actual, wanted in zip((y, *pull(y)), expected, strict=True):
        assert jnp.abs(actual - wanted).max() <= tolerance * jnp.abs(wanted).max()


def test_a_learnable_scalar():
    kernel = kernelc.compile("""
    kernel scale(x: [n]f32, s: []f32, y: [n]mut f32) { y[position()] = x[position()] * s[0]; }
    """).scale
    scale = kernelc.jax.op(kernel, backward=lambda x, s, dy: (dy * s, (dy * x).sum()))
    x = jnp.ones(3)
    assert scale(x, 2.0).tolist() == jax.jit(scale)(x, 2.0).tolist() == [2, 2, 2]
    assert jax.grad(lambda s: scale(x, s).sum())(2.0) == 3


def test_a_plain_call_on_tracers_points_to_the_operator(module):
    x, w = jnp.ones((2, 3)), jnp.ones(3)
    for function in (lambda a: module.weigh(x * a, w), lambda a: module.weigh(x, w, a=a)):
        for transform in (jax.jit, jax.grad):
            with pytest.raises(kernelc.ArgumentError, match=r"JAX is tracing.* kernelc\.jax\.op"):
                transform(function)(1.0)
