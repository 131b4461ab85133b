import assert from "node:assert/strict";
import { test } from "node:test";
import { bytes, dollars, duration, quantity, relative, spaced } from "./format.ts";
import { parse, pretty, revealed } from "./json.ts";
import { isWebAddress, linkText } from "./urls.ts";

test("numbers are shown as they were written", () => {
  for (const number of ["9007199254740993", "1.0", "1e400", "-0", "0.10", "12"]) {
    assert.equal(pretty(parse(`{"a":${number}}`)), `{\n  "a": ${number}\n}`);
  }
});

test("characters that hide or reorder text become escapes that mean the same", () => {
  const text = "a\u202eb\u200b\u{e0041}\u00a0\u3164é日本";
  assert.equal(revealed(text), "a\\u202eb\\u200b\\udb40\\udc41\\u00a0\\u3164é日本");
  assert.equal(JSON.parse(pretty(text)), text);
});

test("only absolute web addresses are links", () => {
  const given = ["https://example.com/a", "javascript:alert(1)", "data:text/html,a", "//example.com", "/v1", "http://"];
  assert.deepEqual(given.filter(isWebAddress), ["https://example.com/a"]);
});

test("amounts read well at every size", () => {
  const seconds = [0, 0.012, 0.9999, 2.34, 59.7, 61, 3600, 90061];
  assert.deepEqual(seconds.map(duration), ["0s", "12ms", "1s", "2.3s", "1m", "1m 1s", "1h", "1d 1h"]);
  assert.deepEqual(["0", "0.00042", "0.05", "1234.5"].map(dollars), ["$0.00", "$0.00042", "$0.05", "$1,234.50"]);
  assert.deepEqual(["2Gi", "500M", "1k", "0.25", "1e3"].map(quantity), [2 ** 31, 5e8, 1000, 0.25, 1000]);
  assert.deepEqual([0, 1536, 2 ** 30].map(bytes), ["0 B", "1.5 KiB", "1 GiB"]);
  assert.deepEqual([relative(0, 2), relative(0, 130), relative(7300, 0)], ["just now", "2m ago", "in 2h"]);
  assert.deepEqual(["AwaitingDecision", "OOMKilled"].map(spaced), ["Awaiting decision", "OOMKilled"]);
});

test("a bare address names its host, if it seems to lead elsewhere", () => {
  const shown = (address) => linkText(address, address).replace(address, "");
  const addresses = ["https://example.com", "https://example.com@example.org/", "https://ex\u0430mple.com/"];
  assert.deepEqual(addresses.map(shown), ["", " (example.org)", " (xn--exmple-4nf.com)"]);
});
