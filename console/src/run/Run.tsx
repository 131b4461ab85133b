// A run: its heading and actions, what needs attention, the tree, and the chosen process.
import { useEffect, useMemo, useState } from "preact/hooks";
import { newKey, post, route } from "../api/client.ts";
import { useAction, useGet } from "../api/hooks.ts";
import type { Api } from "../api/types.ts";
import { Confirm } from "../parts/Controls.tsx";
import { Await, Boundary, Empty, Failure } from "../parts/States.tsx";
import { Badge, Elapsed, Spent } from "../parts/Status.tsx";
import { Message } from "../parts/Value.tsx";
import { hasEnded, stateOf } from "../runs/state.ts";
import { adjust, go, href, place, useTitle } from "../shell/location.ts";
import { useRightsOver, useRunChanges, useScope } from "../shell/namespace.ts";
import { count, dollars, sentence, spaced } from "../text/format.ts";
import { linesOf, type Row, troubleIn } from "./family.ts";
import { Process } from "./Process.tsx";
import { REMEDIES } from "./remedies.ts";
import { Timeline } from "./Timeline.tsx";
import { type Family, useFamily } from "./useFamily.ts";

const ALL = "all";

interface Subject {
  process: Api["Process"];
  /** A resident's latest, newest first. */
  requests: Api["Request"][];
  request?: string;
}

export function Run({ name }: { name: string }) {
  useTitle(name);
  const { namespace, feed } = useScope();
  const gaps = feed.gaps.value;
  const process = useGet<Api["Process"]>(route(namespace, ["processes", name]), gaps);
  const isResident = process.data && !process.data.parent && process.data.type !== "Ephemeral";
  const path = route(namespace, ["processes", name, "requests"], { order: "newest", limit: 50 });
  const requests = useGet<Api["RequestList"]>(isResident ? path : null, gaps);
  useRunChanges(({ items }) => {
    if (!items.some((run) => run.name === name)) return;
    requests.reload();
    if (isResident) process.reload();
  });

  // A resident's page stays on the request that it opened with.
  const asked = place.value.query.request;
  const chosen = asked ?? requests.data?.items[0]?.id;
  useEffect(() => {
    if (chosen !== asked) adjust({ request: chosen });
  }, [chosen, asked]);

  const request = chosen === ALL ? undefined : chosen;
  const data = process.data && (!isResident || requests.data) && process.data;
  return (
    <Await loaded={{ data: data || undefined, error: process.error ?? requests.error }} heading={name}>
      {(found) => <Live key={request} process={found} requests={requests.data?.items ?? []} request={request} />}
    </Await>
  );
}

function Live(subject: Subject) {
  const { namespace } = useScope();
  const { name } = subject.process;
  const family = useFamily(namespace, name, subject.request);
  return (
    <Await loaded={family} heading={name}>
      {(data) => {
        const root = data.rows.get(name);
        return root ? (
          <Overview {...subject} family={data} root={root} />
        ) : (
          <Empty title="It was deleted" heading={name} />
        );
      }}
    </Await>
  );
}

function Overview({ family, root, ...subject }: Subject & { family: Family; root: Row }) {
  const { namespace } = useScope();
  const { process, requests, request } = subject;
  const lines = useMemo(() => linesOf(family.rows, root.name), [family]);
  const trouble = useMemo(() => troubleIn(lines), [lines]);
  // While the run is open the choice stays, so that a card never changes under an approver's finger.
  const [atFirst] = useState(trouble?.name);
  const opensAt = hasEnded(root.phase) ? trouble?.name : atFirst;
  const chosen = family.rows.get(place.value.query.process ?? opensAt ?? "") ?? root;
  const states = Map.groupBy(lines, ({ row }) => stateOf(row));
  const state = states.has("waiting") ? "waiting" : stateOf(root);
  const failures = states.get("failed")?.length ?? 0;
  return (
    <div class="page run">
      <div class="title">
        <div class="heading">
          <a class="muted" href={href(namespace, "runs", process.parent)}>
            {process.parent ?? "Runs"}
          </a>
          <span class="muted">/</span>
          <h1>{root.name}</h1>
          <Badge state={state} />
        </div>
        <div class="actions">
          {requests.length > 0 && <Requests requests={requests} chosen={request ?? ALL} />}
          <Actions {...subject} root={root} />
        </div>
      </div>
      <dl class="facts">
        <div>
          <dt>Contract</dt>
          <dd>
            <a href={href(namespace, "contracts", root.contract)}>{root.contract}</a>
          </dd>
        </div>
        <div>
          <dt>Started</dt>
          <dd>{new Date(1000 * root.start).toLocaleString()}</dd>
        </div>
        <div>
          <dt>{root.end ? "Took" : "Open for"}</dt>
          <dd>
            <Elapsed from={root.start - family.skew} to={root.end && root.end - family.skew} />
          </dd>
        </div>
        <div>
          <dt>Processes</dt>
          <dd>
            {count(lines.length)}
            {failures > 0 && <span class="tone failed"> · {count(failures)} failed</span>}
          </dd>
        </div>
        <div>
          <dt>Tokens</dt>
          <dd>
            <Spent used={{ tokens: root.tokens }} budget={root.budget} />
          </dd>
        </div>
        <div>
          <dt>Cost</dt>
          <dd>{Number(root.usd) ? <Spent used={{ usd: root.usd }} budget={root.budget} /> : dollars(0)}</dd>
        </div>
      </dl>
      {trouble && <Trouble row={trouble} isChosen={trouble === chosen} />}
      {family.isTruncated && (
        <p class="notice idle">Only {count(lines.length)} processes are shown. Open a child to see all below it.</p>
      )}
      <div class="split">
        <Timeline family={family} root={root} chosen={chosen.name} onChoose={(process) => adjust({ process })} />
        <Boundary key={chosen.name}>
          <Process
            row={chosen}
            request={chosen === root ? request : undefined}
            isRoot={chosen === root}
            skew={family.skew}
          />
        </Boundary>
      </div>
    </div>
  );
}

function Trouble({ row, isChosen }: { row: Row; isChosen: boolean }) {
  const hasFailed = stateOf(row) === "failed";
  const remedy = hasFailed && REMEDIES[row.reason];
  const what = row.waiting ? "waits for a person" : `${hasFailed ? "failed" : "is held up"}: ${spaced(row.reason)}`;
  return (
    <div class={`notice trouble ${hasFailed ? "failed" : "waiting"}`} role="status">
      <p>
        <strong>
          {row.name} {what}.
        </strong>{" "}
        {!row.waiting && <Message text={sentence(row.message)} />}
        {remedy && (
          <span class="remedy">
            <Message text={remedy} />
          </span>
        )}
      </p>
      {!isChosen && (
        <button type="button" onClick={() => adjust({ process: row.name })}>
          Show it
        </button>
      )}
    </div>
  );
}

function Requests({ requests, chosen }: { requests: Api["Request"][]; chosen: string }) {
  return (
    <select
      aria-label="Request"
      value={chosen}
      onChange={(e) => adjust({ request: e.currentTarget.value, process: "" })}
    >
      {requests.map(({ id, kind, phase, createdAt }) => (
        <option key={id} value={id}>
          {new Date(createdAt).toLocaleString()} · {kind} · {phase}
        </option>
      ))}
      {chosen !== ALL && !requests.some(({ id }) => id === chosen) && <option>{chosen}</option>}
      <option value={ALL}>All requests</option>
    </select>
  );
}

function Actions({ process, request, root }: Subject & { root: Row }) {
  const { namespace } = useScope();
  const may = useRightsOver(root.name, "terminate");
  const retrying = useAction();
  const [key] = useState(newKey);
  const path = (...parts: string[]) => ["processes", root.name, ...parts];
  const isResident = !process.parent && process.type !== "Ephemeral";
  const isAlive = !hasEnded(request ? process.phase : root.phase);
  const canRetry = !process.parent && hasEnded(root.phase) && root.phase !== "Succeeded";
  const retry = async () => {
    const run = await post<Api["Run"]>(route(namespace, path("retry"), { request }), undefined, key);
    go(href(namespace, "runs", run.process.name, { request: request && run.request?.id }));
  };
  return (
    <>
      {isResident && isAlive && may.send && (
        <a class="button" href={href(namespace, "chat", root.name)}>
          Chat
        </a>
      )}
      {canRetry && (isResident && isAlive ? may.send : may.run) && (
        <button type="button" class="primary" disabled={retrying.isBusy} onClick={() => retrying.run(retry)}>
          Retry
        </button>
      )}
      {request && !hasEnded(root.phase) && may.cancel && (
        <Confirm
          label="Cancel request"
          question="Cancel this request?"
          onConfirm={() => post(route(namespace, path("requests", request, "cancel")))}
        >
          Its children are stopped. {root.name} stays, and goes on with its next request.
        </Confirm>
      )}
      {isAlive && may.terminate && (
        <Confirm
          label="Stop"
          question={`Stop ${root.name}?`}
          onConfirm={() => post(route(namespace, path("terminate")))}
        >
          It ends with all of its descendants{isResident && ", and takes no more messages"}. Its record stays.
        </Confirm>
      )}
      <Failure message={retrying.error} />
    </>
  );
}
