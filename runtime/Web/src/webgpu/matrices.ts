// WebGPU's subgroup matrices, in the compiler's terms. They are a draft, which only Dawn has, and
// only when it is started with unsafe features on.

import type { Feature } from "../features.js";

export const matrixFeature = "chromium-experimental-subgroup-matrix" as GPUFeatureName;

interface Product {
  componentType: string;
  resultComponentType: string;
  M: number;
  N: number;
  K: number;
}

/** The factors that tiles use, and the type of their sums. */
const sumTypes: Partial<Record<string, string>> = { f16: "f32", i8: "i32" };

/**
 * The draft's built-ins have changed under one feature name. So this tries the forms that
 * codegen/Text/WGSL/Fragments.cpp prints. Older ones take no array of vectors, and some of those
 * count strides differently.
 */
async function acceptsOurForm(device: GPUDevice, product: Product): Promise<boolean> {
  const { resultComponentType, M, N } = product;
  const type = `subgroup_matrix_result<${resultComponentType}, ${N}, ${M}>`;
  device.pushErrorScope("validation");
  device.createShaderModule({
    code: `enable subgroups;
      enable chromium_experimental_subgroup_matrix;
      requires subgroup_id;
      var<workgroup> tile: array<vec4u, ${M * N}>;
      fn copy() {
        let sums = subgroupMatrixLoad<${type}, row_major>(&tile, 0u, ${N}u);
        subgroupMatrixStore<row_major>(&tile, 0u, sums, ${N}u);
      }`,
  });
  return !(await device.popErrorScope());
}

/** `matrix` and its shapes, or nothing. Code for a shape relies on the size of a subgroup. */
export async function matrixFeatures(
  device: GPUDevice,
  info: Partial<GPUAdapterInfo> & { subgroupMatrixConfigs?: Iterable<Product> } = {},
): Promise<Feature[]> {
  const { subgroupMinSize: lanes, subgroupMaxSize, subgroupMatrixConfigs = [] } = info;
  if (!device.features.has(matrixFeature) || !lanes || lanes !== subgroupMaxSize) return [];
  const products = [...subgroupMatrixConfigs].filter(
    ({ componentType, resultComponentType }) =>
      sumTypes[componentType] === resultComponentType &&
      (componentType !== "f16" || device.features.has("shader-f16")),
  );
  if (!products[0] || !(await acceptsOurForm(device, products[0]))) return [];
  const shapes = products.map(
    ({ componentType, M, N, K }): Feature =>
      `matrix.cooperative.${componentType}.${M}x${N}x${K}.${lanes}`,
  );
  return ["matrix", ...shapes];
}
