"""A name means what its own file says, whatever other files and generic parameters are called."""

import numpy as np
import pytest

from harness import kernelc

pytestmark = pytest.mark.compiler

LIBRARY = """
const N = 1000;
type T = u16;
fn theirs() -> u32 { return N + size_of<T>(); }
fn step_up(a: u32) -> u32 { return a + 1; }
@internal kernel apply<F: fn(u32) -> u32>(y: []mut u32) { y[0] = F(y[0]); }
recipe twice<F: fn(u32) -> u32 = step_up>(y: []mut u32) { apply<F>(y); apply<step_up>(y); }
"""


@pytest.fixture
def run(tmp_path):
    def run(source, name, *inputs, defines=None, outputs=1):
        (tmp_path / "library.kc").write_text(LIBRARY)
        (tmp_path / "main.kc").write_text('import "library.kc";\n' + source)
        y = np.ones(outputs, np.uint32)
        kernel = kernelc.load(tmp_path / "main.kc")[name].specialize(**defines or {})
        kernel(*inputs, y, device=kernelc.Device("ref"))
        return y.tolist()

    return run


@pytest.mark.parametrize(
    ("name", "defines"),
    [("k<f8e4m3,4>", {}), ("k", {"T": "f8e4m3", "N": 4}), ("k<_,4>", {"T": "u8"})],
)
@pytest.mark.parametrize("declaration", ["kernel", "recipe"])
def test_generic_arguments_leave_constants_alone(run, declaration, name, defines):
    source = """
    const N = 20;
    fn own() -> u32 { return N; }
    fn fill<T, N: u32>(y: []mut u32) {
      y[0] = N; y[1] = size_of<T>(); y[2] = own(); y[3] = theirs();
    }
    @internal kernel part<T, N: u32>(y: []mut u32) { if global_id(0) == 0 { fill<T, N>(y); } }
    """
    body = (
        "part<T, N>(y);" if declaration == "recipe" else "if global_id(0) == 0 { fill<T, N>(y); }"
    )
    source += f"{declaration} k<T = f64, N: u32 = 1>(y: []mut u32) {{ {body} }}"
    assert run(source, name, defines=defines, outputs=4) == [4, 1, 20, 1002]


def test_a_definition_replaces_the_constant_that_the_main_file_sees(run):
    body = "@grid(1) kernel k(y: []mut u32) { y[0] = N; y[1] = theirs(); }"
    assert run("const N = 20;" + body, "k", defines={"N": 5}, outputs=2) == [5, 1002]
    assert run(body, "k", defines={"N": 5}, outputs=2) == [5, 7]


def test_an_array_type_in_an_instance_name_may_compute_its_length(run):
    source = "const M = 3; @grid(1) kernel k<T>(y: []mut u32) { y[0] = size_of<T>(); }"
    assert run(source, "k<[M + 1]u16>") == [8]


def test_a_definition_that_two_imports_could_mean_is_refused(run, tmp_path):
    (tmp_path / "other.kc").write_text("const N = 3;")
    source = 'import "other.kc"; kernel k(y: []mut u32) { y[0] = theirs(); }'
    with pytest.raises(kernelc.CompileError, match="cannot define 'N', which is declared in both"):
        run(source, "k", defines={"N": 5})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        # The library's steps get its own step_up and its own apply.
        ("fn step_up(a: u32) -> u32 { return a * 10; } recipe k(y: []mut u32) { twice(y); }", 3),
        (
            "fn step_up(a: u32) -> u32 { return a * 10; }"
            "recipe k(y: []mut u32) { twice<step_up>(y); }",
            11,
        ),
        (
            "kernel apply<F: fn(u32) -> u32>(y: []mut u32) { y[0] = F(y[0]) * 100; }"
            "recipe k(y: []mut u32) { apply<step_up>(y); twice(y); }",
            202,
        ),
        # A function keeps the signature that it came through.
        (
            "fn far(a: u32) -> u32 { return a + 300; }"
            "recipe k<F: fn(u32) -> u8 = far>(y: []mut u32) { apply<F>(y); apply<far>(y); }",
            301 % 256 + 300,
        ),
    ],
)
def test_a_recipe_passes_functions_and_not_their_names(run, source, expected):
    assert run(source, "k") == [expected]


def test_a_recipe_passes_types_and_not_their_names(run):
    source = """
    type u8 = u64;
    @grid(1) kernel size<A>(x: []A, y: []mut u32) { y[0] = size_of<A>(); }
    recipe k<E>(x: []E, y: []mut u32) { size(x, y); }"""
    assert run(source, "k", np.uint8([0])) == [1]


def test_a_name_of_the_standard_files_is_free_for_the_user(run):
    source = """
    import "std/reduce.kc";
    fn reduce_add<T>(a: T, b: T) -> T { return a * b; }
    recipe k(x: []u32, y: []mut u32) { reduce_sum(x, y); }"""
    assert run(source, "k", np.uint32([3, 4, 5])) == [12]
