// Flag values from the WebGPU specification. Node has no globals for them.

export const usage = {
  mapRead: 0x1,
  copySource: 0x4,
  copyTarget: 0x8,
  uniform: 0x40,
  storage: 0x80,
  queryResolve: 0x200,
};

/** What every buffer that stands for kernel memory needs. */
export const memoryUsage = usage.storage | usage.copySource | usage.copyTarget;

export const mapModeRead = 0x1;
export const computeStage = 0x4;
