"""The oracle against results worked out from the manual, and the fuzzer against planted faults."""

from dataclasses import replace

import numpy as np
import pytest

from kcfuzz import launch as launches
from kcfuzz.campaign import Campaign
from kcfuzz.oracle.errors import InvalidError, UnspecifiedError
from kcfuzz.oracle.types import U32
from kcfuzz.semantics import FAMILIES, generate_semantics
from kcfuzz.semantics.program import Buffer, Program, text
from kcfuzz.tree import Block

pytestmark = pytest.mark.compiler

DECLARATIONS = """
import "lib.kc";
struct Pair { a: u32, b: u32 }
const N = 7;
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
    ],
)
def test_the_oracle_follows_the_manual(body, expected):
    assert y_after(body) == expected


def test_the_oracle_has_no_answer_for_a_race_or_a_wrong_program():
    with pytest.raises(UnspecifiedError, match="race"):
        program("@grid(2) kernel k(y: []mut u32) { y[0] = 1; }", buffer("y", 0)).launch()
    with pytest.raises(InvalidError, match="there is no z"):
        y_after("y[0] = z;")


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
    right = in_place("y[i] = x[i] + 1;")
    replace(right, name="wrong", expected=in_place("y[i] = x[i];").expected).save(tmp_path)
    replace(right, name="unsafe", in_place=replace(right.in_place, is_safe=False)).save(tmp_path)
    assert launches.load(tmp_path / "unsafe.json").in_place.is_safe is False

    campaign = Campaign(["ref"])
    campaign.replay(tmp_path)
    assert campaign.agreed["ref"] == len(FAMILIES)
    unsafe, wrong = (failure.detail for failure in campaign.failures)
    assert "accepted in place" in unsafe
    assert wrong == "y has 00000006 at byte 4, not 00000005"


def test_a_seed_always_gives_the_same_program():
    for seed in range(5):
        assert generate_semantics(seed).launch() == generate_semantics(seed).launch()
        assert generate_semantics(seed).source != generate_semantics(seed + 5).source
