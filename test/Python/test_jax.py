"""kernelc.jax, on the processor and, where JAX has one, on a GPU."""

import concurrent.futures
import inspect
import os
import pickle
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest

import kernelc
from CLI.test_manual import blocks
from harness import BUILD, ROOT, assert_bits, required_module
from harness.rerun import assert_tests_pass

# Other tests of this process need the GPU's memory too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = required_module("jax")
jnp = jax.numpy

pytestmark = pytest.mark.compiler

#: JAX raises the second where it has run the function before.
FAILURES = (jax.errors.JaxRuntimeError, ValueError)

SOURCE = """
kernel axpy<T = f32, TIMES: u32 = 1>(x: [m, n]T, b: [n]T, y: [m, n]mut T, a: f32 = 2.0) {
  let (r, c) = position();
  y[r, c] = T(f32(TIMES) * a * f32(x[r, c]) + f32(b[c]));
}
kernel step(g: [n]f32, w: [n]mut f32, moved: [n]mut f32, rate: f32) {
  let i = position();
  moved[i] = rate * g[i];
  w[i] -= moved[i];
}
kernel convert<S, D>(x: [n]S, y: [n]mut D) { y[position()] = D(x[position()]); }
kernel fill<T>(y: [n]mut T, value: T) { y[position()] = value; }
kernel odd_places(x: [n]f32, y: [n]mut f32) {
  if position() % 2 == 1 { y[position()] += x[position()]; }
}
kernel reverse(x: [n]f32, y: [n]mut f32) { y[position()] = x[n - 1 - position()]; }
recipe rotate_twice(x: [n]f32, y: [n]mut f32) {
  let middle = scratch<f32>(n);
  rotate(x, middle);
  rotate(middle, y);
}
kernel rotate(x: [n]f32, y: [n]mut f32) { y[position()] = x[(position() + 1) % n]; }
kernel count(y: []mut u32) { y[global_id(0)] = global_id(0) + len(y); }
@require(aligned(x, 16) && aligned(y, 16))
kernel aligned_copy(x: [n]u8, y: [n]mut u8) { y[position()] = x[position()]; }
@require(n % 4 == 0)
kernel fours(x: [n]f32, y: [n]mut f32) { y[position()] = x[position()]; }
kernel shift(x: [n]f32x3, y: [n]mut f32x3, by: f32x3) { y[position()] = x[position()] + by; }
kernel times_i(x: [n]f32x2, y: [n]mut f32x2) {
  y[position()] = f32x2(-x[position()].y, x[position()].x);
}
struct Pair { scale: f32, offset: i32 }
kernel apply(pairs: [n]Pair, y: [n]mut f32, more: Pair) {
  let pair = pairs[position()];
  y[position()] = pair.scale * more.scale + f32(pair.offset + more.offset);
}
kernel rows(x: [m, n]f32, y: [m]mut u32) { y[position()] = m; }
@grid(1) kernel is_small(x: []f32) { assert(x[0] < 9.0); }
"""


@pytest.fixture(scope="module")
def module():
    return kernelc.compile(SOURCE)


@pytest.fixture(scope="module")
def ops(module):
    return type("Ops", (), {name: kernelc.jax.op(module[name]) for name in module})


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    try:
        first = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip("JAX has no cuda device")
    with jax.default_device(first):
        yield first


def integers(rng, *shape):
    """Floats whose sums and products here are exact."""
    return rng.integers(-8, 9, shape).astype(np.float32)


def assert_same(actual, expected):
    assert isinstance(actual, jax.Array)
    assert_bits(np.asarray(actual), expected)


def run_script(text, *arguments, **variables):
    """In a new process, which keeps to the processor."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
    command = [sys.executable, "-c", textwrap.dedent(text), *map(str, arguments)]
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_results_follow_from_the_signature(device, ops, rng):
    x, b = integers(rng, 5, 7), integers(rng, 7)
    y = ops.axpy(jnp.asarray(x), b)
    assert y.devices() == {device}
    assert_same(y, 2 * x + b)
    chain = jax.jit(lambda x, b: ops.axpy(ops.axpy(x.T + 1, b, a=3), b=b, TIMES=2) - 1)
    assert_same(chain(x.T, b), 4 * (3 * (x + 1) + b) + b - 1)
    narrow = [array.astype(ml_dtypes.bfloat16) for array in (x, b, 2 * x + b)]
    assert_same(jax.jit(ops.axpy)(*narrow[:2]), narrow[2])
    assert jax.eval_shape(ops.axpy, x[:2], b) == jax.ShapeDtypeStruct((2, 7), jnp.float32)
    assert_same(ops.axpy(x[:0], b), x[:0])


def test_a_given_tensor_is_updated_as_a_value(device, ops, rng):
    g, start = integers(rng, 9), integers(rng, 9)
    w = jnp.asarray(start)
    new, moved = ops.step(g, w, rate=0.5)
    assert_same(new, start - g / 2)
    assert_same(moved, g / 2)
    assert_same(w, start)
    # One value as input and output, and in use afterwards.
    assert_same(jax.jit(lambda w: (lambda v: ops.reverse(v, v))(w + 1))(w), start[::-1] + 1)
    assert_same(jax.jit(lambda w: ops.reverse(w, w) - w)(w), start[::-1] - start)
    loop = jax.jit(lambda w: jax.lax.fori_loop(0, 4, lambda _, w: ops.step(g, w, rate=1)[0], w))
    assert_same(loop(w), start - 4 * g)


def test_a_donated_tensor_is_updated_in_place(device, ops):
    w = jnp.arange(1024.0) + 1
    address = w.unsafe_buffer_pointer()
    new = jax.jit(lambda w, g: ops.step(g, w, rate=1)[0], donate_argnums=0)(w, jnp.ones(1024))
    assert_same(new, np.arange(1024, dtype=np.float32))
    assert new.unsafe_buffer_pointer() == address


def test_what_a_kernel_leaves_alone_is_zero(device, ops):
    # XLA gives each turn the memory that the last one wrote.
    turns = jax.jit(lambda xs: jax.lax.map(lambda x: ops.odd_places(x) + 1, xs))
    assert_same(turns(jnp.full((4, 64), 5.0)), np.tile(np.float32([1, 6]), (4, 32)))


def test_recipes_and_grids(device, ops, rng):
    x = integers(rng, 3, 10)
    assert_same(jax.jit(jax.vmap(ops.rotate_twice))(x), np.roll(x, -2, 1))
    assert_same(ops.count(jnp.zeros((2, 2), jnp.uint32), grid=3), np.uint32([[4, 5], [6, 0]]))


def test_a_grid_from_the_arguments(device, module):
    count = kernelc.jax.op(module.count, grid=lambda arguments: arguments["y"].size // 2)
    assert_same(jax.jit(count)(jnp.zeros(4, jnp.uint32)), [4, 5, 0, 0])


def test_computed_scalars(device, ops):
    floats, words = jnp.zeros(2), jnp.zeros(2, jnp.uint32)
    fill = jax.jit(lambda y, value: ops.fill(y, value + 1))
    assert_same(fill(floats, 1.5), [2.5, 2.5])
    assert_same(fill(floats, 2), [3, 3])
    assert_same(fill(floats, jnp.bfloat16(3)), [4, 4])
    assert_same(fill(words, 6), [7, 7])
    assert_same(ops.fill(jnp.zeros(2, bool), jnp.asarray(True)), [True, True])
    assert_same(jax.vmap(ops.fill, (None, 0))(floats, jnp.arange(2.0)), [[0, 0], [1, 1]])
    with pytest.raises(FAILURES, match=r"'value'.*u32, which cannot hold -1"):
        fill(words, -2).block_until_ready()


def test_subnormals_survive_the_threads_of_xla(device):
    source = "@require(v > 0.0) kernel k(y: [n]mut f32, v: f32) { y[position()] = v; }"
    op = kernelc.jax.op(kernelc.compile(source).k)
    tiny = np.float32(1e-42)
    assert_same(jax.jit(op)(jnp.zeros(2), tiny), [tiny, tiny])


def test_vectors_and_structs(device, ops, rng):
    x = integers(rng, 5, 3)
    assert_same(ops.shift(x, by=(1, 2, 3)), x + np.float32([1, 2, 3]))
    assert_same(jax.jit(lambda a: ops.shift(x, by=(a, 2, 3)))(4.0), x + np.float32([4, 2, 3]))
    z = np.complex64([1 + 2j, 3 - 4j])
    assert_same(ops.times_i(z), z * 1j)
    pairs = np.array([(1.5, 2), (3, -4)], kernelc.dtype("Pair{scale:f32,offset:i32}"))
    view = kernelc.view(jnp.asarray(pairs.view(np.uint8)), "Pair{scale:f32,offset:i32}")
    assert_same(ops.apply(view, more={"scale": 2, "offset": 1}), [6, 3])


def test_narrow_and_wide_types(device, ops):
    values = np.int8([[-8, 7, 1], [0, -1, 3]])
    nibbles = jax.vmap(lambda x: ops.convert(x, D="i4"))(values)
    assert nibbles.dtype == jnp.int4
    assert_same(nibbles.astype(jnp.int8), values)
    assert_same(ops.convert(nibbles[0], D="f32"), [-8, 7, 1])
    packed = kernelc.view(jnp.uint8([0x21, 0xF7]), "f4e2m1")
    assert_same(ops.convert(packed, D="f32"), [0.5, 1, 6, -6])
    with jax.enable_x64():
        assert_same(ops.convert(np.int64([2**40 + 1]), D="f64"), np.float64([2**40 + 1]))


def test_vmap(device, ops, rng):
    x, b = integers(rng, 2, 3, 4, 5), integers(rng, 3, 5)
    assert_same(jax.vmap(ops.axpy, (0, None))(x[0], b[0]), 2 * x[0] + b[0])
    assert_same(jax.vmap(ops.axpy, (None, 1), 2)(x[0, 0], b.T), 2 * x[0, 0, :, :, None] + b.T)
    nested = jax.jit(jax.vmap(jax.vmap(ops.axpy), (0, None)))
    assert_same(nested(x, b), 2 * x + b[:, None])
    assert_same(jax.vmap(ops.axpy)(x[0, :0], b[:0]), x[0, :0])
    # Each item updates its own copy of a tensor that is not mapped.
    new, _ = jax.vmap(lambda g: ops.step(g, b[0], rate=1))(b)
    assert_same(new, b[0] - b)
    odd = rng.integers(0, 256, (3, 5), np.uint8)
    assert_same(jax.vmap(ops.aligned_copy)(odd), odd)


def test_a_batch_joins_the_dimension_that_is_named(device, module, ops, rng):
    x, b = integers(rng, 2, 3, 4, 5), integers(rng, 3, 5)
    # This kernel tells how many rows its launch had.
    rows = kernelc.jax.op(module.rows, batch="m")
    assert_same(jax.vmap(jax.vmap(rows))(x), np.full((2, 3, 4), 24, np.uint32))
    assert_same(jax.vmap(ops.rows)(x[0]), np.full((3, 4), 4, np.uint32))
    axpy = kernelc.jax.op(module.axpy, batch="m")
    assert_same(jax.vmap(axpy, (1, None))(x[0], b[0]), 2 * x[0].swapaxes(0, 1) + b[0])
    # A mapped bias has no such dimension, so there is a launch for each.
    assert_same(
        jax.vmap(jax.vmap(axpy, (0, None)), (1, 0))(x, b), (2 * x + b[:, None]).swapaxes(0, 1)
    )


def test_failures_have_kernelcs_message(device, ops):
    with pytest.raises(FAILURES, match=r"requires n % 4 == 0, but .* is 3"):
        jax.jit(ops.fours)(jnp.ones(3)).block_until_ready()
    assert_same(ops.fours(jnp.ones(4)), [1] * 4)


def test_a_kernel_without_results_still_runs(device, ops):
    checked = jax.jit(lambda x: (ops.is_small(x), x + 1)[1])
    with pytest.raises(FAILURES, match=r"assert"):
        checked(jnp.full(1, 9.0)).block_until_ready()
    with pytest.raises(FAILURES, match=r"assert"):
        jax.vmap(checked)(jnp.float32([[1], [9]])).block_until_ready()
    assert_same(checked(jnp.ones(1)), [2])


def test_threads_and_kernels_of_one_name(device):
    def work(number):
        source = (
            f"kernel k(x: [n]i32, y: [n]mut i32) {{ y[position()] = x[position()] + {number}; }}"
        )
        add = jax.jit(kernelc.jax.op(kernelc.compile(source).k))
        with jax.default_device(device):
            x = jnp.zeros(5000, jnp.int32)
            for _ in range(20):
                x = add(x)
        return x

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for number, result in enumerate(pool.map(work, range(3))):
            assert_same(result, [20 * number] * 5000)


def test_a_changed_import_is_another_kernel(device, tmp_path):
    source = 'import "value.kc"; kernel k(y: [n]mut u32) { y[position()] = value(); }'
    operators = []
    for value in (1, 2):
        (tmp_path / "value.kc").write_text(f"fn value() -> u32 {{ return {value}; }}")
        operators.append(kernelc.jax.op(kernelc.compile(source, include=[tmp_path]).k))
    both = jax.jit(lambda y: jnp.concatenate([op(y) for op in operators]))
    assert_same(both(jnp.zeros(1, jnp.uint32)), [1, 2])


X, B = np.ones((2, 3), np.float32), np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ops, t: ops.axpy(X, B[:2]), r"'b' of 'axpy.*\[2\], but 'x'.*\[2, 3\]"),
        (lambda ops, t: ops.axpy(X, [1.0] * 3), r"'b'.*expected a JAX or NumPy array, not list"),
        (lambda ops, t: ops.axpy(X, B, TIMES=t), r"'TIMES' of 'axpy' must be known.*static_argn"),
        (lambda ops, t: ops.axpy(X, B, a=t * B), r"'a'.*not an array of shape \(3,\)"),
        (lambda ops, t: ops.axpy(X, B, a="2"), r"'a'.*takes a real number"),
        (lambda ops, t: ops.axpy(X, B, device="cpu"), "takes no device="),
        (lambda ops, t: ops.count(B.view("u4"), grid=t), "grid of 'count' must be known"),
        (lambda ops, t: ops.count(B.view("u4"), grid=-1), "a grid is one to three"),
        (lambda ops, t: ops.fill(B.view("u4"), t / 2), r"'value'.*takes u32, but was given f32"),
        (lambda ops, t: ops.convert(B, D="f64"), r"'y'.*jax_enable_x64"),
        (lambda ops, t: ops.shift(X, by=(t, 1)), r"'by'.*the shape \(3,\), not \(2,\)"),
        (
            lambda ops, t: ops.apply(kernelc.view(X, "Pair{scale:f32,offset:i32}"), more=(1, t)),
            r"'more'.*cannot be made of JAX arrays",
        ),
    ],
)
def test_misuse_is_refused_while_tracing(ops, misuse, message):
    with pytest.raises(kernelc.ArgumentError, match=message):
        jax.eval_shape(lambda traced: misuse(ops, traced), 1)


@pytest.mark.parametrize(
    ("batch", "message"), [("k", "no dimension of 'axpy'"), ("n", "must come first"), (0, "name")]
)
def test_a_batch_needs_a_leading_dimension(module, batch, message):
    with pytest.raises(kernelc.ArgumentError, match=message):
        kernelc.jax.op(module.axpy, batch=batch)


def test_an_operator_shows_its_parameters_and_pickles(device, ops):
    assert list(inspect.signature(ops.axpy).parameters) == [
        "x",
        "b",
        "y",
        "a",
        "T",
        "TIMES",
        "grid",
    ]
    again = jax.jit(pickle.loads(pickle.dumps(ops.axpy)), static_argnames="TIMES")
    assert_same(again(X, B, TIMES=2), 5 * X)


def test_the_manuals_examples(device):
    exec(compile("".join(blocks("docs/jax.md", "python")), "docs/jax.md", "exec"), {})


def test_jax_is_imported_only_when_used():
    assert run_script("import kernelc, sys; print('jax' in sys.modules)") == "False\n"


SHARDED = """
import sys, jax, jax.numpy as jnp, kernelc, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

jax.config.update("jax_compilation_cache_dir", sys.argv[2])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))

def backward(dy):
    return 2 * dy, dy.sum(0)

axpy = kernelc.jax.op(kernelc.load(sys.argv[1]).axpy, backward=backward)
mesh = Mesh(np.array(jax.devices()), "rows")
split = jax.shard_map(axpy, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))

@jax.jit
def both(x, b):
    return split(x, b) + axpy(x, b), jax.grad(lambda b: split(x, b).sum())(b)

x = jax.device_put(np.float32([[1], [2], [3], [4]]), NamedSharding(mesh, P("rows")))
y, db = both(x, np.float32([1]))
print(np.ravel(y).tolist(), db.tolist(), any(hits), kernelc.has_compiler)
"""


def test_two_devices_a_bundle_and_the_persistent_cache(module, tmp_path):
    (tmp_path / "k.kcb").write_bytes(kernelc.bundle([module.axpy], "cpu"))
    runtime = str(BUILD / "lib/libkernelc-runtime.so.0")
    arguments = (tmp_path / "k.kcb", tmp_path / "cache")
    printed = run_script(SHARDED, *arguments, JAX_NUM_CPU_DEVICES="2", KERNELC_LIBRARY=runtime)
    assert printed == "[6.0, 10.0, 14.0, 18.0] [4.0] False False\n"

    # The program is the same after the import has changed, so it comes from the cache.
    (tmp_path / "k.kc").write_text('import "axpy.kc";')
    arguments = (tmp_path / "k.kc", tmp_path / "cache")
    for default, expected in [
        (2, "[6.0, 10.0, 14.0, 18.0] [4.0] False"),
        (3, "[8.0, 14.0, 20.0, 26.0] [4.0] True"),
    ]:
        (tmp_path / "axpy.kc").write_text(SOURCE.replace("* a *", f"* {default}.0 *"))
        assert run_script(SHARDED, *arguments, JAX_NUM_CPU_DEVICES="2") == f"{expected} True\n"


@pytest.mark.full
def test_gradients_on_a_mesh_with_explicit_axes():
    script = """
        import sys, jax, jax.numpy as jnp, kernelc
        turn = kernelc.jax.op(kernelc.compile(sys.argv[1]).reverse, backward=lambda dy: turn(dy))
        mesh = jax.make_mesh((2,), ("rows",), axis_types=(jax.sharding.AxisType.Explicit,))
        with jax.set_mesh(mesh):
            x = jax.device_put(jnp.arange(4.0), jax.P("rows"))
            print(jax.jit(jax.grad(lambda x: (turn(x) * jnp.arange(4.0)).sum()))(x))
            xs = jax.device_put(jnp.ones((2, 2)), jax.P("rows"))
            slope = jax.grad(lambda xs: (jax.vmap(turn)(xs) * jnp.arange(2.0)).sum())
            print(jax.jit(slope)(xs).tolist())
    """
    printed = run_script(script, SOURCE, JAX_NUM_CPU_DEVICES="2")
    assert printed == "[3. 2. 1. 0.]\n[[1.0, 0.0], [1.0, 0.0]]\n"


@pytest.mark.full
def test_exit_while_xla_is_compiling_a_kernel():
    script = """
        import jax, jax.numpy as jnp, kernelc
        flash, q = kernelc.jax.op(kernelc.std.flash_attention), jnp.ones((1, 4, 512, 64))
        jax.jit(lambda q: flash(q @ q[0, 0, :64], q, q, scale=1))(q)
        print("queued")
    """
    assert run_script(script) == "queued\n"


@pytest.mark.usefixtures("simulator")
def test_the_cuda_handler_on_the_simulator():
    assert_tests_pass(ROOT / "test/Python/simulated/xla.py", "", JAX_PLATFORMS="cpu")
