"""The oracle against results worked out from the manual, and the fuzzer against planted faults."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from kcfuzz import launch as launches
from kcfuzz.campaign import Campaign
from kcfuzz.composites import generate_values
from kcfuzz.oracle.errors import InvalidError, UnspecifiedError
from kcfuzz.oracle.types import SCALARS, U32
from kcfuzz.semantics import FAMILIES, generate_semantics
from kcfuzz.semantics.program import Buffer, Program, text
from kcfuzz.tensors import FORMS, generate_tensors
from kcfuzz.tree import Block

pytestmark = pytest.mark.compiler

DECLARATIONS = """
import "lib.kc";
struct Pair { a: u32, b: u32 }
const N = 7;
enum Kind { A, B }
fn step(a: inout u32) -> u32 { a += 10; return a; }
fn next(y: []mut u32) -> u32 { y[0] += 1; return y[0]; }
fn first<A>(a: A, ignored: u32) -> A { return a; }
fn top_level_n() -> u32 { return N; }
fn inc<T>(a: T) -> T { return a + 1; }
fn apply<F: fn(u32) -> u32>(a: u32) -> u32 { return F(a); }
fn min(a: u32, b: u32) -> u32 { return a + b; }
"""
LIBRARY = "const N = 3; fn imported_n() -> u32 { return min(N, 100); }"


def buffer(name, *values, mutable=True):
    return Buffer(name, U32, len(values), mutable, np.uint32([0, *values, 0]).tobytes())


def program(source, *buffers, **options):
    files = {"main.kc": Block([text(source)]), "lib.kc": Block([text(LIBRARY)])}
    return Program("example", files, [*buffers], **options)


def y_after(body):
    source = f"{DECLARATIONS} @grid(1) kernel k<N: u32>(y: []mut u32) {{ {body} }}"
    launch = program(source, buffer("y", 1, 2, 3, 4), instance="k<50>").launch()
    return np.frombuffer(bytes.fromhex(launch.expected["y"]), np.uint32)[1:-1].tolist()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y[1] = y[0] * 10 + next(y);", [2, 12, 3, 4]),
        ("y[0] += next(y) * 10;", [21, 2, 3, 4]),
        ("y[next(y)] += next(y);", [3, 2, 6, 4]),
        ("y[3] = first(view<Pair>(y)[0], next(y)).a;", [2, 2, 3, 1]),
        ("view<Pair>(y)[1] = Pair { b: next(y), a: next(y) };", [3, 2, 3, 2]),
        ("y[3] = select(y[1] == 2, y[0], next(y));", [2, 2, 3, 1]),
        ("y[3] = u32(y[0] == 0 && next(y) == 2);", [1, 2, 3, 0]),
        ("view<[3]u32>(y[1..])[0] = view<[3]u32>(y)[0];", [1, 1, 2, 3]),
        ("view<[3]u32>(y)[0] = view<[3]u32>(y[1..])[0];", [2, 3, 4, 4]),
        ("y[0] = len(y[next(y)..next(y) + 9]); y[1..2][1] = 9; y[2] = y[4];", [2, 2, 0, 4]),
        ("y[0] = view<u16>(view<u8>(y)[3..])[0];", [512, 2, 3, 4]),
        ("y[0] = N; y[1] = top_level_n(); y[2] = imported_n(); y[3] = min(1, 1);", [50, 7, 3, 2]),
        ("y[0] = apply<inc<u8>>(511); y[1] = apply<inc>(511);", [0, 512, 3, 4]),
        ("view<u32x3>(y)[0].zx = view<u32x3>(y)[0].xy;", [2, 2, 1, 4]),
        ("(y[0], y[1], y[0]) = (y[1], y[0], y[3]);", [4, 1, 3, 4]),
        ("y[0] = if y[0] == 1 { step(y[1]) } else { step(y[2]) };", [12, 12, 3, 4]),
        ("match Kind(y[3]) { Kind.B => { y[0] = 5; } Kind.A => { y[0] = 6; } }", [6, 2, 3, 4]),
        ("view<u32x2>(y)[0] = u32x2(mat<f32, 2, 2>(1, 2, 3, 4) * f32x2(1, 10));", [31, 42, 3, 4]),
        ("y[0] = u32(ceil_div(i32(y[2]), 2)); y[1] = u32(-ceil_div(i32(y[2]), -2));", [2, 1, 3, 4]),
    ],
)
def test_the_oracle_follows_the_manual(body, expected):
    assert y_after(body) == expected


def test_the_oracle_has_no_answer_for_a_race_or_a_wrong_program():
    with pytest.raises(UnspecifiedError, match="race"):
        program("@grid(2) kernel k(y: []mut u32) { y[0] = 1; }", buffer("y", 0)).launch()
    with pytest.raises(InvalidError, match="there is no z"):
        y_after("y[0] = z;")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("f4e2m1", ml_dtypes.float4_e2m1fn),
        ("f8e4m3", ml_dtypes.float8_e4m3fn),
        ("f8e5m2", ml_dtypes.float8_e5m2),
        ("bf16", ml_dtypes.bfloat16),
        ("f16", np.float16),
    ],
)
def test_the_oracle_rounds_as_numpy_does(name, dtype):
    type_, random = SCALARS[name], np.random.default_rng(0)
    # Short fractions make ties.
    values = np.ldexp(random.integers(-4096, 4096, 2000), random.integers(-40, -3, 2000)) / 2
    for value, rounded in zip(values, np.float32(values).astype(dtype), strict=True):
        bits = type_.encode(type_.wrap(float(value)).value)
        assert bits == rounded.view(f"u{type_.size}")
        assert type_.decode(bits).value == float(rounded)


def tensor(name, array, view, *, mutable):
    """An argument that lies in `array` as NumPy's `view` of it does."""
    offset, strides = (view.ctypes.data - array.ctypes.data) // 4, [s // 4 for s in view.strides]
    data = array.tobytes().hex()
    return launches.Argument(name, "u32", data, (offset, offset), mutable, [*view.shape], strides)


def test_the_oracle_follows_strides_as_numpy_does():
    source = """kernel k(x: [m, n]u32, y: [m, n]mut u32) {
      let (r, c) = position();
      y[r, c] = x[r, c] * 100 + transposed(x)[1.., r][c] + load_or(x, i64(r) - 1, c, 5000);
    }"""
    a, b = np.arange(24, dtype=np.uint32).reshape(6, 4), np.ones((4, 5), np.uint32)
    x, y = a[::-2].T, b[:, 1:4]
    arguments = tensor("x", a, x, mutable=False), tensor("y", b, y, mutable=True)
    launch = program(source, *arguments).launch()
    y[:] = x * 100 + np.pad(x[:, 1:], [(0, 0), (0, 1)]) + np.vstack([[5000] * 3, x[:-1]])
    assert launch.expected == {"y": b.tobytes().hex()}


def test_atomics_race_unless_they_commute_and_scratch_must_be_written():
    def launch(body):
        return program(f"@grid(3) kernel k(y: []mut u32) {{ {body} }}", buffer("y", 1)).launch()

    assert launch("atomic_add(y[0], 2);").expected["y"] == np.uint32([0, 7, 0]).tobytes().hex()
    for body in ["atomic_add(y[0], y[0]);", "atomic_add(y[0], 1); atomic_or(y[0], 1);"]:
        with pytest.raises(UnspecifiedError, match="race"):
            launch(body)
    source = """kernel copy(x: []u32, y: []mut u32) { y[0] = x[0]; }
    recipe k(y: []mut u32) { let s = scratch<u32>(1); copy(s, y); }"""
    with pytest.raises(UnspecifiedError, match="scratch"):
        program(source, buffer("y", 1)).launch()


def test_tensors_come_in_every_rank_and_layout():
    cases = [generate_tensors(seed).launch() for seed in range(100)]
    tensors = [argument for case in cases for argument in case.arguments if argument.shape]
    strides = {s for t in tensors for size, s in zip(t.shape, t.strides, strict=True) if size > 1}
    assert {len(t.shape) for t in tensors} == {1, 2, 3, 4, 5, 6}
    assert {0, 1, 256} <= {size for t in tensors for size in t.shape}
    assert {-1, 0, 1, 2} <= strides
    assert any(t.shares for t in tensors)
    assert any(case.in_place for case in cases)


class Misread(Program):
    """Stands for a compiler that starts an input one element late."""

    def ask_oracle(self):
        launch = super().ask_oracle()
        x, *rest = launch.arguments
        late = replace(x, view=(x.view[0] + 1, x.view[1] + 1))
        return replace(launch, arguments=[late, *rest])


def test_a_fault_with_tensors_is_shrunk_stored_and_replayed(tmp_path):
    def misread(seed):
        case = generate_tensors(seed)
        return Misread(case.name, case.files, case.buffers, case.instance)

    def is_long_and_reads_x(seed):
        source = generate_tensors(seed).source
        return "(x[c0, c1]" in source and source.count(";") > 6

    seed = next(filter(is_long_and_reads_x, range(100)))
    campaign = Campaign(["ref"], shrink_seconds=20, failures_folder=tmp_path, generate=misread)
    campaign.fuzz([seed])
    assert [failure.kind for failure in campaign.failures] == ["mismatch"]
    stored = launches.load(tmp_path / f"tensors{seed}.json").source
    assert stored.count(";") <= 4, stored

    replay = Campaign(["ref"])
    replay.replay(tmp_path)
    assert [failure.kind for failure in replay.failures] == ["mismatch"]


def in_place(body):
    source = f"@grid(2) kernel k(x: []u32, y: []mut u32) {{ let i = global_id(0); {body} }}"
    x, y = buffer("x", 5, 6, mutable=False), buffer("y", 5, 6)
    return program(source, x, y, tries_in_place=True).launch()


@pytest.mark.parametrize(
    ("body", "is_safe"),
    [
        ("y[i] = x[i] + 1;", True),
        ("y[i] = x[i + 1];", False),
        ("y[i] = x[i - 1];", False),
        ("y[i] = x[1 - i];", False),
    ],
)
def test_the_oracle_tries_both_orders_in_place(body, is_safe):
    assert in_place(body).in_place.is_safe == is_safe


def test_stored_programs_replay_and_wrong_answers_are_caught(tmp_path):
    for family in FAMILIES:
        replace(generate_semantics(1, family).launch(), name=family).save(tmp_path)
    for form in FORMS:
        replace(generate_tensors(1, form).launch(), name=form).save(tmp_path)
    generate_values(1).launch().save(tmp_path)
    right = in_place("y[i] = x[i] + 1;")
    replace(right, name="wrong", expected=in_place("y[i] = x[i];").expected).save(tmp_path)
    replace(right, name="unsafe", in_place=replace(right.in_place, is_safe=False)).save(tmp_path)
    assert launches.load(tmp_path / "unsafe.json").in_place.is_safe is False

    campaign = Campaign(["ref"])
    campaign.replay(tmp_path)
    assert campaign.agreed["ref"] == len(FAMILIES) + len(FORMS) + 1
    unsafe, wrong = (failure.detail for failure in campaign.failures)
    assert "accepted in place" in unsafe
    assert wrong == "y has 00000006 at byte 4, not 00000005"


def test_a_seed_always_gives_the_same_program():
    for generate in (generate_semantics, generate_tensors, generate_values):
        for seed in range(5):
            assert generate(seed).launch() == generate(seed).launch()
            assert generate(seed).source != generate(seed + 5).source
