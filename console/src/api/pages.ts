// Lists that come in pages.
import { useState } from "preact/hooks";
import type { Query } from "../text/urls.ts";
import { get, route } from "./client.ts";
import { type Loaded, useReader } from "./hooks.ts";
import type { Page } from "./types.ts";

export interface Listed<T> extends Loaded<Page<T>> {
  showMore(): void;
}

/** Reads until it has `size` items, since a filtered page may be short or empty. */
export function useList<T>(
  namespace: string,
  parts: string[],
  query: Query,
  size: number,
  version?: unknown,
): Listed<T> {
  const key = route(namespace, parts, query);
  const [more, setMore] = useState({ key, pages: 1 });
  const wanted = size * (more.key === key ? more.pages : 1);
  const read = async (signal: AbortSignal) => {
    const list: Page<T> = { items: [] };
    do {
      const limit = Math.min(wanted - list.items.length, 1000);
      const page = await get<Page<T>>(route(namespace, parts, { ...query, limit, after: list.next }), signal);
      list.items.push(...page.items);
      list.next = page.next;
    } while (list.next && list.items.length < wanted);
    return list;
  };
  const loaded = useReader(key, read, `${wanted} ${version}`);
  return { ...loaded, showMore: () => setMore({ key, pages: wanted / size + 1 }) };
}
