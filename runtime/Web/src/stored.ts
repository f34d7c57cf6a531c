// Takes typed values from a bundle's index, which may hold anything. A key that is null or left out
// has its default, and an unknown one is ignored, so either side of a release can add fields.

/** Of objects: a few levels, and one more for each recipe within a recipe. */
const maxNesting = 8 + 16;

/** Each method throws if the value is of another kind. */
export class Stored {
  /** Undefined if it is left out. */
  readonly json: unknown;
  private readonly key: string;
  private readonly nesting: number;

  constructor(json: unknown, key = "the top", nesting = 0) {
    this.json = json;
    this.key = key;
    this.nesting = nesting;
  }

  at(key: string): Stored {
    const { json = {} } = this;
    this.expect(typeof json === "object" && !!json && !Array.isArray(json), "an object");
    this.expect(
      this.json === undefined || this.nesting < maxNesting,
      "within the limit on nesting",
    );
    return new Stored((json as Record<string, unknown>)[key] ?? undefined, key, this.nesting + 1);
  }

  optional<T>(read: (value: Stored) => T): T | undefined {
    return this.json === undefined ? undefined : read(this);
  }

  list<T>(read: (item: Stored, index: number) => T): T[] {
    const { json = [] } = this;
    this.expect(Array.isArray(json), "a list");
    return (json as unknown[]).map((item, index) =>
      read(new Stored(item, this.key, this.nesting), index),
    );
  }

  text(): string {
    const { json = "" } = this;
    this.expect(typeof json === "string", "a string");
    return json as string;
  }

  flag(): boolean {
    const { json = false } = this;
    this.expect(typeof json === "boolean", "true or false");
    return json as boolean;
  }

  /** A u32. */
  count(fallback = 0): number {
    const { json = fallback } = this;
    this.expect(typeof json === "number" && json === json >>> 0, "a number in range");
    return json as number;
  }

  /** A list of u32s, of a given length or of any. */
  counts(length?: number): number[] {
    const counts = this.list((item) => item.count());
    this.expect(length === undefined || counts.length === length, "of the right length");
    return counts;
  }

  word<T extends string>(names: readonly T[], fallback = names[0]): T {
    const { json = fallback } = this;
    this.expect(names.includes(json as T), "a known word");
    return json as T;
  }

  private expect(condition: boolean, what: string): void {
    if (!condition) throw new Error(`'${this.key}' in its index is not ${what}`);
  }
}
