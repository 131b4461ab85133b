import assert from "node:assert/strict";
import { test } from "node:test";
import { merged } from "./state.ts";

const run = (name, second, state = "active") => ({
  name,
  contract: "c",
  state,
  createdAt: `2026-01-01T00:00:0${second}Z`,
});
const listed = [run("b", 5), run("a", 5), run("old", 3)];

for (const [what, changes, filter, isPartial, expected] of [
  ["a changed row keeps its place", { a: run("a", 5, "failed") }, {}, false, "b a old"],
  ["new rows go on top, the latest first", { x: run("x", 5), y: run("y", 5) }, {}, false, "y x b a old"],
  ["a row that is gone leaves", { b: null }, {}, false, "a old"],
  ["a row that no longer matches leaves", { a: run("a", 5, "failed") }, { state: "active" }, false, "b old"],
  ["a row that now matches comes in by its age", { x: run("x", 4) }, {}, true, "b a x old"],
  ["a row of an unread page stays out", { x: run("x", 1) }, {}, true, "b a old"],
]) {
  test(what, () => {
    const names = merged(listed, new Map(Object.entries(changes)), filter, isPartial).map(({ name }) => name);
    assert.equal(names.join(" "), expected);
  });
}
