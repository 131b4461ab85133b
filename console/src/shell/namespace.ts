// The chosen namespace: what the user may do there, and the one stream that says what has changed.
import { signal } from "@preact/signals";
import { createContext } from "preact";
import { useContext, useEffect, useMemo } from "preact/hooks";
import { follow, route } from "../api/client.ts";
import { useGet } from "../api/hooks.ts";
import type { Api } from "../api/types.ts";

export class Feed {
  readonly connection = signal<"connecting" | "live" | "lost">("connecting");
  readonly openDecisions = signal(0);
  /** Counts the times that the open decisions have changed. */
  readonly decisions = signal(0);
  /** Counts the times that changes may have been missed. */
  readonly gaps = signal(0);
  readonly listeners = new Set<(changes: Api["RunChanges"]) => void>();

  hear(name: string, data: string): void {
    if (name === "ready" || name === "resync") {
      this.connection.value = "live";
      this.gaps.value += 1;
    } else if (name === "decisions") {
      this.openDecisions.value = (JSON.parse(data) as Api["OpenDecisions"]).open;
      this.decisions.value += 1;
    } else if (name === "runs") {
      const changes: Api["RunChanges"] = JSON.parse(data);
      for (const listener of this.listeners) listener(changes);
    }
  }
}

export function useFeed(namespace: string, isAllowed: boolean, onRefused: () => void): Feed {
  const feed = useMemo(() => new Feed(), [namespace]);
  useEffect(() => {
    if (!isAllowed) return;
    return follow(route(namespace, ["events"]), {
      event: (name, data) => feed.hear(name, data),
      failed(refusal) {
        feed.connection.value = "lost";
        if (!refusal.mayPass) onRefused();
      },
    });
  }, [feed, isAllowed]);
  return feed;
}

interface Scope {
  namespace: string;
  may: Api["Permissions"];
  feed: Feed;
}

export const ScopeContext = createContext<Scope | null>(null);

export function useScope(): Scope {
  const scope = useContext(ScopeContext);
  if (!scope) throw new Error("a screen needs a namespace");
  return scope;
}

export function useRunChanges(listener: (changes: Api["RunChanges"]) => void): void {
  const { feed } = useScope();
  useEffect(() => {
    feed.listeners.add(listener);
    return () => void feed.listeners.delete(listener);
  });
}

/** A rule with `resourceNames` may allow for one process what is not allowed for all. */
export function useRightsOver(process: string, ...needed: (keyof Api["Permissions"])[]): Api["Permissions"] {
  const { namespace, may } = useScope();
  const path = needed.every((right) => may[right]) ? null : route(namespace, ["permissions"], { process });
  return useGet<Api["Permissions"]>(path).data ?? may;
}
