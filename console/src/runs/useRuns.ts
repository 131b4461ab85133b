import { useEffect, useRef, useState } from "preact/hooks";
import { type Listed, useList } from "../api/pages.ts";
import type { Api } from "../api/types.ts";
import { useRunChanges, useScope } from "../shell/namespace.ts";
import { type Filter, merged } from "./state.ts";

const MAX_CHANGES = 500;

/** The runs that match, newest first: a list, with the changes that were pushed since it was asked for. */
export function useRuns(filter: Filter, size: number): Listed<Api["RunSummary"]> {
  const { namespace, feed } = useScope();
  const gaps = feed.gaps.value;
  const list = useList<Api["RunSummary"]>(namespace, ["runs"], { ...filter }, size, gaps);
  const changes = useRef(new Map<string, Api["RunSummary"] | null>()).current;
  const [, setHeard] = useState(0);

  useEffect(() => changes.clear(), [gaps]);
  useRunChanges(({ items, removed }) => {
    if (changes.size > MAX_CHANGES) {
      changes.clear();
      list.reload();
    }
    for (const name of removed) changes.set(name, null);
    for (const run of items) changes.set(run.name, run);
    setHeard((times) => times + 1);
  });

  const { data } = list;
  return { ...list, data: data && { ...data, items: merged(data.items, changes, filter, !!data.next) } };
}
