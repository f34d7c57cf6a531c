"""The simulator refuses what PTX leaves undefined, and accepts the nearest thing that is not."""

import numpy as np
import pytest

import kernelc
from Simulator.simulated.hardware import copy_box
from Simulator.simulated.programs import kernel_of, launch

MMA = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
WORDS = {
    "fence": "wgmma.fence.sync.aligned",
    "commit": "wgmma.commit_group.sync.aligned",
    "wait0": "wgmma.wait_group.sync.aligned 0",
    "wait1": "wgmma.wait_group.sync.aligned 1",
    # Two products of the same left registers, each with sums of its own.
    "first": MMA + " {%r4, %r5, %r6, %r7}, {%r0, %r1, %r2, %r3}, %tile, 1, 1, 1, 0",
    "second": MMA + " {%r8, %r9, %r10, %r11}, {%r0, %r1, %r2, %r3}, %tile, 1, 1, 1, 0",
    "set_left": "add.u32 %r2, %t, 1",
    "make_next": "add.u32 %r13, %t, 1",
    "take_next": "mov.b32 %r2, %r13",
    "set_first": "mov.b32 %r4, 0",
    "use_first": "st.global.b32 [%y], %r5",
    "use_second": "st.global.b32 [%y], %r9",
    "copy_first": "mov.b32 %r12, %r5",
    "use_copy": "st.global.b32 [%y], %r12",
    "meet": "bar.sync 0",
    "write_tile": "st.shared.b32 [tile], %t",
    "misplace": "add.u64 %tile, %tile, 1",
}


def run(body, threads):
    x = np.zeros((threads, 4), np.uint32)
    return launch(kernel_of(body), x, x, threads)


def run_products(words):
    # A descriptor of rows of 32 bytes.
    body = "mov.b64 %tile, tile; shr.u64 %tile, %tile, 4; or.b64 %tile, %tile, 0xc000001000010000;"
    run(body + "".join(WORDS[word] + ";\n" for word in words.split()), 128)


@pytest.mark.parametrize(
    "words",
    [
        "set_left set_first fence first first commit wait0 use_first set_left meet write_tile",
        "fence first commit second commit wait1 use_first wait0 use_second",
        "fence first commit copy_first wait0 use_copy",
        "fence first commit wait0 make_next take_next",
    ],
)
def test_products_that_keep_the_rules(words):
    run_products(words)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("first commit wait0", "no wgmma.fence"),
        ("fence set_left first commit wait0", "no wgmma.fence"),
        ("fence set_first first commit wait0", "no wgmma.fence"),
        ("fence first commit set_left wait0", "a register changed"),
        ("fence first commit second commit wait1 set_left wait0", "a register changed"),
        ("fence first commit make_next wait0 take_next", "next value was made"),
        ("fence first commit use_first wait0", "a sum is used"),
        ("fence first commit set_first wait0", "a sum is used"),
        ("fence first commit copy_first use_copy wait0", "a sum is used"),
        ("fence first commit second commit wait1 use_second wait0", "a sum is used"),
        ("fence first wait0 use_first", "a sum is used"),
        ("fence first commit meet write_tile wait0", "a tile changed"),
        ("fence first commit wait1", "exits while"),
        ("misplace fence first commit wait0", "runs past its end"),
    ],
)
def test_products_that_break_them(words, complaint):
    with pytest.raises(kernelc.Error, match=complaint):
        run_products(words)


def test_a_warp_that_arrives_twice():
    with pytest.raises(kernelc.Error, match="twice"):
        run("barrier.arrive 1, 64; barrier.sync 1, 64;", 64)


@pytest.mark.parametrize("barrier", ["", "bar.warp.sync -1;"])
def test_lanes_of_a_warp_need_a_barrier_too(barrier):
    body = f"""mov.b32 %r0, tile; mad.lo.u32 %r0, %t, 4, %r0; st.shared.b32 [%r0], %t; {barrier}
               xor.b32 %r0, %r0, 4; ld.shared.b32 %r1, [%r0]; st.global.b32 [%y], %r1;"""
    assert (run(body, 32)[:, 0] == np.arange(32) ^ 1).all() == bool(barrier)


@pytest.mark.parametrize(("start", "shift"), [(-16, 0), (0, 4096)])
def test_a_box_that_is_moved_out_of_its_buffer(start, shift):
    tensor = {"start": 8 * start, "rows": 4, "columns": 128, "stride": 128}
    with pytest.raises(kernelc.Error, match="stray access"):
        copy_box(np.zeros(512, np.uint8), tensor, 0, 0, shift)
