// Finds a WebGPU device, and says what it can do in the compiler's terms.

import type { BackendInfo } from "../backend.js";
import { fail } from "../errors.js";
import { featureNames } from "../features.js";
import type { Feature } from "../features.js";
import { matrixFeature } from "./matrices.js";

const wantedFeatures: GPUFeatureName[] = ["shader-f16", "subgroups", "timestamp-query"];

const raisedLimits = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupsPerDimension",
] as const;

export function requestAdapter(gpu: GPU): Promise<GPUAdapter | null> {
  return gpu.requestAdapter({ powerPreference: "high-performance" });
}

export function requestDevice(adapter: GPUAdapter | null, matrices: boolean): Promise<GPUDevice> {
  if (!adapter) fail("unsupported", "WebGPU found no adapter");
  const wanted = matrices ? [...wantedFeatures, matrixFeature] : wantedFeatures;
  return adapter.requestDevice({
    requiredFeatures: wanted.filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(raisedLimits.map((name) => [name, adapter.limits[name]])),
  });
}

export function describe(
  device: GPUDevice,
  gpu: GPU | undefined,
  matrices: Feature[],
): BackendInfo {
  const { limits } = device;
  // Older browsers lack some of these.
  const adapter = (device as { adapterInfo?: Partial<GPUAdapterInfo> }).adapterInfo ?? {};
  const language = (gpu as Partial<GPU> | undefined)?.wgslLanguageFeatures;
  const { vendor = "", architecture = "", device: model = "" } = adapter;
  // Pages are usually told the architecture only, or a PCI number for the model.
  const name = model && !model.startsWith("0x") ? model : architecture;
  const description =
    (name.startsWith(vendor) ? name : `${vendor} ${name}`).replaceAll("-", " ").trim() || "WebGPU";
  const present: Partial<Record<Feature, boolean | undefined>> = {
    "native-convert": true,
    "close-estimates": vendor === "nvidia",
    f16: device.features.has("shader-f16"),
    dot4: language?.has("packed_4x8_integer_dot_product"),
    subgroups:
      device.features.has("subgroups") &&
      language?.has("subgroup_id") &&
      adapter.subgroupMinSize === 32 &&
      adapter.subgroupMaxSize === 32,
  };
  return {
    name: "webgpu",
    target: "wgsl",
    description,
    software: !!adapter.isFallbackAdapter || /swiftshader|llvmpipe|basic.render/i.test(description),
    features: [...featureNames.filter((feature) => present[feature]), ...matrices],
    limits: {
      groupSize: Math.min(
        limits.maxComputeInvocationsPerWorkgroup,
        limits.maxComputeWorkgroupSizeX,
      ),
      sharedBytes: limits.maxComputeWorkgroupStorageSize,
      buffers: limits.maxStorageBuffersPerShaderStage,
      bindingAlignment: Math.max(limits.minStorageBufferOffsetAlignment, 16),
      simdBytes: 0,
      groupsPerDimension: limits.maxComputeWorkgroupsPerDimension,
      bindingBytes: Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize),
    },
    exclusiveWrites: true,
  };
}
