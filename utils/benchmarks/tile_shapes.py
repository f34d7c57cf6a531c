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
PACE = Pace(0.03, 0.03)
PIECES = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64
COLUMNS = 16, 32, 48, 64, 80, 96, 128, 160, 192
FORMS = {products.Product: "Plain", products.Int4: "Int4", products.Scaled: "Scaled"}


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
    form, table = FORMS[type(case)], device.allocate("u32", (6, 9))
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
    candidates: list[Candidate] = []
    for variant, (*sizes, splits, slots, chosen_pieces) in enumerate(table.download().tolist()):
        shape = dict(
            zip(["rows", "columns", "depth", "group", "stages", "swaps"], sizes, strict=True)
        )
        if chosen_pieces:
            chosen = Candidate(shape, chosen_pieces, {})
        tiles = -(-case.m // shape["rows"]) * -(-case.n // shape["columns"])
        # More groups than the table has slots for may yet run at once, or even out the last wave.
        most = max(min(3 * slots // tiles, case.k // 256), 1) if splits else 1
        for pieces in sorted({*PIECES, slots // tiles, 2 * slots // tiles}):
            if 1 <= pieces <= most and all(c[:2] != (shape, pieces) for c in candidates):
                constants = {"GEMM_VARIANT": variant, "GEMM_PIECES": pieces}
                candidates.append(Candidate(shape, pieces, constants))
    others = [each for each in candidates if each[:2] != chosen[:2]]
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
        sizes, passes + [(case, "Decode") for case in attention.DECODING]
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
    return f"{sides} s{shape['stages']} /{row['split']}"


def print_cells(*cells: str) -> None:
    print("{:48} {:20} {:>9} {:20} {:>9} {:>5} {}".format(*cells).rstrip(), flush=True)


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
        (search.kind, repr(each.constants or each.shape)): (name, search.case, each.constants)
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
