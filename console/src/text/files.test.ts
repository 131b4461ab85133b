import assert from "node:assert/strict";
import { test } from "node:test";
import { referencesIn, withFile } from "./files.ts";

const id = `file-${"0".repeat(32)}`;

test("each file is found once, and other objects with $file are not", () => {
  const value = {
    a: [{ $file: id, name: "a.txt", size: 3 }],
    b: { $file: "../x", c: { $file: id, name: "a.txt", size: 3 } },
  };
  assert.deepEqual(referencesIn(value), [{ id, name: "a.txt", size: 3 }]);
  assert.deepEqual(referencesIn({ $file: id, name: 7 }), [{ id, name: id, size: undefined }]);
});

test("attaching a file loses nothing that was typed", () => {
  assert.deepEqual(withFile(undefined, 1), { file: 1 });
  assert.deepEqual(withFile("Sum it up.", 1), { text: "Sum it up.", file: 1 });
  assert.deepEqual(withFile({ file: 1 }, 2), { file: 1, file2: 2 });
});
