"""Keywords, outputs that are left out, complex numbers, named structs, DLPack and signatures."""

import gc
import inspect
import pickle
import pydoc
import weakref

import ml_dtypes
import numpy as np
import pytest

import kernelc
from harness import assert_bits, device_infos, missing, module_of, required_module
from kernelc import _signature

pytestmark = pytest.mark.compiler

SOURCE = """
struct Block { scale: f32, q: [4]i8 }
struct Twin { scale: f32, q: [4]i8 }
struct Pair<T> { a: T, b: T }
const WIDTH = 3;

kernel affine<T = f32, K: i32 = 1>(x: [n]T, y: [n]mut T, a: T = 2, b: T = 1 + 2) {
  y[position()] = T(K) * a * x[position()] + b;
}
kernel cast<S, D>(x: [m, n]S, y: [m, n]mut D) { let (r, c) = position(); y[r, c] = D(x[r, c]); }
kernel copy<T>(x: [n]T, y: [n]mut T) { y[position()] = x[position()]; }
kernel spread<N: u32>(x: [n]f32, y: [n, N * 2]mut f32, z: [WIDTH]mut u32, a: f32) {
  let (r, c) = position();
  if c % 2 == 0 { y[r, c] += a * x[r]; }
}
kernel outer(x: [m]f32, y: [m, n]mut f32) {}
kernel fill<T>(y: [2]mut T, value: T) { y[position()] = value; }
kernel constant<V: f32>(y: [1]mut f32) { y[0] = V; }
kernel reserved<None: u32 = 0>(grid: [n]mut u32, device: u32, lambda: u32) {
  grid[position()] = 100 * None + 10 * device + lambda;
}
kernel turn<T>(z: [n]vec<T, 2>, y: [n]mut vec<T, 2>, by: f32x2) {
  let v = z[position()];
  y[position()] = vec<T, 2>(v.x * T(by.x) - v.y * T(by.y), v.x * T(by.y) + v.y * T(by.x));
}
kernel doubled(x: [n]Block, y: [n]mut Block) {
  y[position()] = Block { scale: 2.0 * x[position()].scale, q: x[position()].q };
}
kernel is_block<T>(x: [n]T, y: [1]mut bool) { y[0] = T == Block; }
kernel floats<T>(x: [n]mut T) { static_assert(is_float<T>(), "it takes floats"); }
"""
X = np.float32([1, 2, 3])


@pytest.fixture
def module():
    return module_of(SOURCE)


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    names = [info.name for info in device_infos(request.config.option.device)]
    if request.param == "cuda" and "cuda" not in names:
        pytest.skip("there is no cuda device")
    return request.param


@pytest.fixture
def torch():
    return required_module("torch")


@pytest.fixture(scope="module")
def copying():
    names = [info.name for info in device_infos() if info.name in ("vulkan", "wasm", "opencl")]
    return kernelc.Device(names[0]) if names else missing("no device has memory of its own")


def test_keywords_and_defaults(module):
    y = np.zeros_like(X)
    for keywords, expected in [
        ({}, 2 * X + 3),
        ({"b": 10}, 2 * X + 10),
        ({"b": 1, "a": None}, 2 * X + 1),
        ({"K": 5, "a": 4}, 20 * X + 3),
        ({"K": np.int64(5), "T": np.float32}, 10 * X + 3),
        ({"".join("K"): 5, "".join(["dev", "ice"]): "cpu"}, 10 * X + 3),
    ] * 2:
        assert module.affine(y=y, x=X, **keywords) is None
        assert_bits(y, expected)


def test_generic_values_that_are_equal_but_differ(module):
    for value in (0.0, -0.0, 0.0, 1.5):
        assert_bits(module.constant(V=value), [value])
    module.affine(X, K=1)
    with pytest.raises(kernelc.ArgumentError, match="'K'"):
        module.affine(X, K=True)


def test_names_that_python_or_a_launch_has_taken(module):
    y = np.zeros(1, np.uint32)
    module.reserved(y, 2, 3, device="cpu")
    assert y[0] == 23
    module.reserved(grid_=y, device_=4, lambda_=5, None_=3)
    assert y[0] == 345


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("affine(X, x=X)", "'x' by position and by keyword"),
        ("affine(y=X)", "no argument for 'x'"),
        ("affine(X, N=2)", "no parameter 'N'; it has: x, y, a, b, T, K"),
        ("affine(X, KK=2)", "did you mean 'K'"),
        ("reserved(X, device=1, lambda_=2)", "its keyword is 'device_'"),
        ("affine(X, X.astype('f2'))", "'y' of 'affine': the array holds f16, but 'x' holds f32"),
        ("affine(X, T='f16')", "'x'.*f32"),
        ("affine(X[None])", r"'x'.*\[1, 3\]"),
        ("affine(X, a=X)", r"'a'.*shape \(3,\)|'a'.*generic"),
        ("cast(X[None])", r"'D' of 'cast' is; give D=\.\.\."),
        ("spread(X, X[None], X.view('u4'), 1)", r"give N=\.\.\."),
        ("cast.compile('wgsl')", r"give S=\.\.\."),
        ("outer(X)", "no other argument gives the size 'n'"),
        ("__getitem__('affine<f32,2>')(X, K=3)", "K=2 in its name"),
    ],
)
def test_messages(module, call, message):
    with pytest.raises(kernelc.ArgumentError, match=message) as caught:
        eval(f"module.{call}", {"module": module, "X": X.copy()})
    assert not isinstance(caught.value, kernelc.CompileError)


def test_a_type_that_the_source_refuses(module):
    with pytest.raises(kernelc.ArgumentError, match="it takes floats") as caught:
        module.floats(np.zeros(1, np.int32))
    assert isinstance(caught.value, kernelc.CompileError)


def test_outputs_start_as_zeros(module):
    for _ in range(2):
        y, z = module.spread(X, a=2, N=2)
        assert_bits(y, np.float32(np.outer(X, [2, 0, 2, 0])))
        assert_bits(z, np.zeros(3, np.uint32))
        # The allocator hands this memory out again.
        y[:], z[:] = np.nan, 7
        del y, z
    assert module.spread(X, np.zeros((3, 2), np.float32), None, 1, N=1).shape == (3,)


def test_the_types_and_sizes_of_outputs(module):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    for given in (x, x.T, x[:0], x.astype(">f4")):
        y = module.cast(given, D="bf16")
        assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, given.tolist())
    assert module.cast(x[:1], D="u4").tolist() == [[0, 1, 2, 3]]
    assert [module.fill(value=v).dtype.name for v in (1, 1.5, True)] == ["int32", "float32", "bool"]
    assert_bits(module.copy(x, T="f32x4"), x)
    assert module.cast.prepare(x, D="f16") is None


def test_outputs_on_a_device_with_its_own_memory(module, copying):
    y = module.affine(copying.upload(X))
    assert y.device is copying
    assert_bits(y.download(), 2 * X + 3)
    assert_bits(module.affine(X, device=copying), 2 * X + 3)
    assert module.fill(value=4, device=copying).tolist() == [4, 4]
    with pytest.raises(kernelc.ArgumentError, match=r"'x'.*\[2, 2\]"):
        module.affine(copying.allocate("f32", (2, 2)))


def test_a_graph_cannot_have_an_array_that_it_does_not_keep(module):
    device = kernelc.Device("cpu")
    with pytest.raises(kernelc.ArgumentError, match="must keep its arrays"), device.record():
        module.fill(value=1, device=device)


def test_outputs_of_a_kernel_in_a_bundle():
    bundle = kernelc.compile(kernelc.bundle([module_of(SOURCE).spread.specialize(N=1)], "cpu"))
    y, z = pickle.loads(pickle.dumps(bundle.spread))(X, a=1)
    assert (y.tolist(), z.shape) == ([[1, 0], [2, 0], [3, 0]], (3,))


@pytest.mark.parametrize("name", ["gemm", "gemm_batched"])
def test_kernels_whose_outputs_are_not_cleared_write_all(name, place, rng):
    device, batch = kernelc.Device(place), (2,) * (name == "gemm_batched")
    for m, n, k in [(5, 7, 0), (33, 9, 70)]:
        a, b = (np.float32(rng.integers(-3, 4, (*batch, *s))) for s in ((m, k), (k, n)))
        c = device.upload(np.full((*batch, m, n), np.nan, np.float32))
        getattr(kernelc.std, name)(device.upload(a), device.upload(b), c)
        assert np.array_equal(c.download(), a @ b)
        assert np.array_equal(getattr(kernelc.std, name)(a, b, device=device), a @ b)


def test_a_module_with_variants_is_collected():
    module = kernelc.compile("kernel k<N: u32>(y: [N]mut u32) {}")
    assert module.k(N=2).shape == (2,)
    reference = weakref.ref(module)
    del module
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("dtype", ["c8", "c16", ">c8"])
def test_complex_arrays(module, dtype):
    z = np.array([1 + 2j, 0, 3 - 1j, 0], dtype)[::2]
    y = module.turn(z, by=2j)
    assert y.dtype == z.dtype.newbyteorder("=")
    assert y.tolist() == [-4 + 2j, 2 + 6j]
    y = np.zeros(2, dtype)
    module.copy(z, y)
    assert y.tolist() == z.tolist()
    assert kernelc.Device("cpu").upload(z).download().tolist() == [[1, 2], [3, -1]]


def test_structs_by_name(module):
    x = np.zeros(2, module.Block)
    x["scale"], x["q"] = [1, 2], 5
    assert x.dtype.itemsize == 8
    y = module.doubled(x)
    assert (y["scale"].tolist(), y["q"].tolist()) == ([2, 4], [[5] * 4] * 2)
    device = kernelc.Device("cpu")
    assert module.doubled(device.upload(x)).type == device.allocate(module.Block, 1).type
    assert [module.is_block(x.view(t))[0] for t in (module.Block, module.Twin)] == [True, False]
    assert module.copy.specialize("Block", None).name == "copy<Block>"
    assert kernelc.dtype("[3]Pair<f16>", module) == np.dtype(([("a", "f2"), ("b", "f2")], 3))
    assert kernelc.compile(kernelc.bundle([module.doubled], "cpu")).Block == x.dtype
    assert not hasattr(module, "WIDTH")
    with pytest.raises(kernelc.ArgumentError, match="'Blok' is a type neither"):
        kernelc.dtype("Blok", module)


def test_buffers_share_their_memory_by_dlpack():
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    buffer = kernelc.Device("cpu").upload(values, "f32x4")
    shared, copied = np.from_dlpack(buffer.T[1:, :]), np.from_dlpack(buffer[:, ::-1], copy=True)
    assert_bits(shared, values.swapaxes(0, 1)[1:])
    buffer.fill(7)
    assert_bits(copied, values[:, ::-1])
    for refused in (buffer[:, ::-1], buffer.view("u4"), buffer.view("P{a:f32}")):
        with pytest.raises(BufferError):
            np.from_dlpack(refused)
    del buffer, refused
    gc.collect()
    assert (shared == 7).all()


def test_dlpack_from_a_device_that_cannot_share(copying):
    buffer = copying.upload(X)
    with pytest.raises(BufferError, match="download"):
        np.from_dlpack(buffer)
    assert_bits(np.from_dlpack(buffer, device="cpu"), X)


def test_signature_and_help(module):
    signature = inspect.signature(module.affine)
    text = "(x: [n]T, y: [n]mut T = None, a: T = 2, b: T = 1 + 2, *, T=f32, K=1, "
    text += "grid=None, device=None)"
    assert str(signature) == text
    assert f"affine{text}" in pydoc.render_doc(module.affine)
    bound = signature.bind(np.float64([1]), K=2)
    bound.apply_defaults()
    assert_bits(module.affine(*bound.args, **bound.kwargs), np.float64([7]))
    assert str(inspect.signature(module.outer)).startswith("(x: [m]f32, y: [m, n]mut f32, *")
    assert "z: [WIDTH]mut u32 = None, a: f32, *" in str(inspect.signature(module.spread))


def test_binding_needs_only_shapes_and_types(module):
    class Symbolic:
        shape, dtype = (object(),), X.dtype

    y, z = _signature.bind(module.spread, [Symbolic], {"a": 1.0, "N": 4}).outputs
    assert (y.shape, z.shape, z.dtype) == ((*Symbolic.shape, 8), (3,), np.uint32)
    with pytest.raises(kernelc.ArgumentError, match=r"given \[2\], but 'x' is \[n\]"):
        _signature.bind(module.affine, [X, X[:2]], {})


def test_torch(module, torch, place):
    x = torch.nn.Parameter(torch.tensor([1, 2, 3], dtype=torch.bfloat16, device=place))
    y = module.affine(x, a=torch.tensor(4.0, device=place), b=torch.tensor(1), K=2)
    assert (type(y), y.dtype, y.device, y.tolist()) == (
        torch.Tensor,
        x.dtype,
        x.device,
        [9, 17, 25],
    )
    y, z = module.spread(x.detach().float(), a=1, N=1)
    assert (y.tolist(), z.dtype, z.tolist()) == ([[1, 0], [2, 0], [3, 0]], torch.uint32, [0] * 3)

    z = torch.tensor([1 + 2j, 3 - 1j], device=place)
    assert torch.equal(module.turn(z, by=torch.tensor(2j)), z * 2j)
    with pytest.raises(kernelc.ArgumentError, match="resolve_conj"):
        module.copy(z.conj())
    with pytest.raises(kernelc.ArgumentError, match="no such type"):
        module.cast(y, D="u4")

    buffer = module.affine(kernelc.Device(place).upload(X.astype(ml_dtypes.bfloat16)))
    shared = torch.from_dlpack(buffer)
    assert (shared.data_ptr(), shared.dtype, shared.tolist()) == (
        buffer.address,
        x.dtype,
        [5, 7, 9],
    )


def test_jax(module, place):
    jax = required_module("jax")
    x = jax.device_put(X, jax.devices(place)[0])
    y = module.affine(x, a=jax.numpy.float32(4))
    assert isinstance(y, jax.Array)
    assert (y.devices(), y.tolist()) == (x.devices(), [7, 11, 15])
    assert module.turn(x * 1j, by=2j).tolist() == [-2, -4, -6]
    with pytest.raises(kernelc.ArgumentError, match="jax_enable_x64"):
        module.cast(x[None], D="f64")


def test_cupy(module, place):
    if place == "cpu":
        pytest.skip("CuPy's arrays are on a GPU")
    cupy = pytest.importorskip("cupy")
    y = module.affine(cupy.asarray(X), a=cupy.asarray(4, "f4"))
    assert isinstance(y, cupy.ndarray)
    assert y.tolist() == [7, 11, 15]
    assert cupy.from_dlpack(kernelc.Device("cuda").upload(X)).tolist() == [1, 2, 3]


def test_a_long_expression_of_a_recipe_follows_its_arguments(rng):
    """The runtime remembers the values of such an expression, up to a limit."""
    terms = " + ".join(f"(n + a * {i} + u32(b) + turn) % {i + 2}" for i in range(12))
    module = kernelc.compile(f"""
    @internal kernel store(y: [n]mut u32, value: u32) {{ y[position()] = value; }}
    recipe sums(y: [turns, n]mut u32, a: u32, b: f32) {{
      for turn in 0..turns {{ store(y[turn, ..], {terms}); }}
    }}""")
    for n, a, b in rng.integers(1, 7, (500, 3)).tolist():
        y = np.zeros((2, n), np.uint32)
        module.sums(y, a, b)
        expected = [sum((n + a * i + b + turn) % (i + 2) for i in range(12)) for turn in range(2)]
        assert y[:, 0].tolist() == expected
