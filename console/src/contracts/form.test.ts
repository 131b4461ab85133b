import assert from "node:assert/strict";
import { test } from "node:test";
import { asManifest } from "./commands.ts";
import { formOf, read } from "./form.ts";

const object = (properties, ...required) => ({ type: "object", properties, required });

function filled(schema, typed) {
  const faults = {};
  const byId = Object.entries(typed).map(([path, text]) => [JSON.stringify(path ? path.split(".") : []), text]);
  const value = read(formOf(schema, "Input"), Object.fromEntries(byId), faults);
  return Object.keys(faults).length ? Object.values(faults).join() : JSON.stringify(value);
}

const optional = { anyOf: [{ $ref: "#/$defs/size" }, { type: "null" }], default: null };
const nested = object({ a: object({ b: { type: "string" }, c: { type: "string" } }, "b") });

for (const [what, schema, typed, expected] of [
  ["no schema takes text", undefined, { "": "{not json" }, '"{not json"'],
  ["an empty optional field is left out", object({ a: { type: "string" } }), {}, "{}"],
  ["an empty required field is a fault", object({ a: { type: "string" } }, "a"), {}, "This is required."],
  [
    "a large integer stays whole",
    object({ a: { type: "integer" } }),
    { a: "9007199254740993" },
    '{"a":9007199254740993}',
  ],
  ["a fraction is no integer", object({ a: { type: "integer" } }), { a: "1.5" }, "Give a whole number."],
  ["a default of false is sent", object({ a: { type: "boolean", default: false } }), {}, '{"a":false}'],
  [
    "an optional reference",
    { ...object({ a: optional }), $defs: { size: { enum: [1, "1"] } } },
    { a: "1" },
    '{"a":"1"}',
  ],
  ["an untouched optional group is left out", nested, {}, "{}"],
  ["a touched group needs its fields", nested, { "a.c": "x" }, "This is required."],
  ["a name that is only required has a field", { type: "object", required: ["a"] }, { a: '"x"' }, '{"a":"x"}'],
  ["any other shape is JSON", object({ a: { type: "array" } }), { a: "[1, {}]" }, '{"a":[1,{}]}'],
  ["any name is a name", JSON.parse('{"properties":{"__proto__":{}}}'), { ["__proto__"]: "1" }, '{"__proto__":1}'],
]) {
  test(what, () => assert.equal(filled(schema, typed), expected));
}

test("a schema that refers to itself gives a form of bounded size", () => {
  const properties = Object.fromEntries([..."abcdefghij"].map((name) => [name, { $ref: "#/$defs/node" }]));
  const size = (field) => field.fields.reduce((sum, each) => sum + size(each), 1);
  assert.equal(size(formOf({ $ref: "#/$defs/node", $defs: { node: object(properties) } }, "Input")), 101);
});

test("a manifest keeps every digit", () => {
  const manifest = asManifest("web", "pay", '{"account":9007199254740993,"rate":0.5,"code":"12"}');
  assert.match(manifest, /account: 9007199254740993\n +rate: 0.5\n +code: "12"/);
});
