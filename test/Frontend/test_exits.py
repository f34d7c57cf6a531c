"""Random nests of loops, branches and early exits, against the same programs in Python.

The differential fuzzer cannot judge these: every device gets its IR from the same front end.
"""

import random

import numpy as np
import pytest

from harness import assert_bits, kernelc

pytestmark = [pytest.mark.compiler, pytest.mark.filterwarnings("ignore:.*is never negative")]

MASK = 0xFFFFFFFF
INPUTS = 24


class Program:
    """One function, written in both languages at once."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kc, self.py = [], []
        self.indent = 1
        self.names = 0
        self.block(["n"], depth=0, in_loop=False, length=self.random.choice([4, 4, 4, 24]))
        self.line("return a ^ b;", "return a ^ b")

    def line(self, kc, py):
        self.kc.append(kc)
        if py:
            self.py.append("  " * self.indent + py)

    def fresh(self):
        self.names += 1
        return f"v{self.names}"

    def condition(self, values):
        if self.random.random() < 0.06:
            return self.random.choice([("true", "True"), ("false", "False")])
        first, second = (self.random.choice([*values, "a", "b"]) for _ in range(2))
        test = f"({first} ^ ({second} >> 1)) % {self.random.randint(2, 7)} == 1"
        if self.random.random() < 0.7:
            return test, test
        kc, py = self.condition(values)
        join = self.random.choice([("&&", "and"), ("||", "or")])
        return f"({test} {join[0]} {kc})", f"({test} {join[1]} {py})"

    def nested(self, kc, py, values, depth, in_loop, prologue=None):
        self.line(kc + " {", py + ":")
        self.indent += 1
        self.line(*(prologue or ("", "pass")))
        self.block(list(values), depth + 1, in_loop, self.random.randint(1, 3))
        self.indent -= 1
        self.line("}", None)

    def loop(self, values, depth):
        name, trips = self.fresh(), self.random.randint(0, 4)
        kind = self.random.choice(["for", "unroll", "step", "while", "forever"])
        prologue = None
        if kind in ("for", "unroll"):
            prefix = "@unroll " if kind == "unroll" else ""
            head = f"{prefix}for {name} in 0..{trips}", f"for {name} in range({trips})"
        elif kind == "step":
            head = f"for {name} in n % 3..7 step 2", f"for {name} in range(n % 3, 7, 2)"
        else:
            self.line(f"var {name}: u32;", f"{name} = 0")
            head = f"while {name} < {trips}", f"while {name} < {trips}"
            prologue = f"{name} += 1;", f"{name} += 1"
        if kind == "forever":
            head = "while true", "while True"
            pad = "  " * (self.indent + 1)
            leave = self.random.choice(["break", "return a"])
            prologue = (
                f"{name} += 1; if {name} > {trips} {{ {leave}; }}",
                f"{name} += 1\n{pad}if {name} > {trips}: {leave}",
            )
        self.nested(*head, [*values, name], depth, True, prologue)

    def block(self, values, depth, in_loop, length):
        for _ in range(length):
            choice = self.random.random()
            value = self.random.choice(values)
            if depth < 4 and choice < 0.35:
                kc, py = self.condition(values)
                self.nested(f"if {kc}", f"if {py}", values, depth, in_loop)
                if self.random.random() < 0.4:
                    self.nested("else", "else", values, depth, in_loop)
            elif depth < 3 and choice < 0.5:
                self.loop(values, depth)
            elif depth > 0 and choice < 0.68:
                exits = ["break", "continue"] * 2 * in_loop + [f"return a ^ {value}"]
                leave = self.random.choice(exits)
                self.line(leave + ";", leave)
            elif choice < 0.76:
                values.append(self.fresh())
                self.line(f"let {values[-1]} = a ^ {value};", f"{values[-1]} = a ^ {value}")
            elif choice < 0.82:
                self.line("{ let t = a; a = b; b = t; }", "a, b = b, a")
            elif choice < 0.88:
                self.line(
                    f"log[0] = log[0] * 7 + {value};", f"log[0] = (log[0] * 7 + {value}) & {MASK}"
                )
            else:
                target = self.random.choice("ab")
                update = f"{target} * 5 + {value} + 1"
                self.line(f"{target} = {update};", f"{target} = ({update}) & {MASK}")

    def source(self, name):
        body = "\n".join(self.kc)
        return (
            f"fn {name}(n: u32, log: []mut u32) -> u32 {{\nvar a = n; var b: u32 = 1;\n{body}\n}}\n"
        )

    def expected(self):
        scope = {}
        exec("def run(n, log):\n  a, b = n, 1\n" + "\n".join(self.py), scope)
        results = []
        for n in range(INPUTS):
            log = [0]
            results += [scope["run"](n, log), log[0]]
        return results


def run(source, count):
    device = kernelc.Device("ref")
    out = device.upload(np.zeros(count, np.uint32))
    kernelc.compile(source).main(out, grid=INPUTS, device=device)
    return out.download()


@pytest.mark.parametrize("first_seed", [0, 100])
def test_random_exits(first_seed):
    programs = [Program(seed) for seed in range(first_seed, first_seed + 100)]
    source = "".join(program.source(f"f{i}") for i, program in enumerate(programs))
    calls = "".join(
        f"{{ let at = {i * 2 * INPUTS} + 2 * n; out[at] = f{i}(n, out[at + 1..]); }}\n"
        for i in range(len(programs))
    )
    source += f"kernel main(out: []mut u32) {{ let n = global_id(0);\n{calls}}}"
    expected = [value for program in programs for value in program.expected()]
    assert_bits(run(source, len(expected)), expected)


def test_a_long_run_of_returns_stays_shallow():
    returns = "".join(f"if n == {i} {{ return {i * i}; }}\n" for i in range(1000))
    source = f"""
        fn square(n: u32) -> u32 {{ {returns} return 7; }}
        kernel main(out: []mut u32) {{ out[global_id(0)] = square(global_id(0) * 50); }}"""
    expected = [(i * 50) ** 2 if i * 50 < 1000 else 7 for i in range(INPUTS)]
    assert_bits(run(source, INPUTS), expected)
    ir = kernelc.compile(source).main.compile("ptx", emit="ir")
    assert max(len(line) - len(line.lstrip()) for line in ir.splitlines()) < 2 * 32
