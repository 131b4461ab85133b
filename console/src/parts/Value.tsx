// Whatever a model, a tool or an input says. It only ever becomes text nodes.
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { bytes, count } from "../text/format.ts";
import { field, pretty } from "../text/json.ts";
import { Markdown } from "./Markdown.tsx";

const SHOWN_AT_FIRST = 4000;
const TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null)/;
const COLOURED_UP_TO = 50_000;

/** A string as it is, and anything else as JSON. */
export function Value({ value, isProse }: { value: unknown; isProse?: boolean }) {
  const [size, start] = [field(value, "$cut"), field(value, "start")];
  if (typeof size === "number" && typeof start === "string") {
    return <Value value={`${start}… (cut, from ${bytes(size)})`} />;
  }
  if (typeof value !== "string") return <Json value={value} />;
  return (
    <Clipped text={value}>{(text) => (isProse ? <Markdown text={text} /> : <pre class="value">{text}</pre>)}</Clipped>
  );
}

/** `isWhole` is for what a person approves, of which no part may hide behind a button. */
export function Json({ value, isWhole }: { value: unknown; isWhole?: boolean }) {
  const text = useMemo(() => pretty(value), [value]);
  if (isWhole) return <pre class="value">{coloured(text)}</pre>;
  return <Clipped text={text}>{(shown) => <pre class="value">{coloured(shown)}</pre>}</Clipped>;
}

function coloured(text: string): ComponentChildren {
  if (text.length > COLOURED_UP_TO) return text;
  const kindOf = (token: string) => (token.endsWith(":") ? "key" : token.startsWith('"') ? "string" : "literal");
  return text.split(TOKEN).map((part, index) => (index % 2 ? <span class={kindOf(part)}>{part}</span> : part));
}

function Clipped({ text, children }: { text: string; children(shown: string): ComponentChildren }) {
  const [isWhole, setWhole] = useState(false);
  const rest = isWhole ? 0 : text.length - SHOWN_AT_FIRST;
  return (
    <>
      {children(rest > 0 ? `${text.slice(0, SHOWN_AT_FIRST)}…` : text)}
      {rest > 0 && (
        <button type="button" class="more" onClick={() => setWhole(true)}>
          Show {count(rest)} more characters
        </button>
      )}
    </>
  );
}

export function Labelled({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    <div class="labelled">
      <div class="label">{label}</div>
      {children}
    </div>
  );
}

/** One of the operator's messages, in which `this` is a command or a field. */
export function Message({ text }: { text: string }) {
  return <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}
