// JSON that is shown as it was written. An approver must see 9007199254740993, and not its nearest double.

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

/** A number that JavaScript would write differently. */
class Exact extends Number {
  readonly source: string;

  constructor(source: string) {
    super(source);
    this.source = source;
  }

  toJSON(): unknown {
    return JSON.rawJSON(this.source);
  }
}

export const parse = (text: string): unknown =>
  JSON.parse(text, (_, value: unknown, context?: { source?: string }) =>
    typeof value === "number" && context?.source && context.source !== String(value)
      ? new Exact(context.source)
      : value,
  );

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Exact);

export const field = (value: unknown, name: string): unknown =>
  isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined;

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

const HIDDEN = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

/** Characters that show nothing, or that reorder the text around them, are written as escapes. */
export const revealed = (text: string): string =>
  text.replace(HIDDEN, (found) =>
    found
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );

export const pretty = (value: unknown): string => revealed(JSON.stringify(value, null, 2) ?? "null");

export const wordsOf = (value: unknown): string => (typeof value === "string" ? value : pretty(value));
