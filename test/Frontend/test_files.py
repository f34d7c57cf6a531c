"""`import … as`, `private`, and programs that use the language's newer words as names."""

import numpy as np
import pytest

from harness import kernelc

pytestmark = pytest.mark.compiler

DENSE = """
import "base.kc";
import "base.kc" as inner;
const N = 3;
private const SECRET = 40;
type Word = u32;
enum Kind { Low, High }
struct Pair<T> { a: T, b: T }
private fn length(n: u32) -> u32 { return n + SECRET; }
private fn shared_name() -> u32 { return 1; }
fn padded(n: u32) -> u32 { return length(n); }
fn first<T>(pair: Pair<T>) -> T { return pair.a; }
kernel fill<V: u32 = N>(y: []mut u32) { y[global_id(0)] = V; }
@grid(1) private kernel hidden(y: []mut u32) { y[1] = SECRET; }
recipe both(y: []mut u32) { fill(y); hidden(y); }
"""
BASE = "fn shared_name() -> u32 { return 2; }"


@pytest.fixture
def load(tmp_path):
    def load(source):
        (tmp_path / "dense.kc").write_text(DENSE)
        (tmp_path / "base.kc").write_text(BASE)
        (tmp_path / "main.kc").write_text(source)
        return kernelc.load(tmp_path / "main.kc")

    return load


def run(kernel, length):
    y = np.zeros(length, np.uint32)
    kernel(y, device=kernelc.Device("ref"))
    return y.tolist()


def test_names_of_an_import(load):
    module = load("""
    const N = 100;
    fn local(dense: dense.Pair<u32>) -> u32 { return dense.b; }
    @grid(1)
    kernel k<K: dense.Kind = dense.Kind.Low, F: fn(u32) -> u32 = dense.padded>(y: []mut u32) {
      var words: [dense.N]dense.Word;
      let pair = dense.Pair<dense.Word> { a: len(words), b: N };
      y[0] = dense.first(pair) + local(pair);
      y[1] = F(dense.shared_name());
      y[2] = u32(K == dense.Kind.High);
    }
    import "dense.kc" as dense;""")
    assert list(module) == ["k"]
    assert run(module.k, 3) == [103, 42, 0]
    assert run(module["k<dense.Kind.High,dense.padded>"], 3) == [103, 42, 1]
    assert run(module.k.specialize(**{"dense.N": 5}), 3) == [105, 42, 0]


def test_steps_from_an_import(load):
    module = load("""
    import "dense.kc" as dense;
    @internal @grid(1) kernel fill<V: u32>(y: []mut u32) { y[0] += V; }
    recipe r(y: []mut u32) { dense.both(y); dense.fill<7>(y[2..]); fill<7>(y); }""")
    assert run(module.r, 4) == [10, 40, 7, 7]


def test_private_names_do_not_collide(load):
    module = load("""
    import "dense.kc";
    @grid(1) private kernel k(y: []mut u32) {
      y[0] = shared_name();
      y[1] = u32(length(f32x2(3, 4)));
    }""")
    assert run(module.k, 2) == [2, 5]


def test_which_kernels_an_importer_offers(load):
    assert list(load('import "dense.kc";')) == ["fill", "both"]
    assert list(load('import "dense.kc" as dense;')) == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("const A = dense.SECRET;", "'SECRET' is private to '.*dense.kc'"),
        ('import "dense.kc"; const A = SECRET;', "'SECRET' is private to"),
        ("recipe r(y: []mut u32) { dense.hidden(y); }", "'hidden' is private to"),
        ('import "dense.kc"; recipe r(y: []mut u32) { hidden(y); }', "'hidden' is private to"),
        ("const A = padded(1);", "unknown name 'padded'; did you mean 'dense.padded'"),
        ("const A = dense.paded(1);", "'dense.kc' has no 'paded'; did you mean 'dense.padded'"),
        ("const A = dense;", "'dense' names an import; write 'dense.name'"),
        ("type A = inner.Word;", "no file is imported 'as inner'"),
        ("fn dense() {}", "'dense' is already declared"),
        ('import "base.kc" as dense;', "'dense' is already declared"),
        ('private import "base.kc";', "an import cannot be private"),
        ("@grid(dense.N) kernel k(dense: u32) {}", "names both an import and a parameter"),
    ],
)
def test_errors(load, source, message):
    with pytest.raises(kernelc.Error, match=message):
        load('import "dense.kc" as dense;\n' + source)


def test_newer_words_are_still_names(load):
    module = load("""
    struct inout { match: u32, x: u32 }
    type f32x3 = u32;
    type private = inout;
    const as = 1;
    fn cross(enum: inout, mat: private) -> f32x3 { return enum.match * mat.x; }
    fn length(sign: u32) -> u32 { return sign + as; }
    fn switch(y: []mut u32) -> []mut u32 { y[3] += 5; return y; }
    fn match(y: []mut u32) { switch(y); switch(y)[4] = 6; }
    @grid(1) kernel enum(y: []mut u32) {
      match(y);
      var match = inout { match: 2, x: 3 };
      match = inout { match: match.x, x: 4 };
      match.x += 1;
      let (mat, where) = (cross(match, match), 20);
      if mat < 20 { y[0] = length(mat); }
      var switch: [2]u32;
      switch[as] = u32(2--3);
      y[1] = switch[1];
      for as in 0..3 { y[2] += as; }
    }""")
    assert run(module["enum"], 5) == [16, 5, 3, 10, 6]
