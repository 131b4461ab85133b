// Downloading the files in a value, and uploading one.
import { useMemo } from "preact/hooks";
import { call, route } from "../api/client.ts";
import { useAction } from "../api/hooks.ts";
import { useScope } from "../shell/namespace.ts";
import { referencesIn } from "../text/files.ts";
import { bytes, count } from "../text/format.ts";
import { revealed } from "../text/json.ts";
import { Failure } from "./States.tsx";

const MOST_SHOWN = 100;

/** The operator names each download, and sends it as an attachment. */
export function Files({ process, value }: { process: string; value: unknown }) {
  const { namespace } = useScope();
  const files = useMemo(() => referencesIn(value), [value]);
  if (!files.length) return null;
  return (
    <ul class="files" aria-label="Files">
      {files.slice(0, MOST_SHOWN).map(({ id, name, size }) => (
        <li key={id}>
          <a href={`../${route(namespace, ["processes", process, "files", id])}`} download>
            {revealed(name.slice(0, 255))}
          </a>{" "}
          {size !== undefined && <span class="muted small">{bytes(size)}</span>}
        </li>
      ))}
      {files.length > MOST_SHOWN && (
        <li class="muted small">
          and {count(files.length - MOST_SHOWN)} more, which <code>procfab result --download</code> fetches
        </li>
      )}
    </ul>
  );
}

export function Upload({ label, onStored }: { label: string; onStored(reference: unknown): void }) {
  const { namespace, may } = useScope();
  const action = useAction();
  const store = async (input: HTMLInputElement) => {
    const file = input.files?.[0];
    if (!file) return;
    await action.run(async () => {
      const response = await call(route(namespace, ["files"], { name: file.name }), { method: "POST", body: file });
      onStored(await response.json());
    });
    input.value = "";
  };
  if (!(may.run || may.send)) return null;
  return (
    <div class="upload">
      <label class="button">
        {action.isBusy ? "Uploading…" : label}
        <input type="file" class="unseen" disabled={action.isBusy} onChange={(event) => store(event.currentTarget)} />
      </label>
      <Failure message={action.error} />
    </div>
  );
}
