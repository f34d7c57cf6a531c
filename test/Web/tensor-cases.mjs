// What every device must do with strided views and with the kernels of tensors.kc, in Node and in a
// page alike. Each case gets a device and those kernels on it.

import { equal, fails, seeded, sequence } from "./cases.mjs";

/** Where each element lies from the first, in row-major order. */
export function offsetsOf({ shape, strides }) {
  return shape.reduce(
    (offsets, size, d) =>
      offsets.flatMap((at) => sequence(Array, size, (i) => at + i * strides[d])),
    [0],
  );
}

// A model of a view has no strides. It is nested arrays of the numbers of the buffer's elements.
function nest(items, [size, ...rest]) {
  const each = items.length / size;
  if (!rest.length) return items;
  return sequence(Array, size, (i) => nest(items.slice(i * each, (i + 1) * each), rest));
}

function atDepth(model, depth, change) {
  return depth ? model.map((inner) => atDepth(inner, depth - 1, change)) : change(model);
}

/** Makes the same random changes to a dense view and to its model. Both end with this shape. */
function randomView(random, buffer, shape) {
  const order = [...shape.keys()];
  const swaps = sequence(Array, shape.length > 1 ? random(3) : 0, () => random(shape.length - 1));
  for (const d of swaps) order.splice(d, 2, order[d + 1], order[d]);
  const cuts = order.map((d) => {
    const [begin, step] = random(2) ? [0, 1] : [random(2), [1, -1, 2, -2][random(4)]];
    const end = begin + shape[d] * Math.abs(step);
    return { begin, end, step, size: end + (random(3) ? 0 : 1) };
  });
  const sizes = cuts.map(({ size }) => size);
  const extra = random(3) ? undefined : random(sizes.length + 1);
  if (extra !== undefined) sizes.splice(extra, 0, 2);
  const length = sizes.reduce((a, b) => a * b);
  const start = random(buffer.length - length) & (random(2) ? ~7 : ~0);
  let view = buffer.slice(start, start + length).reshape(sizes);
  let model = nest(
    sequence(Array, length, (i) => start + i),
    sizes,
  );
  if (extra !== undefined) {
    const index = random(2);
    view = view.select(extra, index);
    model = atDepth(model, extra, (items) => items[index]);
  }
  cuts.forEach(({ begin, end, step }, d) => {
    view = view.narrow(d, begin, end, step);
    model = atDepth(model, d, (items) => {
      const range = step < 0 ? items.slice(begin, end).reverse() : items.slice(begin, end);
      return range.filter((_, i) => i % step === 0);
    });
  });
  for (const d of swaps.reverse()) {
    view = view.transpose(d, d + 1);
    model = atDepth(model, d, (rows) => rows[0].map((_, c) => rows.map((row) => row[c])));
  }
  equal(view.shape, shape, "shape");
  return [view, model.flat(Infinity)];
}

/** Bytes, from elements that are each a list of nibbles. */
function pack(elements) {
  const nibbles = elements.flat();
  const length = Math.ceil(nibbles.length / 2);
  return sequence(Uint8Array, length, (i) => nibbles[2 * i] | (nibbles[2 * i + 1] << 4));
}

async function checkTransfers(device, type, nibbles) {
  const random = seeded(nibbles);
  const element = () => sequence(Array, nibbles, () => random(16));
  const models = [0, 1].map(() => sequence(Array, 2100, element));
  const buffers = models.map((model) => device.upload(pack(model), type));
  const checks = [];
  const expect = (view, elements, what) => {
    const expected = pack(elements);
    checks.push(
      view.download().then(({ buffer }) => equal(new Uint8Array(buffer), expected, what)),
    );
  };
  for (let step = 0; step < 30; step++) {
    const shape = sequence(Array, 1 + random(3), () => 1 + random(4));
    const [target, source] = [random(2), random(2)];
    const [to, places] = randomView(random, buffers[target], shape);
    const [from, sources] = randomView(random, buffers[source], shape);
    const what = `${type}, step ${step}`;
    let values = sources.map((at) => models[source][at]);
    expect(from, values, what);
    const one = element();
    const action = random(6);
    if (action === 0) to.write(pack((values = values.map(element))));
    else if (action === 1) to.fill(pack(values.fill(one).slice(0, 1)).buffer);
    else if (action === 2) to.clear();
    else to.copyFrom(from);
    if (action === 2) values.fill(one.fill(0));
    places.forEach((at, i) => (models[target][at] = values[i]));
    expect(buffers[target], models[target], what);
  }
  await Promise.all(checks);
}

export const tensorCases = {
  async "reads, writes, fills and copies random views, and only their elements"({ device }) {
    for (const [type, nibbles] of Object.entries({ u4: 1, u8: 2, u16: 4, u8x3: 6, f32x3: 24 })) {
      await checkTransfers(device, type, nibbles);
    }
  },

  async "copies six dimensions, broadcasts, and within one buffer"({ device }) {
    const x = device.upload(sequence(Uint16Array, 729), [3, 3, 3, 3, 3, 3]);
    const corners = [0, 1, 2, 3, 4, 5].reduce((view, d) => view.narrow(d, 0, 3, -2), x);
    const bitsAsDigits = (i) => parseInt((63 - i).toString(2), 3) * 2;
    equal(await corners.download(), sequence(Array, 64, bitsAsDigits));
    equal(await x.strided(5, [2, 3], [0, -2]).download(), [5, 3, 1, 5, 3, 1]);
    equal(await x.narrow(2, 3).transpose(0, 1).download(), []);
    const square = x.slice(0, 9).reshape([3, 3]);
    square.copyFrom(square.transpose(0, 1));
    equal(await x.slice(0, 10).download(), [0, 3, 6, 1, 4, 7, 2, 5, 8, 9]);
  },

  async "transfers views that are too long or too wide for one dispatch"({ device }) {
    const wide = device.allocate("u32", [3, 9 << 20]);
    wide
      .select(1, 7)
      .narrow(0, 0, 3, -1)
      .write(Uint32Array.of(1, 2, 3));
    equal(await wide.narrow(1, 6, 8).download(), [0, 3, 0, 2, 0, 1]);
    wide.free();
    const data = sequence(Uint32Array, (1 << 21) + 3);
    const reversed = await device.upload(data).narrow(0, 0, data.length, -1).download();
    equal(
      reversed.findIndex((value, i) => value !== data.length - 1 - i),
      -1,
    );
  },

  async "views rows as other types"({ device }) {
    const x = device.upload(sequence(Float32Array, 24), [4, 6]);
    const layoutOf = ({ shape, strides }) => `${shape} by ${strides}`;
    equal(layoutOf(x.view("f32x3")), "4,2 by 2,1");
    equal(layoutOf(x.view("f32x4")), "6 by 1");
    equal(layoutOf(x.narrow(1, 1, 3).view("u8")), "4,8 by 24,1");
    equal(layoutOf(x.narrow(1, 2, 4).view("u64")), "4,1 by 3,1");
    equal(layoutOf(x.transpose(0, 1).view("u32")), "6,4 by 1,6");
    const points = x.narrow(1, 3).narrow(0, 0, 4, -2).view("f32x3");
    equal(layoutOf(points), "2 by -4");
    equal(await points.download(), [21, 22, 23, 9, 10, 11]);
    points.slice(1).fill([0.5, -1, 2]);
    equal(await x.select(0, 1).download(), [6, 7, 8, 0.5, -1, 2]);
    const nibbles = device.upload(Uint8Array.of(0x21, 0x43, 0x65, 0x87, 9), "u4", [3, 3]);
    equal(await nibbles.select(1, 2).download(), [0x63, 9]);
  },

  async "launches on tensors of any strides, with defaults"({ device, kernels }) {
    const random = seeded(5);
    const data = sequence(Float32Array, 9000, () => random(100));
    const inputs = device.upload(data);
    for (let round = 0; round < 12; round++) {
      const shape = round % 4 ? [1 + random(9), 1 + random(20)] : [2, 300];
      const outputs = device.allocate("f32", data.length);
      const [x, xs] = randomView(random, inputs, shape);
      const [bias, biases] = randomView(random, inputs, shape.slice(1));
      const [y, ys] = randomView(random, outputs, shape);
      const [given, scale, shift] = [
        [[], 2, -1],
        [[3], 3, -1],
        [[undefined, 5], 2, 5],
      ][round % 3];
      kernels.add_bias(x, bias, y, ...given);
      const expected = new Float32Array(data.length);
      ys.forEach(
        (at, i) => (expected[at] = data[xs[i]] * scale + data[biases[i % shape[1]]] + shift),
      );
      equal(await outputs.download(), expected, `round ${round}`);
    }
    const y = device.upload(Float32Array.of(1, 2, 3, 4, 5, 6), [2, 3]);
    kernels.add_bias(y, device.upload(Float32Array.of(10)).strided(0, [3], [0]), y);
    equal(await y.download(), [11, 13, 15, 17, 19, 21], "in place");
  },

  async "writes two interleaved tensors of one buffer"({ device, kernels }) {
    const data = sequence(Uint16Array, 30, (i) => i * 2111);
    const bytes = device.upload(new Uint8Array(90).fill(9), [2, 3, 5, 3]);
    kernels.split(device.upload(data, [2, 3, 5]), bytes.select(3, 2), bytes.select(3, 0));
    equal(
      await bytes.download(),
      [...data].flatMap((value) => [value >> 8, 9, value & 255]),
    );
  },

  async "runs a recipe's loop over views, and replays it in a graph"({ device, kernels }) {
    const x = device.upload(Float32Array.of(8, 0, 2, 0, 16, 4, 0, 1), [2, 4]);
    kernels.decay(x);
    equal(await x.download(), [8, 4, 4, 2, 16, 12, 6, 4]);
    const turned = device.allocate("f32", [4, 2]);
    const graph = device.record(() => {
      x.select(1, 0).fill(64);
      x.narrow(1, 2).clear();
      kernels.decay(x, 4);
      turned.copyFrom(x.transpose(0, 1));
    });
    equal(await turned.download(), new Float32Array(8));
    graph.launch();
    graph.launch();
    graph.free();
    equal(await turned.download(), [64, 64, 36, 44, 9, 11, 2.25, 2.75]);
  },

  async "names what is wrong with a view or a tensor"({ device, kernels }) {
    const [x, y] = [device.allocate("f32", [2, 3]), device.allocate("f32", [2, 3])];
    const [bias, turned, repeated] = [
      x.select(0, 0),
      x.transpose(0, 1),
      y.strided(0, [2, 3], [0, 1]),
    ];
    const refusals = [
      [() => device.allocate("u8", []), /from 1 to 6 dimensions, not 0/],
      [() => device.allocate("u8", [2, -1]), /each size.* not -1/],
      [() => device.upload(new Uint8Array(5), [2, 3]), /5 bytes as \[2, 3\] of u8, which takes 6/],
      [() => x.reshape([4]), /6 elements to \[4\]/],
      [() => x.reshape(6), /an array of sizes, not 6/],
      [() => x.reshape([1.5, 4]), /an array of sizes, not \[1.5, 4\]/],
      [() => turned.reshape([6]), /shape \[3, 2\] and strides \[1, 3\], which is not dense/],
      [() => turned.slice(0, 1), /narrow one of its dimensions/],
      [() => turned.view("u8"), /needs a last stride of 1/],
      [() => x.narrow(2, 0), /\[2, 3\] has no dimension 2/],
      [() => x.narrow(1, 2, 4), /2\.\.4 is not within dimension 1/],
      [() => x.narrow(1, 0, 3, 0), /step of 0/],
      [() => x.select(0, 2), /index 2 is not within dimension 0/],
      [() => bias.select(0, 0), /only dimension/],
      [() => x.transpose(0, "length"), /no dimension "length"/],
      [() => x.strided(1, [2, 3], [3, 1]), /spans elements 1\.\.7, and its buffer only 0\.\.6/],
      [() => x.strided(0, [2], [-1]), /spans elements -1\.\.1/],
      [() => x.strided(0, [2, 3], [1]), /an integer stride for each size/],
      [() => x.strided(0, [2 ** 40, 2 ** 40], [0, 0]), /too large/],
      [() => y.copyFrom(turned), /shape \[3, 2\] to shape \[2, 3\]/],
      [() => repeated.write(new Float32Array(6)), /overlap itself/],
      [() => repeated.clear(), /overlap itself/],
      [() => repeated.copyFrom(x), /overlap itself/],
      [() => y.fill("1"), /f32 and takes a number/],
      [() => kernels.add_bias(x, bias), /3 to 5 arguments \(x, bias, y, scale = 2.0, shift = -1\)/],
      [
        () => kernels.add_bias(turned, bias, y),
        /'bias'.*\[n\].*\[3\], but 'x'.*\[m, n\].*\[3, 2\]/,
      ],
      [() => kernels.add_bias(x, y.select(0, 1), y), /'bias' overlaps 'y'/],
      [() => kernels.add_bias.with({ grid: 6 })(x, bias, y), /add @grid/],
    ];
    for (const [action, pattern] of refusals) await fails(action, "input", pattern);
    const declared = kernels.add_bias.instances[0].parameters;
    equal(
      declared.map(({ shape, hasDefault }) => `${shape} ${hasDefault}`),
      ["m,n false", "n false", "m,n false", " true", " true"],
    );
  },
};
