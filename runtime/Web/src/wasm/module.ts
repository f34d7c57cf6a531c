// Reads what a loader must know of a position-independent module, and fits it to the memory.

import { fail } from "../errors.js";

export interface FittedModule {
  bytes: Uint8Array<ArrayBuffer>;
  /** Room for its constants, at `__memory_base`. */
  dataBytes: number;
  /** It was compiled for shared memory, so its atomics are real and many threads may run it. */
  threadSafe: boolean;
}

const customSection = 0;
const importSection = 2;
const memoryInfoSubsection = 1;
const [functionImport, tableImport, memoryImport] = [0, 1, 2];
const [hasMaximum, isShared] = [1, 2];

/**
 * A module declares whether the memory that it imports is shared, but a page only has shared
 * memory when it is cross-origin isolated. Atomic instructions are valid on either kind, so
 * changing that one flag lets one variant serve every page.
 */
export function fitModule(code: Uint8Array, shared: boolean): FittedModule {
  const fitted = { bytes: new Uint8Array(code), dataBytes: 0, threadSafe: false };
  let at = 8;
  const byte = (): number => code[at++] ?? fail("unsupported", "the module is truncated");
  const number = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const next = byte();
      value += (next & 127) * scale;
      if (next < 128) return value;
    }
  };
  const name = (): string => {
    const length = number();
    return new TextDecoder().decode(code.subarray(at, (at += length)));
  };
  const skipLimits = (): void => {
    if (byte() & hasMaximum) number();
    number();
  };
  const readSections = (end: number, read: (id: number, end: number) => void): void => {
    while (at < end) {
      const id = byte();
      const next = number() + at;
      read(id, next);
      at = next;
    }
  };
  const readImport = (): void => {
    name();
    name();
    const kind = byte();
    if (kind === memoryImport) {
      const flags = code[at] ?? 0;
      fitted.threadSafe = (flags & isShared) !== 0;
      fitted.bytes[at] = shared ? flags | isShared : flags & ~isShared;
      skipLimits();
    } else if (kind === tableImport) {
      byte();
      skipLimits();
    } else {
      // A function has a type index; a global has a type and a mutability.
      if (kind !== functionImport) byte();
      number();
    }
  };

  readSections(code.length, (id, end) => {
    if (id === importSection) {
      for (let count = number(); count > 0; count--) readImport();
    } else if (id === customSection && name() === "dylink.0") {
      readSections(end, (subsection) => {
        if (subsection === memoryInfoSubsection) fitted.dataBytes = number();
      });
    }
  });
  return fitted;
}
