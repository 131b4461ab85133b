import { useEffect, useState } from "preact/hooks";
import { follow, type Refusal, route } from "../api/client.ts";
import type { Api } from "../api/types.ts";
import type { Row } from "./family.ts";

export interface Family {
  rows: Map<string, Row>;
  isTruncated: boolean;
  /** How far the operator's clock is ahead of the browser's, in seconds. */
  skew: number;
}

/** After a broken connection the old rows stay until all of the new ones have come. */
export function useFamily(namespace: string, name: string, request?: string): { data?: Family; error?: Refusal } {
  const [state, setState] = useState<{ data?: Family; error?: Refusal }>({});
  useEffect(() => {
    let rows = new Map<string, Row>();
    let ready: Omit<Family, "rows"> | undefined;
    return follow(route(namespace, ["processes", name, "timeline"], { request }), {
      opened() {
        [rows, ready] = [new Map(), undefined];
      },
      event(event, data) {
        if (event === "rows") {
          const { items, removed }: Api["TimelineRows"] = JSON.parse(data);
          for (const gone of removed) rows.delete(gone);
          for (const row of items) rows.set(row.name, row);
        } else if (event === "ready") {
          const { now, truncated }: Api["TimelineReady"] = JSON.parse(data);
          ready = { isTruncated: truncated, skew: now - Date.now() / 1000 };
        }
        if (ready) setState({ data: { rows, ...ready } });
      },
      failed: (error) => setState(({ data }) => ({ data: error.mayPass ? data : undefined, error })),
    });
  }, [namespace, name, request]);
  return state;
}
