// The fields for a request's input: a form made from its schema, or plain JSON.
import type { ComponentChildren } from "preact";
import { useId, useMemo, useState } from "preact/hooks";
import { Segments } from "../parts/Controls.tsx";
import { Upload } from "../parts/Files.tsx";
import { withFile } from "../text/files.ts";
import { pretty, wordsOf } from "../text/json.ts";
import { type Faults, type Field, formOf, read, type Typed } from "./form.ts";

const HINTS: Partial<Record<Field["kind"], string>> = {
  lines: "One on each line.",
  file: "A reference to a file. Choosing one fills it in.",
  json: "As JSON, with text in quotes.",
};

interface Input {
  fields: ComponentChildren;
  /** The input as JSON, or nothing if the fields now show what is wrong. */
  read(): string | undefined;
  clear(): void;
}

export function useInput(schema: unknown, label: string): Input {
  const form = useMemo(() => formOf(schema, label), [schema, label]);
  const raw: Field = { ...form, id: "raw", kind: "json", isRequired: true, initial: "", description: undefined };
  const [mode, setMode] = useState<"form" | "json">("form");
  const [typed, setTyped] = useState<Typed>({});
  const [faults, setFaults] = useState<Faults>({});
  const shown = mode === "form" ? form : raw;
  const onType = (id: string, text: string) => {
    setTyped((before) => ({ ...before, [id]: text }));
    setFaults((before) => ({ ...before, [id]: "" }));
  };
  const changeMode = (to: typeof mode) => {
    if (to === "json" && mode === "form") onType(raw.id, pretty(read(form, typed, {})));
    setMode(to);
  };
  const attach = (reference: unknown) => {
    const value = read(shown, typed, {});
    onType(raw.id, pretty(withFile(value ?? (typed[shown.id]?.trim() || undefined), reference)));
    setMode("json");
  };
  const modes = [
    ["form", form.kind === "text" ? "Text" : "Form"],
    ["json", "JSON"],
  ] as const;
  return {
    fields: (
      <div class="input">
        {form.kind !== "json" && (
          <Segments label="How to write it" options={modes} value={mode} onChange={changeMode} />
        )}
        <Control field={shown} {...{ typed, faults, onType }} />
        {(!schema || shown.kind === "json") && <Upload label="Attach a file" onStored={attach} />}
      </div>
    ),
    read() {
      const found: Faults = {};
      const value = read(shown, typed, found);
      setFaults(found);
      return Object.keys(found).length ? undefined : JSON.stringify(value ?? null);
    },
    clear: () => setTyped({}),
  };
}

interface ControlProps {
  field: Field;
  typed: Typed;
  faults: Faults;
  onType(id: string, text: string): void;
}

function Control({ field, ...rest }: ControlProps) {
  const id = useId();
  const { kind, label, description, isRequired } = field;
  if (kind === "group") {
    return (
      <fieldset class={field.name ? "group" : ""}>
        <legend>{label}</legend>
        {description && <p class="muted small">{description}</p>}
        {field.fields.map((each) => (
          <Control key={each.id} field={each} {...rest} />
        ))}
      </fieldset>
    );
  }
  const fault = rest.faults[field.id];
  const hint = [description, HINTS[kind]].filter(Boolean).join(" ");
  const value = rest.typed[field.id] ?? field.initial;
  const common = {
    id,
    value,
    required: isRequired,
    "aria-invalid": !!fault,
    "aria-describedby": `${id}-hint`,
    onInput: (event: Event) => rest.onType(field.id, (event.currentTarget as HTMLInputElement).value),
  };
  const rows = Math.min(Math.max(value.split("\n").length, kind === "text" && field.name ? 1 : 3), 14);
  return (
    <div class="field">
      <label for={id}>
        {label} {field.name && !isRequired && <span class="muted">(optional)</span>}
      </label>
      {kind === "choice" ? (
        <select {...common}>
          <option value="">{isRequired ? "Choose…" : "Not set"}</option>
          {field.options.map((option, index) => (
            <option value={index}>{wordsOf(option)}</option>
          ))}
        </select>
      ) : kind === "integer" || kind === "number" ? (
        <input {...common} />
      ) : (
        <textarea
          {...common}
          rows={rows}
          class={kind === "json" || kind === "file" ? "code" : ""}
          spellcheck={kind === "text"}
        />
      )}
      {kind === "file" && <Upload label="Choose a file" onStored={(file) => rest.onType(field.id, pretty(file))} />}
      <div id={`${id}-hint`} class={`small ${fault ? "tone failed" : "muted"}`} aria-live="polite">
        {fault || hint}
      </div>
    </div>
  );
}
