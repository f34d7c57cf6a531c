"""3-vectors, named lanes, matrices, tuples, inout, enums, generic structs and richer constants."""

import zlib

import numpy as np
import pytest

from harness import Out, assert_bits

N = 37
F = np.float32


def floats(rng, *shape):
    return rng.uniform(-4, 4, shape).astype(F)


def each(runner, body, x, width, out="f32", declarations="", **options):
    """Runs `body` for each row `x` of an array. It returns an array of `width` values."""
    lane = {"f": "f", "u": "u", "i": "i"}[x.dtype.kind] + str(8 * x.itemsize)
    source = f"""
    {declarations}
    fn body(x: [{x.shape[1]}]{lane}) -> [{width}]{out} {{ {body} }}
    @grid(len(y) / {width}) kernel k(x: []{lane}, y: []mut {out}) {{
      view<[{width}]{out}>(y)[global_id(0)] = body(view<[{x.shape[1]}]{lane}>(x)[global_id(0)]);
    }}"""
    y = runner.run(source, "k", x.reshape(-1), Out(out, len(x) * width), **options)
    return y.reshape(-1, width)


def dot(a, b):
    products = a * b
    return (products[:, 0] + products[:, 1] + products[:, 2])[:, None]


def test_3_vectors_in_buffers_parameters_and_fields(runner, rng):
    source = """
    struct Body { tag: u8, at: f32x3, tint: u8x3, mass: f32 }
    static_assert(size_of<Body>() == 24 && size_of<[2]f16x3>() == 12);
    const SHIFTS = [f32x3(1, 2, 3), f32x3(4)];
    @noinline fn turn(v: f32x3, by: f32) -> f32x3 { return v.yzx * by; }
    kernel k(y: []mut f32x3, x: []f32x3, bytes: []u8, scale: f32x3) {
      let i = global_id(0);
      let body = view<Body>(bytes)[i];
      y[i] = turn(x[i] * scale, body.mass) + body.at + f32x3(body.tint) + SHIFTS[i % 2];
    }"""
    layout = np.dtype([("tag", "u1"), ("at", "3f4"), ("tint", "3u1"), ("mass", "f4")], align=True)
    bodies = np.zeros(N, layout)
    for name in layout.names:
        bodies[name] = rng.integers(0, 200, bodies[name].shape)
    x = floats(rng, N, 3)
    triples = runner.device.upload(x.reshape(-1)).view("f32x3")
    y = runner.device.allocate("f32x3", N)
    raw = runner.device.upload(bodies.view(np.uint8))
    runner.launch(source, "k", y, triples, raw, (2, 0.5, -1), fp="exact")
    turned = (x * F([2, 0.5, -1]))[:, [1, 2, 0]] * bodies["mass"][:, None]
    shifts = F([[1, 2, 3], [4, 4, 4]])[np.arange(N) % 2]
    assert_bits(y.download().reshape(N, 3), turned + bodies["at"] + bodies["tint"] + shifts)


def test_3_vectors_lane_by_lane(runner, rng):
    body = """
    let a = i32x3(x[0], x[1], x[2]);
    let index = x[3];
    var v = a;
    v[index] = 99;
    var total = i32x3(0);
    for turn in 0..u32(index + 1) {
      if turn == 3 { break; }
      if a[turn] > 0 { total += a; } else { total.y -= 1; }
    }
    let picked = swizzle(a, i32x3(index, 2, index - 1));
    let wide = shuffle(a, v, [5, 0, 3, 1]);
    let chosen = select(a > v.zxy, a << 2, -a);
    let bits = bitcast<i32x3>(f32x3(a));
    return [a[index], v.x, v.y, v.z, total.x, total.y, total.z, picked.x, picked.y, picked.z,
            wide.x, wide.z, chosen.x, chosen.y, chosen.z, bits.y, i32(any(a > 50)), i32(all(a > 0)),
            i32(bitmask(a)), sum(a), dot(a, v), max_lane(a), min_lane(wide)];"""
    x = rng.integers(-99, 99, (N, 4), np.int32)
    x[:, 3] = np.arange(N) % 6 - 1

    def expected(a, index):
        def at(i):
            return a[i] if 0 <= i < 3 else 0

        v = np.where(np.arange(3) == index, 99, a)
        total = np.zeros(3, int)
        for turn in range(min(index + 1, 3)):
            total += a if a[turn] > 0 else [0, -1, 0]
        chosen = np.where(a > v[[2, 0, 1]], a * 4, -a)
        moved = [at(index), a[2], at(index - 1), v[2], v[0], *chosen, F(a[1]).view(np.int32)]
        flags = [any(a > 50), all(a > 0), (a < 0) @ [1, 2, 4]]
        folded = [sum(a), a @ v, max(a), min(v[2], a[0], v[0], a[1])]
        return [at(index), *v, *total, *moved, *flags, *folded]

    assert_bits(each(runner, body, x, 23, "i32"), [expected(row[:3], row[3]) for row in x])


def test_narrow_3_vectors_wrap_at_their_lanes(runner, rng):
    body = """
    let a = u8x3(x[0], x[1], x[2]);
    let b = u8x3(x[3], x[4], x[5]);
    let wide = i16x3(a) * 200;
    let parts = [(a * b + 7) >> 1, add_sat(a, b), a / b, rotl(a, 3), avg_round(a, b), popcount(a),
                 u8x3(q15_mul(wide, i16x3(b) << 7) >> 4), u8x3(f16x3(a) * 0.5),
                 u8x3(dot(a, b) >> 10)];
    return view<[27]u8>(parts)[0];"""
    x = rng.integers(1, 256, (N, 6), np.uint8)
    a, b = x[:, :3].astype(int), x[:, 3:].astype(int)
    parts = [(a * b + 7) % 256 >> 1, np.minimum(a + b, 255), a // b, a << 3 | a >> 5]
    parts += [(a + b + 1) // 2, np.bitwise_count(x[:, :3])]
    parts += [((a * 200).astype(np.int16) * (b << 7) + 0x4000) >> 19, a // 2]
    parts += [np.repeat(dot(a, b) >> 10, 3, axis=1)]
    assert_bits(each(runner, body, x, 27, "u8"), np.hstack(parts).astype(np.uint8))


def test_named_lanes_touch_only_those_lanes(runner, rng):
    source = """
    struct Pair { tag: f32, v: f32x3 }
    @grid(len(y) / 4) kernel k(x: []f32, y: []mut f32) {
      let i = global_id(0);
      var v = view<f32x4>(x)[i];
      v.wx = v.xw;
      v.yz += f32x2(1, 2);
      var p = Pair { tag: 0, v: v.wzy };
      p.v.zx *= 2;
      let out = view<f32x4>(y);
      out[i].zx = f32x4(p.v.xy, v.x, 1).xz;
      out[i].w -= f32x4(0, p.v).w;
    }"""
    x, y = floats(rng, 2, N, 4)
    result = runner.run(source, "k", x.reshape(-1), y.reshape(-1).copy(), fp="exact")
    y[:, 2], y[:, 0] = x[:, 0] * 2, x[:, 3]
    y[:, 3] -= (x[:, 1] + 1) * 2
    assert_bits(result.reshape(N, 4), y)


def product(a, b):
    """Of stacks of matrices, with the terms added from the first to the last."""
    total = a[:, :, :1] * b[:, :1, :]
    for k in range(1, a.shape[2]):
        total = total + a[:, :, k : k + 1] * b[:, k : k + 1, :]
    return total


@pytest.mark.parametrize(("rows", "depth", "columns"), [(3, 3, 3), (2, 4, 3)])
def test_matrices(runner, rng, rows, depth, columns):
    declarations = f"""
    type A = mat<f32, {rows}, {depth}>;
    type B = mat<f32, {depth}, {columns}>;
    fn twice<T, R: u32, C: u32>(m: mat<T, R, C>) -> mat<T, R, C> {{ return m + m; }}"""
    size = rows * columns
    body = f"""
    let a = A({", ".join(f"x[{i}]" for i in range(rows * depth))});
    let b = view<B>(x[16..])[0];
    var c = a * b;
    c *= 0.5;
    c = twice(c) - 3 * -c;
    c[1].y = 7;
    var y: [{2 * size + rows + columns}]f32;
    view<mat<f32, {rows}, {columns}>>(y)[0] = c;
    view<mat<f32, {columns}, {rows}>>(y[{size}..])[0] = transposed(c);
    view<vec<f32, {rows}>>(y[{2 * size}..])[0] = a * b[u32(x[0] > 0)];
    view<vec<f32, {columns}>>(y[{2 * size + rows}..])[0] = b[0] * b;
    return y;"""
    x = floats(rng, N, 32)
    a = x[:, : rows * depth].reshape(N, depth, rows).mT
    b = x[:, 16 : 16 + depth * columns].reshape(N, columns, depth).mT
    c = product(a, b) * F(0.5)
    c = (c + c) - 3 * -c
    c[:, 1, 1] = 7
    column = b[np.arange(N), :, (x[:, 0] > 0).astype(int)]
    parts = [c.mT, c, product(a, column[:, :, None]), product(b[:, :, :1].mT, b)]
    expected = np.hstack([part.reshape(N, -1) for part in parts])
    y = each(runner, body, x, expected.shape[1], declarations=declarations, fp="exact")
    assert_bits(y, expected)


def test_formulas(runner, rng):
    body = """
    let a = f32x3(x[0], x[1], x[2]);
    let b = f32x3(x[3], x[4], x[5]);
    let parts = [cross(a, b), normalize(a), reflect(a, b), mix(a, b, x[0]), smoothstep(-1, b, a),
                 fract(a), sign(f32x3(a.xy, -0.0)), f32x3(length(a), distance(a, b), sum(a))];
    return view<[24]f32>(parts)[0];"""
    x = floats(rng, N, 6)
    a, b = x[:, :3], x[:, 3:]
    t = np.clip((a + 1) / (b + 1), 0, 1)
    parts = [a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]]
    parts += [a * (1 / np.sqrt(dot(a, a))), a - 2 * dot(a, b) * b]
    parts += [a * (1 - x[:, :1]) + b * x[:, :1], t * t * (3 - 2 * t), a - np.floor(a)]
    parts += [np.sign(a[:, :2]), np.full((N, 1), -0.0, F)]
    parts += [np.sqrt(dot(a, a)), np.sqrt(dot(a - b, a - b)), dot(a, F(1))]
    assert_bits(each(runner, body, x, 24, fp="exact"), np.hstack(parts))


def test_ceil_div_and_sign_of_integers(runner):
    values = [0, 1, -1, 7, -7, 2, -2, 2**31 - 1, -(2**31)]
    x = np.int32([[a, b] for a in values for b in values])
    body = "return [ceil_div(x[0], x[1]), i32(ceil_div(u32(x[0]), u32(x[1]))), sign(x[0])];"

    def up(a, b):
        return -(-a // b) if b else a

    expected = [[up(a, b), up(a % 2**32, b % 2**32), np.sign(a)] for a, b in x.tolist()]
    assert_bits(each(runner, body, x, 3, "i32"), np.int64(expected).astype(np.int32))


def test_inout(runner, rng):
    declarations = """
    struct Counter { count: u32, last: u32x3 }
    fn next(state: inout u32) -> u32 { state = state * 5 + 1; return state >> 4; }
    fn swap<T>(a: inout T, b: inout T) { (a, b) = (b, a); }
    fn halve_until_odd(n: inout u32, steps: inout u32) {
      for turn in 0..32 {
        if n % 2 == 1 { return; }
        n /= 2;
        steps += 1;
      }
    }
    fn tick(counter: inout Counter) { counter.last.y = next(counter.count); }"""
    body = """
    var s = x[0];
    let order = s + next(s) + s;
    var turns: u32 = 0;
    while next(s) % 4 != 0 { turns += 1; }
    let either = x[1] % 2 == 0 || next(s) % 2 == 0;
    let side = if x[1] % 3 == 0 { next(s) } else { 0 };
    var v = u32x4(x[1], 0, x[2], 9);
    halve_until_odd(v.x, v.y);
    v.z = next(v.w);
    var counter = Counter { count: x[2], last: u32x3(1) };
    for turn in 0..x[1] % 3 { tick(counter); }
    var y = [order, turns, u32(either), side, s, v.x, v.y, v.z, v.w, counter.count, counter.last.y];
    swap(y[0], y[1]);
    halve_until_odd(y[x[2] % 11], turns);
    return y;"""
    x = rng.integers(1, 1 << 16, (N, 3), np.uint32)

    def odd(n):
        steps = (n & -n).bit_length() - 1 if n else 32
        return n >> steps, steps

    def expected(first, b, c):
        state = [first]

        def advance():
            state[0] = (state[0] * 5 + 1) % 2**32
            return state[0] >> 4

        order = first + advance() + state[0]
        turns = 0
        while advance() % 4:
            turns += 1
        either = b % 2 == 0 or advance() % 2 == 0
        y = [turns, order, int(either), advance() if b % 3 == 0 else 0, state[0], *odd(b), 2, 46]
        state[0], last = c, 1
        for _ in range(b % 3):
            last = advance()
        y += [state[0], last]
        y[c % 11] = odd(y[c % 11])[0]
        return y

    y = each(runner, body, x, 11, "u32", declarations)
    assert_bits(y, [expected(*row) for row in x.tolist()])


def test_assignment_to_a_tuple_of_places(runner, rng):
    body = """
    var a = x;
    var i = x[0] % 4;
    (i, a[i], _) = (a[i], 77, 5);
    var pair = (a[1], a[2]);
    (pair[1], pair[0]) = pair;
    ((a[1], a[2]), a[3]) = (pair, i);
    return a;"""
    x = rng.integers(0, 50, (N, 4), np.uint32)
    a = x.copy()
    a[np.arange(N), x[:, 0] % 4] = 77
    expected = np.stack([a[:, 0], a[:, 2], a[:, 1], x[np.arange(N), x[:, 0] % 4]], axis=1)
    assert_bits(each(runner, body, x, 4, "u32"), expected)


def test_enums_and_match(runner):
    squares = " ".join(f"{n} => {{ square = {n * n}; }}" for n in range(-3, 17))
    source = f"""
    enum Kind {{ Skip, Add, Stop, Double }}
    @noinline fn flip(kind: Kind) -> Kind {{ return select(kind == Kind.Add, Kind.Stop, kind); }}
    fn run(program: []Kind) -> u32 {{
      var total: u32 = 1;
      for i in 0..len(program) {{
        match program[i] {{
          Kind.Skip => {{ continue; }}
          Kind.Stop => {{ if total > 9 {{ return 0; }} break; }}
          Kind.Add, Kind.Double => {{
            total += if program[i] == Kind.Add {{ 3 }} else {{ total }};
          }}
        }}
        total += 1;
      }}
      return total;
    }}
    @grid(len(y) / 3) @require(chosen != Kind.Skip)
    kernel k<LAST: Kind = Kind.Double>(x: []Kind, y: []mut u32, chosen: Kind) {{
      let i = global_id(0);
      var square: u32;
      match i32(i) - 5 {{ {squares} _ => {{ square = u32(LAST); }} }}
      y[3 * i] = run(x[i..i + 5]);
      y[3 * i + 1] = square;
      y[3 * i + 2] = u32(flip(Kind(i % 3))) + u32(x[i] == chosen);
    }}"""
    x = np.uint32([1, 3, 0, 3, 2, 1, 2, 7, 0, 1, 1, 1, 2] * 3)

    def run(program):
        total = 1
        for kind in program:
            if kind == 2:
                return 0 if total > 9 else total
            # The last arm takes a number that is no case.
            total += 0 if kind == 0 else 4 if kind == 1 else total + 1
        return total

    expected = [
        [run(x[i : i + 5]), (i - 5) ** 2 if 2 <= i < 22 else 3, [0, 2, 2][i % 3] + (x[i] == 3)]
        for i in range(N)
    ]
    assert_bits(runner.run(source, "k", x, Out("u32", 3 * N), 3).reshape(N, 3), expected)


def test_if_expressions(runner):
    declarations = """
    struct Span { first: u32, count: u32 }
    const LIMIT = if size_of<Span>() > 8 { 1 } else if true { 7 } else { 2.0 };
    fn count(calls: inout u32) -> u32 { calls += 1; return calls; }"""
    body = """
    let n = x[0];
    var calls: u32 = 0;
    let wide: u64 = if n < 3 { 1 << (40 + count(calls)) } else if n < 9 { 5000000000 } else { 2 };
    let (a, b): (u64, f32) = if n % 2 == 0 { (1 << 33, f32(n)) } else { (5, LIMIT / 2) };
    let span = if n > 4 { Span { first: n, count: count(calls) } }
               else { Span { first: 0, count: 9 } };
    var ones: [70]u32;
    ones[n] = 1;
    var twos = ones;
    twos[69] = 2;
    let long = if n % 3 == 0 { ones } else { twos };
    return [u32(wide >> 20), u32(a >> 3), u32(b * 2), span.first + span.count, long[69], calls];"""

    def expected(n):
        wide = 1 << 41 if n < 3 else 5000000000 if n < 9 else 2
        a, b = (1 << 33, 2 * n) if n % 2 == 0 else (5, 7)
        return [wide >> 20, a >> 3, b, n + 1 if n > 4 else 9, 2 * (n % 3 != 0), n < 3 or n > 4]

    x = np.arange(N, dtype=np.uint32)[:, None]
    assert_bits(each(runner, body, x, 6, "u32", declarations), [expected(n) for n in range(N)])


def test_generic_structs(runner, rng):
    source = """
    struct Pair<T, N: u32 = 2> { key: T, values: [N]T }
    struct Tagged<P> { tag: u8, pair: P }
    fn total<T, N: u32>(tagged: Tagged<Pair<T, N>>) -> T {
      var result = tagged.pair.key;
      for i in 0..N { result += tagged.pair.values[i]; }
      return result + T(tagged.tag);
    }
    kernel k<T>(y: []mut T, x: []Pair<T>) {
      let p = x[global_id(0)];
      let longer = Pair { key: 1, values: [p.key, p.key, p.values[1]] };
      y[global_id(0)] = total(Tagged { tag: 3, pair: p })
                      * total(Tagged<Pair<T, 3>> { tag: 0, pair: longer });
    }"""
    x = rng.integers(0, 99, (N, 3), np.uint32)
    pairs = runner.device.upload(x.reshape(-1)).view("Pair<u32, 2>{key:u32,values:[2]u32}")
    assert pairs.type == "Pair<u32,2>{key:u32,values:[2]u32}"
    expected = (x.sum(axis=1) + 3) * (1 + 2 * x[:, 0] + x[:, 2])
    assert_bits(runner.run(source, "k", Out("u32", N), pairs), expected.astype(np.uint32))


def test_a_table_from_loops(runner, rng):
    declarations = """
    fn crc_table() -> [256]u32 {
      var table: [256]u32;
      for byte in 0..256 {
        var (crc, left) = (byte, 8);
        while true {
          crc = if crc & 1 == 1 { crc >> 1 ^ 0xEDB88320 } else { crc >> 1 };
          left -= 1;
          if left == 0 { break; }
        }
        table[byte] = crc;
      }
      return table;
    }
    const CRC = crc_table();"""
    body = """
    var crc: u32 = 0xFFFFFFFF;
    for i in 0..len(x) { crc = CRC[(crc ^ x[i]) & 255] ^ crc >> 8; }
    return [~crc];"""
    x = rng.integers(0, 256, (N, 12), np.uint8)
    assert_bits(each(runner, body, x, 1, "u32", declarations), [[zlib.crc32(row)] for row in x])


def test_constant_math_has_the_bits_of_exact(runner):
    source = """
    fn twiddle<N: u32>(i: u32) -> f32x2 {
      let angle = f32(i) * (-6.283185307179586 / f32(N));
      return f32x2(cos(angle), sin(angle));
    }
    fn twiddles<N: u32>() -> [N]f32x2 {
      var table: [N]f32x2;
      for i in 0..N { table[i] = twiddle<N>(i); }
      return table;
    }
    @fp(exact) kernel k<N: u32>(y: []mut f32x4) {
      const TWIDDLES = twiddles<N>();
      y[global_id(0)] = f32x4(TWIDDLES[global_id(0)], twiddle<N>(global_id(0)));
    }"""
    # Mesa's software drivers take minutes to compile a table of thousands of words.
    count = 1024 if runner.name in ("ref", "cpu", "cuda") else 32
    y = runner.run(source, "k", Out("f32x4", count), N=count).reshape(-1, 4)
    assert_bits(y[:, :2], y[:, 2:])
    angles = (np.arange(count, dtype=F) * F(-2 * np.pi / count)).astype(float)
    np.testing.assert_allclose(y[:, 0] + 1j * y[:, 1], np.exp(1j * angles), atol=2e-7)


def test_group_operations_on_values(runner, rng):
    source = """
    enum Side { Left, Right }
    @group(64) @grid(4) kernel k(x: []f32, y: []mut f32) {
      let v = view<f32x3>(x)[global_id(0)];
      let (best, at) = group_argmax(v.x, 1000 - local_id(0));
      let (other, side) = subgroup_shuffle_xor((v.yzy, Side(local_id(0) % 2)), 1);
      var most = f32x3(0);
      match Side(group_id(0) % 2) {
        Side.Left => { most = group_max(v.zyz); }
        Side.Right => { barrier(); }
      }
      view<f32x8>(y)[global_id(0)] = f32x8(best, at, other, u32(side), most.xy);
    }"""
    x = rng.integers(-9, 9, (4, 64, 3)).astype(F)
    x[1, ::2, 0] = x[2, :, 0] = np.nan
    y = runner.run(source, "k", x.reshape(-1), Out("f32", 256 * 8)).reshape(4, 64, 8)
    expected = np.zeros_like(y)
    expected[..., 0] = np.fmax.reduce(x[..., 0], axis=1, keepdims=True)
    expected[..., 1] = 937 + np.nan_to_num(x[:, ::-1, 0], nan=-99).argmax(axis=1, keepdims=True)
    expected[..., 2:5] = x[:, np.arange(64) ^ 1][..., [1, 2, 1]]
    expected[..., 5] = 1 - np.arange(64) % 2
    expected[::2, :, 6:] = x[::2].max(axis=1, keepdims=True)[..., [2, 1]]
    assert_bits(y, expected, any_nan=True)


SPHERES = [
    ((0, -1000, 0), 1000, (0.5, 0.5, 0.5), "matte"),
    ((-2.2, 1, 0), 1, (0.8, 0.2, 0.1), "chequer"),
    ((0, 1, 0), 1, (1, 1, 1), "glass"),
    ((2.2, 1, 0), 1, (0.8, 0.7, 0.4), "metal"),
    ((1, 0.35, 1.8), 0.35, (0.1, 0.3, 0.8), "matte"),
    ((-1, 0.3, 2), 0.3, (6, 5, 3), "light"),
]


def unit(v):
    return v / np.sqrt(v @ v)


def frame(forward, up):
    right = unit(np.cross(forward, up))
    return np.stack([right, np.cross(right, forward), forward], axis=1)


def pcg(state):
    while True:
        state = (state * 747796405 + 2891336453) % 2**32
        word = (state >> ((state >> 28) + 4) ^ state) * 277803737 % 2**32
        yield ((word >> 22 ^ word) >> 8) / 2**24


def trace(origin, direction, random):
    throughput = np.ones(3)
    for _ in range(8):
        hits = []
        for sphere in SPHERES:
            offset = origin - sphere[0]
            b = offset @ direction
            if (square := b * b - offset @ offset + sphere[1] ** 2) >= 0:
                hits += [(t, sphere) for t in (-b - square**0.5, -b + square**0.5) if t >= 0.002]
        if not hits:
            return throughput * (1 - (0.5 + 0.5 * direction[1]) * np.array([0.6, 0.4, 0]))
        t, (centre, _, colour, material) = min(hits)
        origin = origin + t * direction
        normal = unit(origin - centre)
        cosine = direction @ normal
        mirrored = direction - 2 * cosine * normal
        if material == "light":
            return throughput * colour
        if material == "metal":
            direction = mirrored
        elif material == "glass":
            ratio = 1 / 1.5 if cosine < 0 else 1.5
            k = 1 - ratio**2 * (1 - cosine**2)
            reflects = k < 0 or next(random) < 0.04 + 0.96 * (1 - abs(cosine)) ** 5
            bent = ratio * (direction - cosine * normal) + np.sign(cosine) * abs(k) ** 0.5 * normal
            direction = mirrored if reflects else bent
        else:
            angles = np.array([np.arctan2(normal[2], normal[0]), np.arccos(normal[1])])
            if material == "chequer" and np.floor(angles * 6 / np.pi).sum() % 2 == 0:
                colour = 0.9
            angle, r = 2 * np.pi * next(random), next(random)
            local = [np.cos(angle) * r**0.5, np.sin(angle) * r**0.5, (1 - r) ** 0.5]
            direction = frame(normal, [0, 1, 0] if abs(normal[0]) > 0.5 else [1, 0, 0]) @ local
        throughput = throughput * colour
    return np.zeros(3)


def test_the_path_tracer(runner):
    height, width = 12, 20
    image = runner.device.allocate("u8x4", height * width).reshape(height, width)
    runner.launch("pathtracer.kc", "pathtrace", image, 1)
    eye = np.array([0, 2, 7])
    camera = frame(unit([0, 0.8, 0] - eye), [0, 1, 0])
    expected = np.full((height, width, 4), 255.0)
    for row, column in np.ndindex(height, width):
        random = pcg((row * width + column) * 2654435761)
        at = np.array([column + next(random) - width / 2, height / 2 - row - next(random)])
        direction = unit(camera @ [*(at * 2 * np.tan(0.3) / height), 1])
        expected[row, column, :3] = np.minimum(trace(eye, direction, random), 1) ** (1 / 2.2) * 255
    errors = np.abs(image.download().reshape(expected.shape) - expected).max(axis=2)
    # A path that grazes an edge may go another way in f32 than in f64.
    assert (errors < 2).mean() > 0.95
