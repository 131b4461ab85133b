import assert from "node:assert/strict";
import { test } from "node:test";
import { linesOf, timeByKind, troubleIn } from "./family.ts";
import { sectionsOf } from "./sections.ts";

const FAILED = { phase: "Failed", reason: "WorkerError" };
const DONE = { phase: "Succeeded", reason: "Completed" };

/** A name is its parent's, and then its position. */
const family = (rows) =>
  new Map(
    Object.entries(rows).map(([name, own]) => [
      name,
      { name, parent: name.slice(0, -1), position: Number(name.at(-1)), phase: "Running", reason: "Working", ...own },
    ]),
  );

test("rows are in the order of their spawning, however they arrive", () => {
  const rows = family({ r2: {}, r12: {}, r: {}, r11: {}, r1: {} });
  const names = (collapsed) => linesOf(rows, "r", new Set(collapsed)).map(({ row }) => row.name);
  assert.deepEqual(names([]), ["r", "r1", "r11", "r12", "r2"]);
  assert.deepEqual(names(["r1"]), ["r", "r1", "r2"]);
});

for (const [what, rows, expected] of [
  ["nothing, when all is well", { r: {}, r1: DONE }, undefined],
  ["the deepest failure", { r: FAILED, r1: FAILED, r2: FAILED, r21: FAILED }, "r21"],
  ["the failure that was fatal", { r: FAILED, r1: DONE, r11: FAILED, r2: FAILED }, "r2"],
  ["no child that was only stopped", { r: FAILED, r1: { phase: "Terminated", reason: "ParentEnded" } }, "r"],
  ["a spent budget", { r: DONE, r1: { phase: "Terminated", reason: "BudgetExceeded" } }, "r1"],
  ["a person before a failure", { r: { waiting: 1 }, r1: FAILED }, "r"],
  ["a child that cannot start", { r: {}, r1: FAILED, r2: { phase: "Pending", reason: "ImagePullBackOff" } }, "r2"],
]) {
  test(`a run opens at ${what}`, () => assert.equal(troubleIn(linesOf(family(rows), "r"))?.name, expected));
}

test("a span lasts until the next, or the end, or now", () => {
  const spans = [
    ["working", 0],
    ["model", 1],
    ["working", 4],
  ];
  assert.deepEqual(Object.fromEntries(timeByKind({ spans, end: 5 }, 9)), { working: 2, model: 3 });
  assert.deepEqual(Object.fromEntries(timeByKind({ spans }, 9)), { working: 6, model: 3 });
});

test("a prompt shows its new messages, in any provider's shape", () => {
  const blocks = [{ type: "text", text: "Look" }, { type: "image" }];
  const parts = [{ repeats: [0, 2] }, { message: { role: "user", content: blocks } }];
  const [only, ...others] = sectionsOf({ kind: "prompt", content: { parts } });
  assert.deepEqual([only.label, only.value, others], ["user", "Look\n[image]", []]);
});

test("content that masking has deformed is still shown", () => {
  for (const kind of ["prompt", "reply", "toolResult", "rejected"]) {
    for (const content of ["***", null, [1], { $cut: 9, start: "a" }]) {
      assert.deepEqual(sectionsOf({ kind, content }), [{ label: "Content", value: content }]);
    }
  }
  const deformed = { parts: [null, {}, { message: 3 }] };
  assert.equal(sectionsOf({ kind: "prompt", content: deformed }).at(-1).value, "3");
});
