"""The standard operators and AdamW against PyTorch's own, and the training example."""

import copy
import subprocess
import sys

import pytest

from harness import ROOT, kernelc, required_module

torch = required_module("torch")
ours = required_module("kernelc.torch")
functional, assert_close = torch.nn.functional, torch.testing.assert_close

pytestmark = pytest.mark.compiler

#: As a share of the largest element.
TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 2e-2}
each_type = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


def random(place, dtype, *shapes):
    return [torch.randn(shape).to(place, dtype).requires_grad_() for shape in shapes]


def assert_follows(function, reference, inputs, tolerance):
    """Compares the results and the gradients with those of the reference in float64."""
    wide = [tensor.detach().cpu().double().requires_grad_() for tensor in inputs]
    actual, expected = (
        r if isinstance(r, tuple) else (r,) for r in (function(*inputs), reference(*wide))
    )
    changes = [torch.randn_like(result) for result in actual]
    actual += torch.autograd.grad(actual, inputs, changes)
    expected += torch.autograd.grad(expected, wide, [change.cpu().double() for change in changes])
    for one, other in zip(actual, expected, strict=True):
        assert_close(one.cpu().double(), other, rtol=0, atol=tolerance * other.abs().max().item())


def rms_norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


@each_type
def test_attention(place, dtype):
    def heads_first(attend, **options):
        return lambda *parts: attend(*(part.transpose(1, 2) for part in parts), **options)

    inputs = random(place, dtype, (2, 70, 4, 32), (2, 70, 2, 32), (2, 70, 2, 32))
    theirs = heads_first(functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
    assert_follows(heads_first(ours.attention, causal=True), theirs, inputs, TOLERANCES[dtype])
    assert heads_first(ours.attention)(*inputs).transpose(1, 2).is_contiguous()


@each_type
def test_gemm(place, dtype):
    inputs = random(place, dtype, (2, 17, 40), (24, 40))
    assert_follows(lambda x, w: ours.gemm(x, w.t()), functional.linear, inputs, TOLERANCES[dtype])


@each_type
@pytest.mark.parametrize("shape", [(5,), (3, 23, 1029)])
def test_rms_norm(place, dtype, shape):
    inputs = [*random(place, dtype, shape), *random(place, torch.float32, shape[-1])]
    assert_follows(ours.rms_norm, rms_norm, inputs, TOLERANCES[dtype])


@each_type
@pytest.mark.parametrize("shape", [(2, 150, 768), (19, 781)])
def test_add_rms_norm(place, dtype, shape):
    def reference(x, residual, weight):
        return rms_norm(residual + x, weight), residual + x

    inputs = [*random(place, dtype, shape), *random(place, torch.float32, shape, shape[-1])]
    assert [result.dtype for result in ours.add_rms_norm(*inputs)] == [dtype, torch.float32]
    assert_follows(ours.add_rms_norm, reference, inputs, TOLERANCES[dtype])
    first = (lambda *x: ours.add_rms_norm(*x)[0], lambda *x: reference(*x)[0])
    assert_follows(*first, inputs, TOLERANCES[dtype])


@each_type
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(place, dtype, reduction):
    logits, labels = 4 * torch.randn(9, 2503), torch.randint(100, 2503, (9,))
    logits[0, :100], labels[2] = -torch.inf, -100
    logits[1] += 1e6
    assert_follows(
        lambda x: ours.cross_entropy(x, labels.to(place), reduction=reduction),
        lambda x: functional.cross_entropy(x, labels, reduction=reduction),
        [logits.to(place, dtype).requires_grad_()],
        TOLERANCES[dtype],
    )


def test_labels_that_are_no_class(place):
    (logits,) = random(place, torch.float32, (4, 3))
    labels = torch.tensor([3, -1, 2**32, 2], device=place)
    loss = ours.cross_entropy(logits, labels, reduction="none")
    loss.sum().backward()
    assert loss.isnan().tolist() == logits.grad.isnan().all(1).tolist() == [True] * 3 + [False]
    with pytest.raises(kernelc.ArgumentError, match=r"labels must be \[4\], not \[2, 2\]"):
        ours.cross_entropy(logits, labels.view(2, 2))


def test_no_rows_and_no_labels_that_count(place):
    x, weight, logits = random(place, torch.float32, (0, 8), 8, (2, 3))
    ours.rms_norm(x, weight).sum().backward()
    assert weight.grad.tolist() == [0] * 8
    loss = ours.cross_entropy(
        logits, torch.ones(2, dtype=torch.int64, device=place), ignore_index=1
    )
    loss.backward()
    assert loss.isnan()
    assert logits.grad.eq(0).all()


@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0)])
def test_empty_sums_are_written(place, queries, keys, monkeypatch):
    for name in ("empty", "empty_like"):
        new = getattr(torch, name)
        monkeypatch.setattr(torch, name, lambda *a, new=new, **k: new(*a, **k).fill_(torch.nan))
    operators = ours.Operators()
    q, k, a, b = random(place, torch.float32, (1, 1, queries, 32), (1, 1, keys, 32), (3, 0), (0, 4))
    o = operators.attention(q, k, k)
    for result in (o, *torch.autograd.grad(o.sum(), (q, k)), operators.gemm(a, b)):
        assert result.eq(0).all()


def test_autocast_lowers_products(place):
    a, q = random(place, torch.float32, (8, 8), (1, 1, 70, 32))
    with torch.autocast(place, torch.bfloat16):
        assert ours.gemm(a, a).dtype == ours.attention(q, q, q).dtype == torch.bfloat16
        assert ours.rms_norm(a, a[0]).dtype == torch.float32


def test_opcheck(place):
    x, y, weight, q = random(place, torch.float32, (6, 8), (6, 8), 8, (1, 20, 2, 32))
    labels, one, heads = (
        torch.arange(6, device=place),
        torch.ones((), device=place),
        q.transpose(1, 2),
    )
    for name, arguments in {
        "attention": (heads, heads + 1, heads + 2, 0.2, True),
        "gemm": (x, y.t()),
        "rms_norm": (x, weight),
        "add_rms_norm": (x, y, weight),
        "cross_entropy": (x, labels),
        "cross_entropy_total": (weight[:6], labels),
        "adamw": (*torch.rand(4, 9, device=place).unbind(), one, one / 8),
    }.items():
        leaves = [
            a.detach().clone().requires_grad_(a.requires_grad) if torch.is_tensor(a) else a
            for a in arguments
        ]
        torch.library.opcheck(getattr(torch.ops.kernelc, name), tuple(leaves))


def optimizers(place, **options):
    parameters = random(place, torch.float32, (), 1000, (2, 3, 4, 5), 7)
    parameters[2].data = parameters[2].data.to(memory_format=torch.channels_last)
    parameters += random(place, torch.float64, 9)
    parameters.append(torch.randn(3, dtype=torch.complex64, device=place, requires_grad=True))
    twins = copy.deepcopy(parameters)
    return ours.AdamW(parameters, **options), torch.optim.AdamW(twins, **options)


def assert_steps_agree(optimizer, reference, step, rates):
    pairs = list(zip(*(o.param_groups[0]["params"] for o in (optimizer, reference)), strict=True))
    for rate in rates:
        for parameter, twin in pairs[:3] + pairs[4:]:
            parameter.grad = torch.randn_like(parameter)
            twin.grad = parameter.grad.clone()
        optimizer.param_groups[0]["lr"] = reference.param_groups[0]["lr"] = rate
        step()
        reference.step()
        for parameter, twin in pairs:
            assert_close(parameter, twin)


def test_adamw_and_its_checkpoints(place):
    optimizer, reference = optimizers(place, betas=(0.8, 0.99), eps=1e-3, weight_decay=0.1)
    assert_steps_agree(optimizer, reference, optimizer.step, [0.1, 0.05, 0.02])
    states = copy.deepcopy([optimizer.state_dict(), reference.state_dict()])
    reference.load_state_dict(states[0])
    optimizer.load_state_dict(states[1])
    assert_steps_agree(optimizer, reference, optimizer.step, [0.1, torch.tensor(0.125)])
    with pytest.raises(kernelc.ArgumentError, match="betas"):
        optimizers(place, betas=(0.9, 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_adamw_keeps_wide_moments_for_narrow_parameters(place, dtype):
    narrow = torch.zeros(1, dtype=dtype, device=place, requires_grad=True)
    wide = torch.zeros(1, device=place, requires_grad=True)
    optimizer, reference = ours.AdamW([narrow]), torch.optim.AdamW([wide])
    for gradient in (2**-10, 0, 0):
        narrow.grad, wide.grad = torch.full_like(narrow, gradient), torch.full_like(wide, gradient)
        optimizer.step()
        reference.step()
        saved, optimizer = copy.deepcopy(optimizer.state_dict()), ours.AdamW([narrow])
        optimizer.load_state_dict(saved)
        for name in ("exp_avg", "exp_avg_sq"):
            expected = reference.state[wide][name]
            assert_close(optimizer.state[narrow][name], expected, rtol=1e-4, atol=0)
    assert_close(narrow.float(), wide, rtol=1e-2, atol=0)


def test_arguments_that_are_no_tensors():
    x = torch.ones(2, 2)
    for function, arguments, name in [
        (ours.rms_norm, (x, None), "weight"),
        (ours.add_rms_norm, (x, None, x), "residual"),
        (ours.gemm, (x.numpy(), x), "a"),
        (ours.attention, (None, x, x), "q"),
        (ours.cross_entropy, (x, [0, 1]), "labels"),
    ]:
        with pytest.raises(kernelc.ArgumentError, match=f"'{name}' of '{function.__name__}' takes"):
            function(*arguments)


def test_adamw_compiles(place):
    optimizer, reference = optimizers(place)
    step = torch.compile(optimizer.step, backend="aot_eager")
    assert_steps_agree(optimizer, reference, step, [0.1, 0.05, 0.03])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_steps_agree(optimizer, reference, step, [0.02, 0.01])


def small_model(operators, place):
    """Its parameters, and a step on them. PyTorch itself only views, and adds pairs of floats."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(2, 70, 64), (64,), (192, 64), (64,), (300, 64)]
    values = [(torch.randn(s, generator=generator) / 4).to(place).requires_grad_() for s in shapes]
    labels = torch.randint(300, (2, 70), generator=generator).to(place)
    optimizer = ours.AdamW(values, operators=operators)

    def step():
        stream, first, qkv, second, head = values
        x = operators.gemm(operators.rms_norm(stream, first), qkv.t())
        x = operators.attention(*x.view(2, 70, 3, 2, 32).permute(2, 0, 3, 1, 4), causal=True)
        x, _ = operators.add_rms_norm(x.transpose(1, 2).flatten(2), stream, second)
        loss = operators.cross_entropy(operators.gemm(x, head.t()), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return values, step


def test_a_model_of_the_operators_alone_learns(place):
    _, step = small_model(ours.Operators(mode="exact"), place)
    with torch.autocast(place, torch.bfloat16):
        losses = [step().item() for _ in range(4)]
    assert losses == sorted(set(losses), reverse=True)


@pytest.mark.parametrize("is_bf16", [False, True])
def test_exact_steps_have_the_same_bits_on_cpu_and_cuda(is_bf16):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU; test_training_kernels.py compares the kernels")
    operators, bits = ours.Operators(mode="exact"), []
    for place in ("cpu", "cuda"):
        values, step = small_model(operators, place)
        with torch.autocast(place, torch.bfloat16, enabled=is_bf16):
            losses = torch.stack([step(), step()])
        bits.append([tensor.detach().cpu().view(torch.int32) for tensor in (losses, *values)])
    assert_close(*bits, rtol=0, atol=0)


def test_a_whole_step_in_a_cuda_graph():
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    operators, stream = ours.Operators(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        (values, step), (expected, plain) = (small_model(operators, "cuda") for _ in range(2))
        step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            step()
        for _ in range(3):
            graph.replay()
        for _ in range(4):
            plain()
        assert_close(values, expected)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        pytest.param(["--processes", "2"], 1e-3, id="two processes"),
        pytest.param([], 1e-3, id="one process", marks=pytest.mark.full),
        pytest.param(["--bf16"], 5e-2, id="bf16", marks=pytest.mark.full),
    ],
)
def test_the_example_follows_pytorch(options, tolerance):
    example = ROOT / "docs/examples/train_transformer.py"
    output = subprocess.check_output([sys.executable, example, "--steps=40", *options], text=True)
    first, *_, last, difference = map(str.split, output.partition("PyTorch\n")[2].splitlines())
    assert float(last[1]) < float(first[1]) - 1
    assert float(difference[-1]) < tolerance
