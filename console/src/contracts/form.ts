// From an input's JSON Schema to fields, and from what was typed in them back to a value.
// The operator checks the whole schema. This catches only what a field can say at once.
import { field, isObject, listOf, parse, wordsOf } from "../text/json.ts";

export interface Field {
  /** Names it among what is typed. */
  id: string;
  name: string;
  label: string;
  description?: string;
  isRequired: boolean;
  kind: "group" | "choice" | "text" | "lines" | "integer" | "number" | "json" | "file";
  fields: Field[];
  options: unknown[];
  initial: string;
}

export type Typed = Record<string, string>;
export type Faults = Record<string, string>;

const MAX_DEPTH = 4;
const MAX_FIELDS = 100; // references can make a small schema unfold into very many
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

export function formOf(root: unknown, label: string): Field {
  let room = MAX_FIELDS;
  const build = (given: unknown, path: string[], isRequired: boolean): Field => {
    const schema = resolved(given, root);
    const required = listOf(schema.required);
    const declared = isObject(schema.properties) ? schema.properties : {};
    const undeclared = required.map(String).filter((name) => !Object.hasOwn(declared, name));
    const properties = [...Object.entries(declared), ...undeclared.map((name) => [name, {}] as const)];
    const options =
      schema.type === "boolean" ? [true, false] : "const" in schema ? [schema.const] : listOf(schema.enum);
    const isFile = properties.some(([name]) => name === "$file");
    const isGroup =
      !isFile && !options.length && properties.length > 0 && properties.length <= room && path.length < MAX_DEPTH;
    room -= isGroup ? properties.length : 0;
    const kind = isFile ? "file" : isGroup ? "group" : options.length ? "choice" : root ? kindOf(schema, root) : "text";
    return {
      id: JSON.stringify(path),
      name: path.at(-1) ?? "",
      label: path.length && typeof schema.title === "string" ? schema.title : (path.at(-1) ?? label),
      description: typeof schema.description === "string" ? schema.description : undefined,
      isRequired,
      kind,
      fields: isGroup ? properties.map(([name, each]) => build(each, [...path, name], required.includes(name))) : [],
      options,
      initial: "default" in schema ? textOf(kind, options, schema.default) : "",
    };
  };
  return build(root, [], !!root);
}

/** Follows a local reference, and sees through "this or null", as an optional field is often written. */
function resolved(given: unknown, root: unknown, hops = 0): Record<string, unknown> {
  if (!isObject(given) || hops > 8) return {};
  const { $ref, anyOf, ...own } = given;
  const others = listOf(anyOf).filter((each) => field(each, "type") !== "null");
  const path = typeof $ref === "string" && $ref.startsWith("#/") ? $ref.split("/").slice(1) : undefined;
  const base = path ? path.reduce(field, root) : others.length === 1 ? others[0] : undefined;
  const schema = { ...resolved(base, root, hops + 1), ...own };
  const types = [schema.type].flat().filter((type) => type !== "null");
  return { ...schema, type: types.length === 1 ? types[0] : undefined };
}

function kindOf(schema: Record<string, unknown>, root: unknown): Field["kind"] {
  if (schema.type === "string") return "text";
  if (schema.type === "integer" || schema.type === "number") return schema.type;
  return schema.type === "array" && resolved(schema.items, root).type === "string" ? "lines" : "json";
}

function textOf(kind: Field["kind"], options: unknown[], value: unknown): string {
  if (value === null) return "";
  if (kind === "choice") return String(options.findIndex((each) => wordsOf(each) === wordsOf(value))).replace("-1", "");
  if (kind === "lines") return listOf(value).join("\n");
  return kind === "text" ? wordsOf(value) : JSON.stringify(value);
}

/** Undefined for a field that is left empty. What is wrong is added to `faults`. */
export function read(each: Field, typed: Typed, faults: Faults): unknown {
  if (each.kind === "group") {
    const inner: Faults = {};
    const entries = each.fields.map((part) => [part.name, read(part, typed, inner)] as const);
    if (!each.isRequired && !isTouched(each, typed)) return undefined;
    Object.assign(faults, inner);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }
  const text = typed[each.id] ?? each.initial;
  const refuse = (fault: string) => void Object.assign(faults, { [each.id]: fault });
  if (!text.trim()) return !each.isRequired ? undefined : each.kind === "lines" ? [] : refuse("This is required.");
  switch (each.kind) {
    case "text":
      return text;
    case "lines":
      return text.split("\n").filter((line) => line.trim());
    case "choice":
      return each.options[Number(text)];
    case "integer":
      return /^-?(0|[1-9]\d*)$/.test(text.trim()) ? parse(text) : refuse("Give a whole number.");
    case "number":
      return NUMBER.test(text.trim()) ? parse(text) : refuse("Give a number, such as 2.5.");
    case "file":
    case "json":
      try {
        return parse(text);
      } catch (error) {
        return refuse(`This is not JSON: ${(error as Error).message}`);
      }
  }
}

const isTouched = (each: Field, typed: Typed): boolean =>
  !!typed[each.id] || each.fields.some((part) => isTouched(part, typed));
