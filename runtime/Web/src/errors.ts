/**
 * Why something failed: `input` for a bad argument or bundle, `unsupported` when the device is
 * absent or cannot run the kernel, `memory` when it is full, `assertion` for a kernel's own
 * `assert`, and `device` for a trap, a lost device, or code that the device rejects.
 */
export type ErrorKind = "input" | "unsupported" | "memory" | "assertion" | "device";

/** Every error that this package throws, or rejects a promise with. */
export class KernelcError extends Error {
  override readonly name = "KernelcError";
  readonly kind: ErrorKind;

  constructor(kind: ErrorKind, message: string) {
    super(message);
    this.kind = kind;
  }
}

/** @internal */
export function fail(kind: ErrorKind, message: string): never {
  throw new KernelcError(kind, message);
}

/** @internal */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** @internal */
export function asError(error: unknown): KernelcError {
  return error instanceof KernelcError ? error : new KernelcError("device", messageOf(error));
}
