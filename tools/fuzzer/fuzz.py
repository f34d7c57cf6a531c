#!/usr/bin/env python3
"""Runs random kernels, and compares each device with the interpreter or the oracle bit for bit."""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from kcfuzz.campaign import Campaign
from kcfuzz.composites import generate_values
from kcfuzz.generate import generate
from kcfuzz.loops import KINDS, generate_loops
from kcfuzz.semantics import FAMILIES, generate_semantics
from kcfuzz.semantics.program import Program
from kcfuzz.tensors import FORMS, generate_tensors
from kcfuzz.tiles import SCALES, generate_tiles
from kcfuzz.tree import Case


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cpu", help="separated by commas, such as cpu,vulkan/int64,cuda@sm_80")
    add("--seed", type=int, default=0, help="the first kernel's seed")
    add("--count", type=int, default=100, help="how many kernels, with consecutive seeds")
    add("--seconds", type=float, default=float("inf"), help="start no kernel after this long")
    add("--workers", type=int, default=1, help="processes to run kernels in")
    add("--shrink-seconds", type=float, default=60, help="for each failure; 0 does not shrink")
    add("--failures", type=Path, metavar="FOLDER", help="store the failing cases here")
    kind = parser.add_argument_group("kinds of kernel", "Several take turns.").add_argument
    kind("--tiles", choices=SCALES, help="generate kernels that use tiles of this size instead")

    def kind_with_forms(flag: str, forms: Iterable[str], text: str) -> None:
        kind(flag, choices=["all", *forms], nargs="?", const="all", help=text)

    kind_with_forms(
        "--loops",
        KINDS,
        "generate row kernels and stencils, in every mode, for the passes that rewrite loops",
    )
    kind_with_forms(
        "--semantics",
        FAMILIES,
        "generate programs that test the front end, with expected values from the oracle",
    )
    kind_with_forms(
        "--tensors",
        FORMS,
        "generate kernels and recipes on strided tensors, with values from the oracle",
    )
    kind(
        "--values",
        action="store_true",
        help="generate programs with matrices, tuples, enums and the like, for the oracle",
    )
    add("--target", default="wgsl", help="the targets that --write compiles for")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--show", action="store_true", help="print the kernel of --seed")
    action(
        "--write", type=Path, metavar="FOLDER", help="store bundles, inputs and expected outputs"
    )
    action(
        "--replay", type=Path, metavar="FOLDER", help="run stored cases; bundles need no compiler"
    )
    options = parser.parse_args()

    generators: list[Callable[[int], Case | Program]] = []
    if options.tiles:
        generators.append(partial(generate_tiles, scale=options.tiles))
    if options.loops:
        generators.append(partial(generate_loops, kind=options.loops))
    if options.semantics:
        generators.append(partial(generate_semantics, family=options.semantics))
    if options.tensors:
        generators.append(partial(generate_tensors, form=options.tensors))
    if options.values:
        generators.append(generate_values)
    generators = generators or [generate]

    def generator(seed: int) -> Case | Program:
        own_seed, turn = divmod(seed, len(generators))
        return generators[turn](own_seed)

    if options.show:
        print(generator(options.seed).source, end="")
        return 0
    if options.replay and not any(options.replay.glob("*.json")):
        parser.error(f"there are no cases in {options.replay}")
    campaign = Campaign(
        [f"bundle:{options.target}"] if options.write else options.device.split(","),
        options.workers,
        options.seconds,
        options.shrink_seconds,
        failures_folder=options.failures,
        generate=generator,
    )
    if options.replay:
        campaign.replay(options.replay)
    else:
        campaign.fuzz(range(options.seed, options.seed + options.count), options.write)
    print(campaign.summary())
    return 1 if campaign.failures else 0


if __name__ == "__main__":
    sys.exit(main())
