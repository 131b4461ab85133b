// A transcript's item as labelled values. Masking and cutting can change any part of its content, so none is trusted.
import type { Api } from "../api/types.ts";
import { field, isObject, listOf, parse, wordsOf } from "../text/json.ts";

export type Item = Api["TranscriptItem"];

export interface Section {
  label: string;
  value: unknown;
  isProse?: boolean;
  /** Long, and seldom what the reader came for. */
  isFolded?: boolean;
}

const WORDED = ["thinking", "summary", "text", "content", "output", "function", "tool_calls"];

export function sectionsOf({ kind, content }: Item): Section[] {
  if (content === undefined) return [];
  if (kind === "request") return [{ label: "Input", value: content, isProse: true }];
  if (kind === "end") return [{ label: "Answer", value: content, isProse: true }];
  if (kind === "toolCall") return [{ label: "Arguments", value: content }];
  if (!isObject(content) || "$cut" in content) return [{ label: "Content", value: content }];
  const sections = (() => {
    switch (kind) {
      case "prompt":
        return listOf(content.parts).flatMap(partOf);
      case "reply":
        return [
          { label: "Reasoning", value: content.reasoning, isFolded: true },
          { label: "", value: content.text, isProse: true },
          ...listOf(content.toolCalls).map((call) => ({
            label: `Calls ${wordsOf(field(call, "name"))}`,
            value: parsed(field(call, "arguments")),
          })),
        ];
      case "toolResult":
        return [
          { label: "", value: parsed(textOf(content.content)) || (content.structuredContent ?? content.message) },
        ];
      default:
        return [
          { label: "Answer", value: content.answer },
          { label: "Feedback", value: content.feedback, isProse: true },
        ];
    }
  })();
  return sections.filter(({ value }) => value !== undefined && value !== "");
}

function partOf(part: unknown): Section[] {
  const [name, value] = (isObject(part) && Object.entries(part)[0]) || ["content", part];
  if (name === "repeats") return [];
  if (name === "settings" || name === "tools") return [{ label: name, value, isFolded: true }];
  const label = wordsOf(field(value, "role") ?? field(value, "type") ?? name);
  return [{ label, value: textOf(value), isFolded: ["system", "developer", "assistant"].includes(label) }];
}

/** The text in a message or a block of any provider's API. What has none is shown as JSON. */
function textOf(value: unknown): string {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value)) return value.map(textOf).filter(Boolean).join("\n");
  if (!isObject(value)) return wordsOf(value);
  const given = value.arguments ?? value.input;
  if (value.name && given !== undefined) return `calls ${wordsOf(value.name)}: ${wordsOf(given)}`;
  if (/^(input_)?(image|audio|document|file)/.test(wordsOf(value.type))) return `[${value.type}]`;
  return textOf(WORDED.map((name) => value[name])) || wordsOf(value);
}

function parsed(text: unknown): unknown {
  try {
    return typeof text === "string" && /^[[{]/.test(text) ? parse(text) : text;
  } catch {
    return text;
  }
}
