"""Source as editors and generators write it: encodings, imports, instances, and the limits."""

import pytest

from harness import kernelc

pytestmark = pytest.mark.compiler


def compile_text(cli, tmp_path, text, *arguments, status=0):
    (tmp_path / "k.kc").write_bytes(text if isinstance(text, bytes) else text.encode())
    return cli("compile", "k.kc", "--emit", "ir", *arguments, status=status)


def kernel(body):
    return f"kernel k(y: []mut u32, n: u32) {{ {body} }}"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_caret_is_under_the_fault(cli, tmp_path, newline):
    lines = ["\ufeff// größe", "kernel k(y: []mut u32) {", "\t/* é */ y[0] = nope;", "}"]
    result = compile_text(cli, tmp_path, newline.join(lines), status=1)
    assert "k.kc:3:18: error: unknown name 'nope'\n" in result.stderr
    assert "\n\t/* é */ y[0] = nope;\n\t               ^" in result.stderr


def test_utf16_is_named(cli, tmp_path):
    assert "UTF-16" in compile_text(cli, tmp_path, kernel("").encode("utf-16"), status=1).stderr


def test_an_excerpt_is_short_and_inert(cli, tmp_path):
    text = kernel("y[0] = 1; " * 500 + "/* \x1b[2J */ y[0] = nope; " + "y[0] = 1; " * 500)
    errors = compile_text(cli, tmp_path, text, status=1).stderr
    assert "y[0] = nope" in errors
    assert len(errors) < 500
    assert "\x1b" not in errors


def test_imports(cli, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "other").mkdir()
    files = {
        "sub/a.kc": 'import "b.kc"; import "../k.kc"; const SAME = 1;'
        "fn a() -> u32 { return B + SAME; }",
        "sub/b.kc": 'import "./a.kc"; const B = 40; const SAME = 2;',
        "other/c.kc": "fn c() -> u32 { return min(u32(100), 200); }",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    head = 'import "sub/a.kc"; import "sub/b.kc"; import "c.kc"; fn min() {}\n'
    ir = compile_text(cli, tmp_path, head + kernel("y[0] = a() + c();"), "-I", "other").stdout
    assert "arith.constant 141 " in ir
    errors = compile_text(
        cli, tmp_path, head + kernel("y[0] = SAME;"), "-I", "other", status=1
    ).stderr
    assert "'SAME' is declared in both 'sub/a.kc' and 'sub/b.kc'" in errors
    errors = compile_text(cli, tmp_path, 'import "std/nope.kc";', status=1).stderr
    assert "no standard file 'std/nope.kc'; there are" in errors


def chain(template, count, last):
    return "".join(template.format(i=i, next=i + 1) for i in range(count)) + last.format(i=count)


PAST_A_LIMIT = {
    "size": (lambda: "//" + "x" * (1 << 20), "1 MiB"),
    "parentheses": (lambda: kernel("y[0] = " + "(" * 100_000), "limit of 200"),
    "prefixes": (lambda: kernel("y[0] = " + "~" * 100_000), "limit of 200"),
    "suffixes": (lambda: kernel("y" + "[0..]" * 100_000), "limit of 200"),
    "blocks": (lambda: kernel("{" * 100_000), "limit of 200"),
    "else": (lambda: kernel("if n > 0 {} else " * 10_000 + "{}"), "limit of 200"),
    "generics": (lambda: kernel("var a: " + "bits<[1]" * 100_000), "limit of 200"),
    "digits": (lambda: kernel("let a = 0." + "1" * 100_000 + ";"), "limit of 1100"),
    "constants": (
        lambda: chain("const C{i} = C{next};", 10_000, "const C{i} = 1;") + kernel("y[0] = C0;"),
        "limit of 600",
    ),
    "literals": (lambda: kernel("y[0] = 1" + " + 1" * 10_000 + ";"), "limit of 600"),
    "descent": (
        lambda: "fn f<N: u32>() { f<N + 1>(); }" + kernel("f<0>();"),
        "limit of 64",
    ),
    "doubling": (
        lambda: (
            chain("fn f{i}(n: u32) -> u32 {{ return f{next}(n) ^ f{next}(n + 1); }}", 40, "")
            + "fn f40(n: u32) -> u32 { return n; }"
            + kernel("y[0] = f0(n);")
        ),
        "limit of 200000",
    ),
    "fields": (
        lambda: chain("struct S{i} {{ a: S{next}, b: S{next} }}", 20, "struct S{i} {{ a: u8 }}"),
        "limit of 4096",
    ),
    "type": (lambda: kernel("var a: " + "[1]" * 40 + "u8;"), "limit of 32"),
    "launch": (lambda: "@grid(n" + " + n" * 100 + ")" + kernel(""), "nested 48 deep"),
    "print": (lambda: kernel("var a: [65]u32; print(a);"), "limit of 64"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_limit_is_named(cli, tmp_path, name):
    make, limit = PAST_A_LIMIT[name]
    assert limit in compile_text(cli, tmp_path, make(), status=1).stderr


def test_errors_stop_at_twenty(cli, tmp_path):
    errors = compile_text(cli, tmp_path, kernel("y[0] = nope;\n" * 100), status=1).stderr
    assert errors.count("error:") == 20


def test_long_is_not_deep(cli, tmp_path):
    table = "const T = [" + ", ".join(map(str, range(20_000))) + "];"
    shared = chain("const C{i} = C{next} + C{next};", 30, "const C{i} = 1;")
    body = "y[0] = n" + " * n" * 5000 + "; y[1] = u32(T[n]) + C0;"
    ir = compile_text(cli, tmp_path, table + shared + kernel(body)).stdout
    assert ir.count("arith.muli") == 5000
    assert f"arith.constant {2**30} " in ir


def test_argument_types_deduce_generics():
    module = kernelc.compile("""
        kernel k<T, N: u32, S = f16>(a: []vec<T, N>, b: []mut T, c: []S) {}""")
    ir = module.k.specialize("u8x4", None, None).compile("ptx", emit="ir")
    assert b'instance = "k<u8,4,f16>"' in ir
    ir = module.k.specialize("u8x2", None, "Host{a:u8,b:f32}").compile("ptx", emit="ir")
    assert b'instance = "k<u8,2,Host{a:u8,b:f32}>"' in ir
    with pytest.raises(kernelc.ArgumentError, match=r"'b'.* f32, but 'a' holds u8x4.* on T"):
        module.k.specialize("u8x4", "f32", None).compile("ptx", emit="ir")
