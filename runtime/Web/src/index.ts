// The public interface of the npm package; docs/javascript.md is its manual.

export type { DeviceBuffer } from "./buffer.js";
export type { FloatMode, HostData } from "./bundle.js";
export { openDevice } from "./device.js";
export type { Device, DeviceName, DeviceOptions, Graph, PassedOver } from "./device.js";
export { KernelcError } from "./errors.js";
export type { ErrorKind } from "./errors.js";
export type { Feature } from "./features.js";
export { decodeFloat, encodeFloat } from "./floats.js";
export type { NarrowFloat } from "./floats.js";
export { loadBundle } from "./kernel.js";
export type { Argument, Kernel, KernelInstance, KernelOptions } from "./kernel.js";
export type { ArrayOf, Scalar, Value } from "./types.js";
