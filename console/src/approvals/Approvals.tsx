import { useState } from "preact/hooks";
import { route } from "../api/client.ts";
import { useGet } from "../api/hooks.ts";
import { useList } from "../api/pages.ts";
import type { Api } from "../api/types.ts";
import { Segments } from "../parts/Controls.tsx";
import { Await, Empty, More } from "../parts/States.tsx";
import { Ago } from "../parts/Status.tsx";
import { adjust, href, place, useTitle } from "../shell/location.ts";
import { useScope } from "../shell/namespace.ts";
import { revealed } from "../text/json.ts";
import { Decision, Outcome } from "./Decision.tsx";

const VIEWS = [
  ["", "Waiting"],
  ["decided", "Decided"],
] as const;

export function Approvals({ id }: { id: string }) {
  useTitle("Approvals");
  const { namespace } = useScope();
  const view = place.value.query.view === "decided" ? "decided" : "";
  return (
    <div class="page narrow">
      <div class="title">
        <h1>{id ? "A decision" : "Approvals"}</h1>
        {id ? (
          <a href={href(namespace, "approvals")}>All approvals</a>
        ) : (
          <Segments label="Which decisions" options={VIEWS} value={view} onChange={(view) => adjust({ view })} />
        )}
      </div>
      {id ? <One id={id} /> : view ? <History /> : <Inbox />}
    </div>
  );
}

/** A card that has been seen stays in its place, so that a tap never lands on a decision that has moved up. */
function Inbox() {
  const { namespace, feed } = useScope();
  const open = useList<Api["Decision"]>(namespace, ["decisions"], {}, 20, feed.decisions.value);
  const [seen] = useState(new Map<string, Api["Decision"]>());
  return (
    <Await loaded={open}>
      {({ items }) => {
        for (const decision of items) seen.set(decision.id, seen.get(decision.id) ?? decision);
        return (
          <>
            {[...seen.values()].map((decision) => (
              <Decision key={decision.id} decision={decision} isClosed={!items.some(({ id }) => id === decision.id)} />
            ))}
            {!items.length && (
              <div class="card">
                <Empty title="Nothing waits for a person" icon="succeeded">
                  Questions, and steps that need approval, appear here as they are asked.
                </Empty>
              </div>
            )}
            <More list={open} />
          </>
        );
      }}
    </Await>
  );
}

function One({ id }: { id: string }) {
  const { namespace, feed } = useScope();
  const find = (state: string) => route(namespace, ["decisions"], { state, id });
  const open = useGet<Api["DecisionList"]>(find("open"), feed.decisions.value);
  const isClosed = open.data?.items.length === 0;
  const decided = useGet<Api["DecisionList"]>(isClosed ? find("decided") : null);
  return (
    <Await loaded={isClosed ? decided : open}>
      {({ items: [decision] }) =>
        decision ? (
          <Decision decision={decision} isClosed={isClosed} />
        ) : (
          <div class="card">
            <Empty title="Nothing waits for this decision">
              It was withdrawn when its process ended, or the address is wrong.
            </Empty>
          </div>
        )
      }
    </Await>
  );
}

function History() {
  const { namespace, feed } = useScope();
  const query = { state: "decided", order: "newest" };
  const decided = useList<Api["Decision"]>(namespace, ["decisions"], query, 30, feed.decisions.value);
  return (
    <>
      <div class="card">
        <Await loaded={decided}>
          {({ items }) =>
            items.length ? (
              <ul class="rows">
                {items.map((decision) => (
                  <li key={decision.id}>
                    <div>
                      <a class="name" href={href(namespace, "approvals", decision.id)}>
                        {revealed(decision.question)}
                      </a>
                      <div class="muted small">
                        {[decision.decidedBy, decision.process].filter(Boolean).join(" · ")} ·{" "}
                        <Ago time={decision.decidedAt ?? decision.createdAt} />
                        {decision.reason && ` · “${decision.reason}”`}
                      </div>
                    </div>
                    <Outcome decision={decision} />
                  </li>
                ))}
              </ul>
            ) : (
              <Empty title="Nothing has been decided here" />
            )
          }
        </Await>
      </div>
      <More list={decided} />
    </>
  );
}
