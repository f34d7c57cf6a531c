"""Times the shapes of tile that the standard products and attention could choose on a device.

For each case of the suites `matmul` and `attention`, it prints the candidate that is chosen today,
the best one, and the speed of the first over that of the second. The timings are for fitting the
tables of lib/Std/gemm_shapes.kc and lib/Std/flash_shapes.kc.
"""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from precompiled import Kernels, source_text

# isort: split
import attention
import kernelc
import products
from bench import Bench, Row, Skip
from cases import Call, Constants, Pace, compile_ahead, module_of, time_call
from journal import ENDED, Journal, new_run, supervise

#: Candidates follow one another closely, so the clock needs little time to settle again.
PACE = Pace(0.02, 0.02)
MULTIPROCESSORS, VARIANTS = 132, 12
COLUMNS = 16, 32, 48, 64, 80, 96, 128, 160, 192
FORMS = {products.Product: "Plain", products.Int4: "Int4", products.Scaled: "Scaled"}


class Shape(NamedTuple):
    """That of std/gemm_shapes.kc."""

    rows: int
    columns: int
    depth: int
    group: int
    stages: int
    swaps: int = 0

    def packed(self, splits: bool) -> int:
        return int("{:03}{:03}{:03}{:04}{:02}{}{:d}".format(*self, splits))


#: What is tried on sm_90, beside the shapes of the table.
WARPGROUP_SHAPES = {
    "Plain": [
        Shape(16, 64, 128, 128, 9, 1),
        Shape(16, 128, 128, 256, 5, 1),
        Shape(64, 128, 128, 128, 4),
        Shape(64, 256, 64, 256, 5),
        Shape(192, 128, 64, 256, 5),
        Shape(256, 128, 64, 256, 4),
    ],
    "Int4": [
        *(Shape(16, columns, 256, 2 * columns, 4, 1) for columns in (64, 128, 256)),
        Shape(192, 128, 128, 256, 4, 1),
    ],
}


class Candidate(NamedTuple):
    """`shape` has what a table would say, and `split` the pieces of K or the groups to fill."""

    shape: dict[str, int]
    split: int
    #: What forces it. The chosen one needs none.
    constants: Constants


class Search(NamedTuple):
    name: str
    #: Searches of one kind run the same kernel for the same shape.
    kind: str
    case: products.Product | attention.Attention
    chosen: Candidate
    others: list[Candidate]


def ask(device: kernelc.Device, name: str, *arguments: object, **generics: object) -> None:
    source, _ = source_text("tile_shapes.kc")
    module_of(source)[name].specialize(**generics)(*arguments, device=device)


def product_search(device: kernelc.Device, name: str, case: products.Product) -> Search:
    form, table = FORMS[type(case)], device.allocate("u32", (VARIANTS, 7))
    ask(
        device,
        "product_table",
        table,
        case.m,
        case.n,
        case.k,
        T=case.type,
        FORM=f"gemm.Form.{form}",
    )
    listed = []
    for *sizes, pieces in table.download().tolist():
        listed.append(Shape(*sizes))
        if pieces:
            chosen = Candidate(listed[-1]._asdict(), pieces, {})
    # Warpgroups take shapes that no other unit does.
    extra = WARPGROUP_SHAPES.get(form, []) if "matrix.warpgroup" in device.info.features else []
    others = []
    for shape in dict.fromkeys([*listed, *extra]):
        # A tile that is mostly empty, or a small one on a large product, cannot win.
        is_too_tall = shape.rows > max(2 * case.m, 32)
        tiles = -(-case.m // shape.rows) * -(-case.n // shape.columns)
        is_too_small = (
            shape.rows * shape.columns < 128 * 128
            and case.m > 2 * shape.rows
            and tiles > 2 * MULTIPROCESSORS
        )
        if is_too_tall or is_too_small or shape.rows < min(case.m, 64):
            continue
        # More groups than there are multiprocessors may yet run at once, or even out the last wave.
        counts = (min(groups * MULTIPROCESSORS // tiles, case.k // 256) for groups in (0, 1, 2))
        for pieces in sorted({max(count, 1) for count in counts}):
            if 4 * tiles * pieces >= MULTIPROCESSORS or pieces >= case.k // 512:
                constants = {"GEMM_SHAPE": shape.packed(pieces > 1), "GEMM_PIECES": pieces}
                others.append(Candidate(shape._asdict(), pieces, constants))
    return Search(name, f"{form} {case.layout}", case, chosen, others)


def attention_search(
    device: kernelc.Device, name: str, case: attention.Attention, kind: str
) -> Search:
    """`kind` is a Pass. Only its shape changes, so a backward pass is searched kernel by kernel."""
    fields, kept = device.allocate("u32", 6), 2 if case.is_backward else 1
    generics = {"T": case.type, "PASS": f"flash.Pass.{kind}", "SIZE": case.size, "KEPT": kept}
    ask(device, "attention_shape", fields, **generics)
    bit, rows, columns, group, stages, groups = fields.download().tolist()

    def candidate(r: int, c: int, s: int, g: int) -> Candidate:
        shape = {"rows": r, "columns": c, "group": group * r // rows, "stages": s}
        constants = {f"FLASH_{key.upper()}": value for key, value in shape.items()}
        return Candidate(shape, g, constants | {"FLASH_GROUPS": g, "FLASH_PASSES": 1 << bit})

    if not rows:
        raise Skip(f"{name} uses no tiles on this device")
    is_decoding = case.queries == 1
    sizes = itertools.product(
        [rows] if is_decoding else [r for r in (rows // 2, rows) if r % 16 == 0],
        [c for c in COLUMNS if columns <= 2 * c <= 3 * columns + 32],
        [1] if stages == 1 else [2, 3],
        [groups // 2, groups, 2 * groups, 4 * groups] if is_decoding else [groups],
    )
    usual = rows, columns, stages, groups
    others = [candidate(*each) for each in sizes if each != usual]
    chosen = candidate(*usual)._replace(constants={})
    return Search(name, f"{kind} {case.size}", case, chosen, others)


def searches(bench: Bench, name: str, sizes: list[int]) -> Iterator[Search]:
    device = bench.device(name)
    for product in (*products.DENSE, *products.INT4, *products.SCALED):
        if bench.wants(work := str(product), name):
            yield product_search(device, work, product.small() if bench.is_smoke else product)
    long = [case for case in attention.LONG if case.keys == 4096]
    passes = [
        (case, kind) for kind in ("Forward", "QueryGradients", "KeyGradients") for case in long
    ]
    for size, (usual, kind) in itertools.product(
        sizes, passes + [(case, "Step") for case in attention.DECODING]
    ):
        case = dataclasses.replace(usual, size=size, is_backward="Gradients" in kind)
        work = f"{case}, head {size}{f', {kind}' if case.is_backward else ''}"
        if bench.wants(work, name):
            try:
                yield attention_search(device, work, case.small() if bench.is_smoke else case, kind)
            except Skip as skip:
                print(skip)


def spell(row: Row) -> str:
    shape = row["shape"]
    sides = "x".join(str(shape[key]) for key in ("rows", "columns", "depth") if key in shape)
    return f"{sides} g{shape['group']} s{shape['stages']} /{row['split']}"


def print_cells(*cells: str) -> None:
    print("{:44} {:24} {:>9} {:24} {:>9} {:>5} {}".format(*cells).rstrip(), flush=True)


def print_outcome(name: str, rows: list[Row]) -> None:
    timed = [row for row in rows if "seconds" in row]
    chosen = [row["seconds"] for row in timed if row["is_chosen"]]
    failures = sum(row["verdict"] == "FAILED" for row in rows)
    note = f"{failures} FAILED" if failures else ""
    if not timed:
        return print_cells(name, spell(rows[0]), "-", "-", "-", "-", note)
    best = min(timed, key=lambda row: row["seconds"])
    usual = f"{min(chosen) * 1e6:.1f}" if chosen else "-"
    ratio = f"{best['seconds'] / min(chosen):.2f}" if chosen else "-"
    print_cells(
        name, spell(rows[0]), usual, spell(best), f"{best['seconds'] * 1e6:.1f}", ratio, note
    )


def run_search(bench: Bench, name: str, search: Search) -> None:
    device, case, journal = bench.device(name), search.case, bench.journal
    calls: list[Call] = []

    def measure(constants: Constants, row: Row) -> str:
        fatal = [(r["kind"], r["shape"]) for r in journal.rows[:-1] if r.get("reason") == ENDED]
        if (row["kind"], row["shape"]) in fatal:
            raise Skip("this shape has crashed or hung before")
        if not calls:
            calls.append(case.on(device, case.copies(bench)))
        try:
            row["seconds"] = time_call(bench, device, case, calls[0], constants, PACE).seconds
        except (kernelc.CompileError, kernelc.UnsupportedError) as refusal:
            if not constants:
                raise
            raise Skip(str(refusal)[:300]) from None
        return "timed"

    rows = []
    # The chosen one comes again at the end, which shows the noise.
    for shape, split, constants in (search.chosen, *search.others, search.chosen):
        row: Row = {
            "work": search.name,
            "device": name,
            "kind": search.kind,
            "case": dataclasses.asdict(case),
        }
        row |= {"shape": shape, "split": split, "is_chosen": not constants}
        rows.append(journal.add(row, partial(measure, constants), lambda row: None))
    if calls or not journal.is_resumed:
        print_outcome(search.name, rows)


def run(arguments: argparse.Namespace, journal: Journal) -> None:
    name = arguments.device
    bench = Bench(Kernels(), [name], arguments.only, arguments.smoke, journal)
    wanted = list(searches(bench, name, arguments.heads))
    jobs = {
        (search.kind, each.constants.get("GEMM_SHAPE") or repr(each.constants or each.shape)): (
            name,
            search.case,
            each.constants,
        )
        for search in wanted
        for each in (search.chosen, *search.others)
    }
    compile_ahead(bench, list(jobs.values()))
    if not journal.is_resumed:
        print_cells("case", "chosen", "us", "best", "us", "ratio", "")
    for search in wanted:
        run_search(bench, name, search)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", default="", help="time only the cases whose name has this text")
    parser.add_argument("--heads", type=int, nargs="+", default=[128], help="attention's sizes")
    parser.add_argument("--json", type=Path, help="write every timing to this file, as it comes")
    parser.add_argument("--smoke", action="store_true", help="check the tool itself, at tiny sizes")
    arguments, start = parser.parse_args(), time.perf_counter()
    with new_run(arguments.json) as path:
        supervise(path, "shapes", partial(run, arguments))
        rows = Journal(path).rows
    failures = [row for row in rows if row["verdict"] == "FAILED"]
    for row in failures[:10]:
        print(f"{row['work']} {spell(row) if 'shape' in row else ''}: {row['reason'][:200]}")
    timed, seconds = sum("seconds" in row for row in rows), time.perf_counter() - start
    skipped = len(rows) - timed - len(failures)
    print(f"{timed} timed, {len(failures)} failed, {skipped} skipped, in {seconds:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
