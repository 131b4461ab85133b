// Each view is a fragment, `#/namespace/screen/name?query`, which no server or proxy needs to know.
import { computed, signal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { type Query, withQuery } from "../text/urls.ts";

const fragment = signal(location.hash);
addEventListener("hashchange", () => {
  fragment.value = location.hash;
});

export const place = computed(() => {
  const [path = "", query] = fragment.value.replace(/^#\/?/, "").split("?");
  const [namespace = "", screen = "", name = ""] = path.split("/");
  return { namespace, screen: screen || "runs", name, query: Object.fromEntries(new URLSearchParams(query)) };
});

export const href = (namespace: string, screen: string, name?: string, query: Query = {}): string =>
  withQuery(`#/${[namespace, screen, name].filter(Boolean).join("/")}`, query);

export function go(to: string): void {
  location.hash = to;
}

export function replace(to: string): void {
  history.replaceState(null, "", to);
  fragment.value = location.hash;
}

/** Changes the view's parameters, and adds no step to the history. */
export function adjust(changes: Query): void {
  const { namespace, screen, name, query } = place.value;
  replace(href(namespace, screen, name, { ...query, ...changes }));
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Process Fabric`;
  }, [title]);
}
