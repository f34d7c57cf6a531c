"""kernelc.torch.op, on cpu and on cuda where there is one."""

import io
import os
import re
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, kernelc, required_module

torch = required_module("torch")
op = required_module("kernelc.torch").op
assert_close, forward_ad = torch.testing.assert_close, torch.autograd.forward_ad

pytestmark = pytest.mark.compiler

SOURCE = """
const HALF = 0.5;
kernel gate<T = f32>(x: [m, n]T, w: [n]T, y: [m, n]mut T, gain: f32 = 2.0) {
  let (r, c) = position();
  y[r, c] = gain * x[r, c] * x[r, c] * w[c];
}
kernel gate_backward<T = f32>(x: [m, n]T, w: [n]T, dy: [m, n]T, dx: [m, n]mut T, gain: f32) {
  let (r, c) = position();
  dx[r, c] = 2.0 * gain * x[r, c] * w[c] * dy[r, c];
}
kernel axpy(x: [n]f32, y: [n]mut f32, a: f32) { y[position()] += a * x[position()]; }
kernel count(x: []f32, seen: []mut i32) { seen[global_id(0)] += i32(x[global_id(0)] > 0.0); }
kernel mixed(x: [n]f32, y: [n]mut f32x2, sign: [n]mut bool, shift: f32x2, from: u32 = 1,
             lambda: f32 = HALF, flip: bool = false) {
  let i = position();
  y[i] = (shift + x[i] * f32(from)) * select(flip, -lambda, lambda);
  sign[i] = x[i] < 0.0;
}
@group(32) kernel blocks(x: [n]f32, y: [n]mut f32) { y[global_id(0)] = f32(group_id(0)); }
struct Pair { a: f32, b: u32 }
kernel paired(x: [n]f32, y: [n]mut f32, pair: Pair) { y[position()] = pair.a; }
kernel nibbles(x: [n]f32, y: [n]mut u4) { y[position()] = u4(x[position()]); }
"""


@pytest.fixture(scope="module")
def module():
    return kernelc.compile(SOURCE)


@pytest.fixture(scope="module")
def gate(module):
    return op(module.gate, backward=module.gate_backward)


def operands(place, rows=3):
    return torch.randn(rows, 5, device=place, requires_grad=True), torch.randn(5, device=place)


def assert_gates(function, x, w):
    y, expected = function(x, w), 2 * x * x * w
    assert_close(y, expected)
    change = torch.randn_like(y)
    assert_close(torch.autograd.grad(y, x, change), torch.autograd.grad(expected, x, change))


def test_schemas_come_from_signatures(module):
    def schema(kernel, **options):
        return "(" + str(op(kernel, **options)._schema).partition("(")[2]

    assert schema(module.gate) == "(Tensor x, Tensor w, float gain=2.) -> Tensor y"
    assert schema(module.count) == "(Tensor x, Tensor(a1!) seen) -> ()"
    assert schema(module.axpy, mutates="y") == "(Tensor x, Tensor(a1!) y, float a) -> ()"
    assert schema(module.mixed) == (
        "(Tensor x, float[] shift, SymInt from_=1, float? lambda_=None, bool flip=False)"
        " -> (Tensor y, Tensor sign)"
    )


def test_constant_sizes_are_told_from_dimensions():
    spread = kernelc.compile("""const W = 3;
    kernel spread<T, K: u32 = 4>(x: [N]T, a: [N, K]mut T, b: [W, 2 * W]mut T, c: [M]mut T) {
      a[0, 0] = x[0]; b[0, 0] = x[0]; c[0] = x[0];
    }""").spread
    c = torch.zeros(5)
    a, b = op(spread.specialize(K=7))(torch.ones(2), c)
    assert (a.shape, b.shape, c[0]) == ((2, 7), (3, 6), 1)


def test_results_and_gradients(gate, place):
    x, w = operands(place)
    assert_gates(gate, x, w)
    assert_close(gate(x, w=w, gain=3), 3 * x * x * w)
    assert gate(x[:0], w).shape == (0, 5)
    assert gate(x.bfloat16(), w.bfloat16()).dtype == torch.bfloat16
    assert gate(x.t(), w[:3]).stride() == (1, 5)
    assert gate(x.to("meta"), w.to("meta")).shape == (3, 5)
    with torch.inference_mode():
        assert_close(gate(x, w), 2 * x * x * w)


def test_values_of_each_kind(module, place):
    mixed, x = op(module.mixed), torch.tensor([1.0, -2], device=place)
    y, sign = mixed(x, (10, 20))
    assert (y.tolist(), sign.tolist()) == ([[5.5, 10.5], [4, 9]], [False, True])
    assert mixed(x, (0, 1), 3, flip=True)[0].tolist() == [[-1.5, -2], [3, 2.5]]
    assert mixed(x, (0, 1), lambda_=2)[0].tolist() == [[2, 4], [-4, -2]]


def test_results_start_as_zeros(module, place):
    axpy, x = op(module.axpy), torch.ones(4096, device=place)
    for _ in range(3):
        assert axpy(x, 2).eq(2).all()


def test_a_grid_from_the_arguments(module, place):
    blocks = op(module.blocks, grid=lambda named: len(named["x"]) // 32)
    assert blocks(torch.ones(64, device=place)).tolist() == [0] * 32 + [1] * 32


def test_opcheck(module, gate, place):
    x, w = operands(place)
    torch.library.opcheck(gate, (x, w))
    torch.library.opcheck(op(module.axpy, mutates="y"), (w, w + 1, 2.0))
    torch.library.opcheck(op(module.mixed), (w, (1.0, 2.0), 4))


def test_inductor_with_changing_sizes(gate, place):
    compiled = torch.compile(gate, fullgraph=True, dynamic=True)
    assert_gates(compiled, *operands(place))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_gates(compiled, *operands(place, 7))


def test_inductor_keeps_mutations(module, place):
    axpy = op(module.axpy, mutates="y")

    @torch.compile(fullgraph=True)
    def twice(x, y):
        axpy(x, y[1:], 2.0)
        axpy(x, y[:-1], 1.0)

    y = torch.zeros(3, device=place)
    twice(torch.ones(2, device=place), y)
    assert y.tolist() == [1, 3, 2]


def test_cuda_graphs(gate):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    compiled = torch.compile(lambda x, w: gate(x + 0, w), fullgraph=True, mode="reduce-overhead")
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        assert_gates(compiled, *operands("cuda"))
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips


@pytest.mark.parametrize("strict", [False, True])
def test_export(gate, place, strict):
    class Layer(torch.nn.Module):
        def forward(self, x, w):
            return gate(x, w)

    sizes = ({0: torch.export.Dim("rows")}, None)
    program = torch.export.export(Layer(), operands(place), dynamic_shapes=sizes, strict=strict)
    file = io.BytesIO()
    torch.export.save(program.run_decompositions(), file)
    loaded = torch.export.load(file)
    assert gate in [node.target for node in loaded.graph.nodes]
    assert_gates(loaded.module(), *operands(place, 9))


def test_autocast(module, gate, place):
    lowered = op(module.gate, backward=module.gate_backward, autocast=True)
    axpy = op(module.axpy, mutates="y")
    x, w = operands(place)
    total = torch.zeros_like(w)
    with torch.autocast(place, torch.bfloat16):
        assert gate(x.bfloat16(), w).dtype == torch.float32
        assert gate(x.bfloat16(), w.bfloat16()).dtype == torch.bfloat16
        assert lowered(x.double(), w.double()).dtype == torch.float64
        axpy(w.bfloat16(), total, 1.0)
        y = lowered(x, w)
    assert y.dtype == torch.bfloat16
    assert_close(total, w.bfloat16().float())
    assert_close(torch.autograd.grad(y.sum(), x)[0], 4 * x * w, rtol=0.02, atol=0)


def test_a_function_as_backward(module, place):
    asked = []

    def backward(x, w, dy, gain, needs):
        asked.append(needs)
        return 2 * gain * x * w * dy, (gain * x * x * dy).sum(0) if "w" in needs else None

    gate = op(module.gate, backward=backward)
    x, w = operands(place)
    assert_gates(gate, x, w)
    assert asked == [{"x"}]
    wide = [tensor.detach().double().requires_grad_() for tensor in (x, w)]
    assert torch.autograd.gradcheck(gate, wide)
    assert torch.autograd.gradgradcheck(gate, wide)


def test_no_gradient_is_lost_in_silence(module, gate):
    x, w = operands("cpu")
    with pytest.raises(kernelc.ArgumentError, match="has no gradient; give"):
        op(module.gate)(x, w).sum().backward()
    with pytest.raises(kernelc.ArgumentError, match=r"'w' needs a gradient, .* has no 'dw'"):
        gate(x, w.clone().requires_grad_()).sum().backward()
    with pytest.raises(kernelc.ArgumentError, match="writes to 'y', so it has no gradient"):
        op(module.axpy, mutates="y")(x[0], w, 1.0)
    with pytest.raises(kernelc.ArgumentError, match=r"returned 1 values, .* each of: x, w"):
        op(module.gate, backward=lambda dy: dy)(x, w).sum().backward()
    with pytest.raises(NotImplementedError, match="jvp"), forward_ad.dual_level():
        gate(forward_ad.make_dual(x.detach(), x.detach()), w)

    y = gate(x, w)
    op(module.axpy, mutates="y")(w.clone(), w, 1.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_value_that_needs_a_gradient_is_refused(module, gate):
    x, w = operands("cpu")
    s = torch.nn.Parameter(torch.tensor(3.0))
    for call in (
        lambda: gate(x, w, s),
        lambda: gate(x.detach(), w, gain=2 * s),
        lambda: gate.overloadpacket(x, w, s),
        lambda: op(module.mixed)(w, (1.0, s)),
        lambda: kernelc.torch.rms_norm(x, w, eps=s),
    ):
        with pytest.raises(kernelc.ArgumentError, match=r"needs a gradient, .* by value"):
            call()
    with pytest.raises(RuntimeError, match="'gain' needs a gradient"):
        torch.compile(lambda s: gate(x, w, s), backend="aot_eager")(s)
    with pytest.raises(kernelc.ArgumentError, match="'gain'"), forward_ad.dual_level():
        gate(x, w, forward_ad.make_dual(s.detach(), s.detach()))
    assert_close(gate(x, w, s.detach()), 3 * x * x * w)
    with torch.no_grad():
        assert_close(gate(x, w, s), 3 * x * x * w)


def test_none_for_a_tensor_is_refused(module, gate):
    x, w = operands("cpu")
    with pytest.raises(kernelc.ArgumentError, match="'w' of 'gate' takes a tensor, not None"):
        gate(x, None)
    with pytest.raises(kernelc.ArgumentError, match="'y' of 'axpy' takes a tensor, not None"):
        op(module.axpy, mutates="y")(w, y=None, a=1.0)


def test_gradients_ignore_a_plain_call(module):
    w = torch.ones(2, requires_grad=True)
    y = w + 0
    module.axpy(y, y, 2)
    y.sum().backward()
    assert (y.tolist(), w.grad.tolist()) == ([3, 3], [1, 1])


def test_a_default_that_only_the_kernel_knows():
    x, w = operands("cpu")
    source = SOURCE.replace("gain: f32 = 2.0", "gain: f32 = 4.0 * HALF")
    both = kernelc.compile(source.replace("gain: f32)", "gain: f32 = 4.0 * HALF)"))
    assert_gates(op(both.gate, backward=both.gate_backward), x, w)
    one = kernelc.compile(source)
    with pytest.raises(kernelc.ArgumentError, match="takes 'gain', whose default is not a plain"):
        op(one.gate, backward=one.gate_backward)(x, w)


def test_names(module):
    assert op(module.axpy, name="tests::axpy") is torch.ops.tests.axpy.default
    edited = kernelc.compile(SOURCE.replace("+= a *", "-= a *"))
    first, second, again = (op(m.axpy) for m in (module, edited, module))
    assert len({first.name(), second.name(), again.name()}) == 3
    assert [each(torch.ones(1), 1).item() for each in (first, second, again)] == [1, -1, 1]
    with pytest.raises(kernelc.ArgumentError, match="already an operator 'tests::axpy'"):
        op(module.axpy, name="tests::axpy")


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        ("gate", {"name": "plain"}, "is like 'mine::scale'"),
        ("gate", {"mutates": "x"}, "mutates names 'x', no mut parameter"),
        ("gate", {"backward": 3}, "a kernel or a function, not int"),
        ("gate", {"backward": lambda dz: 0}, "takes 'dz', which is none of: x, w, gain, y, dy"),
        ("gate", {"backward": lambda x: 0}, "must take a result's gradient, such as 'dy'"),
        ("count", {"backward": lambda x: 0}, "only if it returns all that it writes"),
        ("paired", {}, "parameter 'pair: .*numbers"),
    ],
)
def test_refused_definitions(module, kernel, options, message):
    with pytest.raises(kernelc.ArgumentError, match=message):
        op(module[kernel], **options)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_refused_calls(module, gate, device):
    x, w = operands(device)
    with pytest.raises(kernelc.ArgumentError, match=r"was given \[4\], but 'x' is \[m, n\]"):
        gate(x, w[:4])
    with pytest.raises(kernelc.Error, match="bf16"):
        gate(x, w.bfloat16())
    with pytest.raises(kernelc.ArgumentError, match="tensors on cpu and meta"):
        gate(torch.ones(3, 5), w.to("meta"))
    with pytest.raises(kernelc.ArgumentError, match="PyTorch has no tensors of u4"):
        op(module.nibbles)(w)


WITHOUT_COMPILER = """
import sys, kernelc
assert "torch" not in sys.modules and not kernelc.has_compiler
import torch
own, standard = map(kernelc.load, sys.argv[1:])
gate = kernelc.torch.op(own.gate, backward=own.gate_backward)
for dtype in (torch.float32, torch.bfloat16):
    x, w = torch.full((2, 3), 3.0, dtype=dtype, requires_grad=True), torch.ones(3, dtype=dtype)
    torch.compile(lambda x: gate(x, w), fullgraph=True, backend="aot_eager")(x).sum().backward()
    assert x.grad.eq(12).all()

operators = kernelc.torch.Operators(standard)
x = torch.tensor([[3.0, 4.0]], requires_grad=True)
operators.rms_norm(x, torch.ones(2), 0)[0, 0].backward()
torch.testing.assert_close(x.grad, torch.tensor([[16, -12]]) * 2**0.5 / 125)
kernelc.torch.AdamW([x], 1, weight_decay=0, operators=operators).step()
torch.testing.assert_close(x, torch.tensor([[2.0, 5.0]]))
for refused in (lambda: operators.gemm(x, x.t()), lambda: kernelc.torch.gemm):
    try:
        refused()
    except kernelc.ArgumentError as error:
        print(error)
"""


def test_bundles_need_no_compiler(module, tmp_path):
    standard = kernelc.compile('import "std/training.kc";')
    contents = {
        "own.kcb": [
            module[f"{k}<{t}>"] for k in ("gate", "gate_backward") for t in ("f32", "bf16")
        ],
        "standard.kcb": [standard.rms_norm_forward, standard.rms_norm_backward, standard.adamw],
    }
    for name, kernels in contents.items():
        (tmp_path / name).write_bytes(kernelc.bundle(kernels, "cpu"))
    output = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_COMPILER, *(tmp_path / name for name in contents)],
        env=os.environ | {"KERNELC_LIBRARY": str(BUILD / "lib/libkernelc-runtime.so.0")},
        text=True,
    )
    assert "gemm needs the kernel 'gemm_forward'" in output
    assert "must come from a bundle" in output


def test_the_guides_examples_pass_their_assertions():
    text = (ROOT / "docs/pytorch.md").read_text()
    program = "".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))
    assert "assert " in program
    exec(compile(program, "docs/pytorch.md", "exec"), {})
