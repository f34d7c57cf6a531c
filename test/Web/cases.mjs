// What every device must do, in Node and in a page alike. Each case gets the package, a device, the
// kernels of kernels.kc on it, their bundle and the lines that they have printed.

export function equal(actual, expected, what = "values") {
  const [a, b] = [actual, expected].map((value) =>
    typeof value === "object" ? Array.from(value) : [value],
  );
  if (a.length !== b.length) throw new Error(`${what}: ${a.length} of them, not ${b.length}`);
  const at = a.findIndex((value, index) => !Object.is(value, b[index]));
  if (at >= 0) throw new Error(`${what}[${at}] is ${a[at]}, not ${b[at]}`);
}

export async function fails(action, kind, pattern) {
  try {
    await action();
  } catch (error) {
    if (error.kind === kind && pattern.test(error.message)) return;
    throw new Error(`expected ${kind} ${pattern}, got ${error.kind}: ${error.message}`, {
      cause: error,
    });
  }
  throw new Error(`expected ${kind} ${pattern}, but nothing failed`);
}

export function sequence(ArrayType, length, valueOf = (index) => index) {
  return ArrayType.from({ length }, (_, index) => valueOf(index));
}

export function seeded(seed) {
  return (limit) =>
    ((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) * 2 ** -32 * limit) >>> 0;
}

export function churned(state, trips) {
  for (let trip = 0; trip < trips; trip++) {
    state = Math.imul(state, 5) + 1;
    state = (state << 7) | (state >>> 25);
  }
  return state >>> 0;
}

export const cases = {
  async "quantises a typed array"({ device, kernels }) {
    const y = device.allocate("bf16", 5);
    kernels.quantize(device.upload(Float32Array.of(2, -4, 518, NaN, Infinity)), y, 0.5);
    const bits = await y.download();
    equal(bits instanceof Uint16Array, true);
    bits[3] &= 0x7fff;
    equal(bits, [0x3f80, 0xc000, 0x4382, 0x7fc0, 0x7f80]);
  },

  async "encodes narrow floats on the host as kernels do"({ kernelc, device, kernels }) {
    // Every rounding boundary of the 8-bit types, and its neighbours.
    const words = sequence(Uint32Array, 3 << 13, (i) => (Math.floor(i / 3) << 19) + (i % 3) - 1);
    const x = new Float32Array(words.buffer).filter((value) => !Number.isNaN(value));
    for (const type of ["f16", "bf16", "f8e4m3", "f8e5m2", "f8e8m0", "f4e2m1"]) {
      const y = device.allocate(type, x.length);
      kernels.narrow(device.upload(x), y);
      const codes = await y.download();
      const at = (i) => (type === "f4e2m1" ? (codes[i >> 1] >> ((i & 1) * 4)) & 15 : codes[i]);
      equal(
        Array.from(x, (value) => kernelc.encodeFloat(type, value)),
        sequence(Array, x.length, at),
        type,
      );
    }
  },

  async "writes, copies and clears only the view"({ device }) {
    const random = seeded(1);
    const buffers = [device.allocate("u4", 1400), device.allocate("u4", 1400)];
    const models = [new Uint8Array(1400), new Uint8Array(1400)];
    const pack = (nibbles) =>
      sequence(
        Uint8Array,
        Math.ceil(nibbles.length / 2),
        (i) => nibbles[2 * i] | (nibbles[2 * i + 1] << 4),
      );
    const checks = [];
    for (let step = 0; step < 120; step++) {
      const length = random(random(2) ? 20 : 700);
      const [to, from] = [0, 1].map(() => {
        const [which, start] = [random(2), random(700) & (random(2) ? ~7 : ~0)];
        return [
          buffers[which].slice(start, start + length),
          models[which].subarray(start, start + length),
        ];
      });
      const action = random(5);
      if (action < 2) to[1].set(sequence(Uint8Array, length, () => random(16)));
      if (action < 2) to[0].write(pack(to[1]));
      else if (action < 4) to[0].copyFrom(from[0]);
      else to[0].clear();
      if (action >= 2) to[1].set(action < 4 ? from[1].slice() : new Uint8Array(length));
      for (const [view, model] of [from, [buffers[0], models[0]], [buffers[1], models[1]]]) {
        const expected = pack(model);
        checks.push(view.download().then((bytes) => equal(bytes, expected, `step ${step}`)));
      }
    }
    await Promise.all(checks);
  },

  async "runs on buffers of a few bytes, and views at odd places"({ device, kernels }) {
    for (const [start, length] of [
      [0, 0],
      [0, 1],
      [1, 2],
      [3, 3],
      [257, 70],
      [16, 64],
    ]) {
      const whole = device.upload(new Uint8Array(400).fill(9));
      const a = device.upload(sequence(Uint8Array, length + 1)).slice(1);
      kernels.add(a, a, whole.slice(start, start + length));
      const expected = (i) => (i >= start && i < start + length ? 2 * (i - start + 1) : 9);
      equal(await whole.download(), sequence(Uint8Array, 400, expected), `${start}+${length}`);
    }
  },

  async "runs in place, and on disjoint views of one buffer"({ device, kernels }) {
    const x = device.upload(sequence(Uint32Array, 1001));
    kernels.add(x, x, x);
    equal(
      await x.download(),
      sequence(Uint32Array, 1001, (i) => 2 * i),
    );

    const bytes = device.upload(Uint8Array.of(1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 0, 7));
    kernels.split(bytes.slice(0, 6).view("u16"), bytes.slice(6, 9), bytes.slice(9, 12));
    equal(await bytes.download(), [1, 2, 3, 4, 5, 6, 1, 3, 5, 2, 4, 6, 7]);
  },

  async "passes structs, 64-bit integers and narrow floats by value"({ device, kernels }) {
    const out = device.allocate("i32", 7);
    const settings = {
      flag: true,
      small: -3,
      half: 1.25,
      lanes: [5, -6],
      bytes: Uint8Array.of(1, 2, 250),
    };
    kernels.unpack.with({ grid: 1 })(out, settings, 77n << 32n, 259);
    equal(await out.download(), [1, -3, 5, -6, 250, 77, 260]);
    const lanes = Int32Array.of(8, 9).buffer;
    kernels.unpack.with({ grid: 1 })(out, { ...settings, flag: false, lanes }, 2 ** 33, -1);
    equal(await out.download(), [0, -3, 5, 9, 250, 2, -1]);
    await fails(
      () => kernels.unpack(out, { ...settings, small: 128 }, 0, 0),
      "input",
      /'settings'.small is i8.* 128/,
    );
  },

  async "covers grids of any shape"({ device, kernels }) {
    for (const grid of [
      [37, 11, 3],
      [1, 70001, 1],
      [5, 0, 2],
    ]) {
      const count = grid[0] * grid[1] * grid[2];
      const out = device.allocate("u32", count + 1);
      kernels.positions(out, ...grid);
      equal(
        await out.download(),
        sequence(Uint32Array, count + 1, (i) => (i < count ? i + 1 : 0)),
      );
    }
    const counts = device.allocate("u32", 3);
    kernels.count_groups(counts, 70000);
    const expected = new Uint32Array(3);
    for (let group = 0; group < 70000; group++) expected[group % 3] += 2 * group;
    equal(await counts.download(), expected);
  },

  async "orders writes and frees with launches"({ device, kernels }) {
    const data = sequence(Uint32Array, 20000);
    const x = device.upload(data);
    const y = device.allocate("u32", data.length);
    kernels.churn(x, 200);
    kernels.reverse(x, y);
    const first = x.download();
    x.write(data.fill(5));
    data.fill(6);
    const second = x.download();
    x.free();
    const reused = device.allocate("u32", data.length);
    const expected = sequence(Uint32Array, data.length, (i) => churned(i, 200));
    equal(await first, expected);
    equal(await second, data.fill(5));
    equal(await y.download(), expected.reverse());
    equal(
      [await reused.download(), await device.allocate("u32", data.length).download()].flatMap((a) =>
        a.some(Boolean),
      ),
      [false, false],
    );
    await fails(() => kernels.churn(x, 1), "input", /'x' has been freed/);
  },

  async "keeps more launches apart than one submission holds"({ device, kernels }) {
    const x = device.upload(Uint32Array.of(1));
    for (let launch = 0; launch < 1100; launch++) kernels.churn(x, launch % 3);
    equal(await x.download(), [churned(1, 1099)]);
  },

  async "replays graphs, which read buffers afresh"({ device, kernels }) {
    const [x, y] = [device.allocate("u32", 3), device.allocate("u32", 6)];
    const graph = device.record(() => {
      const between = device.allocate("u32", 3);
      kernels.reverse(x, between);
      kernels.increase.with({ generics: { STEP: 10 } })(between);
      y.slice(3).copyFrom(y.slice(0, 3));
      kernels.add(between, y.slice(3), y.slice(0, 3));
      kernels.increase(x);
      between.free();
    });
    equal(await y.download(), [0, 0, 0, 0, 0, 0]);
    x.write(Uint32Array.of(1, 2, 3));
    graph.launch();
    graph.launch();
    graph.free();
    equal(await y.download(), [27, 25, 23, 13, 12, 11]);
    await fails(() => graph.launch(), "input", /freed/);
    await fails(() => device.record(() => x.write(new Uint32Array(3))), "input", /being recorded/);
  },

  async "times what it runs"({ device, kernels }) {
    const x = device.allocate("u32", 20000);
    const seconds = await device.time(() => kernels.churn(x, 1000));
    equal(seconds > 0 && seconds < 600, true, `${seconds} seconds`);
    equal(await x.slice(19999).download(), [churned(0, 1000)]);
  },

  async "reports prints and failed assertions"({ device, kernels, printed }) {
    kernels.talk(device.upload(Int32Array.of(7)), 0.1);
    await device.finish();
    equal(printed, ["x is 7 of 0.1"]);
    const x = device.upload(Int32Array.of(1, -2));
    kernels.talk(x, 1);
    await fails(
      () => x.download(),
      "assertion",
      /kernels.kc:\d+:3: assertion failed.*\(1, 0, 0\): negative/,
    );
    equal(await x.download(), [1, -2]);
  },

  async "reports the prints of every turn of a recipe's loop"({ device, kernels, printed }) {
    const x = device.allocate("u32", 1);
    printed.length = 0;
    kernels.report_turns(x, 70);
    equal(await x.download(), [(70 * 69) / 2]);
    equal(
      printed.splice(0),
      sequence(Array, 70, (turn) => `turn ${turn}`),
    );
  },

  async "names what is wrong with a call"({ device, kernels }) {
    const x = device.allocate("u32", 8);
    const refusals = [
      [() => kernels.reverse(x), /takes 2 arguments \(x, y\), but was given 1/],
      [() => kernels.reverse(new Uint32Array(8), x), /'x' takes a buffer.*Uint32Array/],
      [() => kernels.reverse(x, x), /cannot run in place: 'x' overlaps 'y'/],
      [() => kernels.reverse(x.slice(0, 5), x.slice(4)), /do not overlap/],
      [() => kernels.add(x, x, device.allocate("u32", 7)), /requires len\(a\) == len\(sum\)/],
      [() => kernels.quantize(x, x, 1), /no instance.*x: u32.*holds: quantize<f32,bf16>/],
      [() => kernels.churn(x, -1), /'trips' is u32, which cannot hold -1/],
      [() => kernels.churn(x, 0.5), /cannot hold 0.5/],
      [() => kernels.churn.with({ mode: "exact" })(x, 1), /mode exact/],
      [() => kernels.churn.with({ grid: [1, -1] }), /a grid is/],
      [() => kernels.increase.with({ generics: { N: 1 } }), /no generic parameter 'N'/],
      [() => x.slice(2, 9), /2\.\.9.*length 8/],
      [() => x.slice(1, 5).view("u32x4"), /byte 4.* 16 /],
      [() => x.view("Block{scale:f16,q:[32]i8}"), /32 bytes.* 34 /],
      [() => x.write(new Uint32Array(7)), /28 bytes.* 32/],
      [() => device.allocate("f33", 1), /'f33' is not a type/],
      [() => device.allocate("u8", 2 ** 32), /length/],
      [() => device.upload(new Float32Array(2), "bf16"), /not converted/],
      [() => device.upload(new ArrayBuffer(4)), /and a type/],
    ];
    for (const [action, pattern] of refusals) await fails(action, "input", pattern);
  },

  async "survives running out of memory"({ device }) {
    await fails(
      () => device.allocate("f64x16", 2 ** 31).download(),
      "memory",
      /274877906944 bytes/,
    );
    equal(await device.upload(Uint8Array.of(1, 2, 3)).download(), [1, 2, 3]);
  },

  async "rejects when the device refuses the code"({ kernelc, device, brokenBundle }) {
    const { churn } = await kernelc.loadBundle(device, brokenBundle);
    const x = device.upload(Uint32Array.of(3));
    for (let attempt = 0; attempt < 2; attempt++) {
      churn(x, 1);
      await fails(() => x.download(), "device", /rejected the code of 'churn'/);
    }
    equal(await x.download(), [3]);
  },
};

/** For a device opened with the caller's own `gpuDevice`, which has WebGPU's default limits. */
export const borrowedCases = {
  async "works on the page's GPUBuffer, in order with its commands"({
    device,
    kernels,
    gpuDevice,
  }) {
    for (const length of [64, 3]) {
      const own = gpuDevice.createBuffer({ size: length * 4, usage: 0x80 | 0x4 | 0x8 });
      const mapped = gpuDevice.createBuffer({ size: own.size, usage: 0x1 | 0x8 });
      gpuDevice.queue.writeBuffer(own, 0, sequence(Uint32Array, length));
      kernels.increase(device.wrap(own, "u32"));
      const encoder = gpuDevice.createCommandEncoder();
      encoder.copyBufferToBuffer(own, 0, mapped, 0, own.size);
      gpuDevice.queue.submit([encoder.finish()]);
      await mapped.mapAsync(1);
      equal(
        new Uint32Array(mapped.getMappedRange()),
        sequence(Uint32Array, length, (i) => i + 1),
      );
      await fails(
        () => kernels.reverse(device.wrap(own, "u32"), device.wrap(own, "u32")),
        "input",
        /overlaps/,
      );
      await fails(() => device.wrap(mapped, "u32"), "input", /STORAGE/);
    }
  },

  async "passes over a device with too few bindings"({
    kernelc,
    device,
    kernels,
    bundle,
    gpuDevice,
  }) {
    const buffers = sequence(Array, 9, (i) => device.upload(Uint32Array.of(i)));
    await fails(() => kernels.nine(...buffers), "unsupported", /binds 9 buffers.*limit is 8/);
    const chosen = await kernelc.openDevice({ bundle, gpuDevice });
    chosen.close();
    equal([chosen.name, chosen.passedOver[0].name], ["wasm", "webgpu"]);
    equal(
      /'nine'.*limit is 8/.test(chosen.passedOver[0].reason),
      true,
      chosen.passedOver[0].reason,
    );
  },

  async "rejects once the device is lost"({ device, kernels, gpuDevice }) {
    const x = device.allocate("u32", 4);
    gpuDevice.destroy();
    kernels.increase(x);
    await fails(() => device.finish(), "device", /lost/);
    await fails(() => x.download(), "device", /lost/);
  },
};

/** Opens a device, and gives what a case takes. */
export async function prepare(kernelc, options, bundle, brokenBundle) {
  const printed = [];
  const device = await kernelc.openDevice({ ...options, onPrint: (line) => printed.push(line) });
  const kernels = await kernelc.loadBundle(device, bundle);
  return { kernelc, device, kernels, bundle, brokenBundle, printed, gpuDevice: options.gpuDevice };
}
