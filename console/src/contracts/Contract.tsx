import type { ComponentChildren } from "preact";
import { Fragment } from "preact";
import { useRef } from "preact/hooks";
import { newKey, post, route } from "../api/client.ts";
import { useAction, useGet } from "../api/hooks.ts";
import type { Api } from "../api/types.ts";
import { Copy } from "../parts/Controls.tsx";
import { Await, Failure } from "../parts/States.tsx";
import { Ago, Badge, Meter } from "../parts/Status.tsx";
import { Json, Message, Value } from "../parts/Value.tsx";
import { hasEnded } from "../runs/state.ts";
import { useRuns } from "../runs/useRuns.ts";
import { go, href, useTitle } from "../shell/location.ts";
import { useScope } from "../shell/namespace.ts";
import { count, dollars, sentence, spaced } from "../text/format.ts";
import { Capabilities } from "./Capabilities.tsx";
import { Readiness } from "./Contracts.tsx";
import { asCommand, asManifest } from "./commands.ts";
import { useInput } from "./Input.tsx";

type Props = { contract: Api["Contract"] };

export function Contract({ name }: { name: string }) {
  useTitle(name);
  const { namespace, may, feed } = useScope();
  const loaded = useGet<Api["Contract"]>(route(namespace, ["contracts", name]), feed.gaps.value);
  return (
    <Await loaded={loaded} heading={name}>
      {(contract) => (
        <div class="page">
          <div class="title">
            <div class="heading">
              <a class="muted" href={href(namespace, "contracts")}>
                Contracts
              </a>
              <span class="muted">/</span>
              <h1>{name}</h1>
              <Readiness contract={contract} />
            </div>
          </div>
          {!contract.ready && (
            <p class="notice failed">
              <strong>{spaced(contract.reason)}.</strong> <Message text={sentence(contract.message)} />
            </p>
          )}
          {contract.warnings?.map((warning) => (
            <p key={warning} class="notice waiting">
              {sentence(warning)}
            </p>
          ))}
          <div class="columns">
            {contract.ready && <Terms contract={contract} />}
            <div class="stack">
              {contract.ready && <Start contract={contract} />}
              {may.list && <Latest contract={name} />}
            </div>
          </div>
        </div>
      )}
    </Await>
  );
}

export function Section({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section class="card section" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

function Terms({ contract }: Props) {
  const { namespace } = useScope();
  const { task, capabilities, reach = [], inputSchema, outputSchema } = contract;
  return (
    <div class="stack">
      <Section title="Task">
        <Value value={task} isProse />
        {Object.entries({ input: inputSchema, answer: outputSchema }).map(
          ([name, schema]) =>
            schema && (
              <details key={name}>
                <summary class="label">The schema of its {name}</summary>
                <Json value={schema} />
              </details>
            ),
        )}
      </Section>
      <Section title="May touch">
        <Capabilities capabilities={capabilities} />
      </Section>
      <Section title="May reach">
        {reach.length ? (
          <div class="tags">
            {reach.map((name) => (
              <a key={name} class="button" href={href(namespace, "contracts", name)}>
                {name}
              </a>
            ))}
          </div>
        ) : (
          <p class="muted">It can cause no other contract to run.</p>
        )}
      </Section>
      <Section title="May spend">
        <Budgets contract={contract} />
      </Section>
    </div>
  );
}

function Budgets({ contract: { limits = {}, dailyBudget = {}, dailyBudgetLeft = {} } }: Props) {
  const show = (name: string, value: unknown) =>
    name === "usd" ? dollars(value) : typeof value === "number" ? count(value) : String(value);
  const label = (name: string) => (name === "usd" ? "Dollars" : sentence(spaced(name)));
  return (
    <dl class="pairs">
      {Object.entries(limits).map(([name, value]) => (
        <Fragment key={name}>
          <dt>{label(name)}</dt>
          <dd>
            {show(name, value)} <span class="muted">{name === "maxDepth" ? "levels" : "for each request"}</span>
          </dd>
        </Fragment>
      ))}
      {Object.entries(dailyBudget).map(([name, limit]) => (
        <Fragment key={`daily ${name}`}>
          <dt>{label(name)} a day</dt>
          <dd>
            {show(name, dailyBudgetLeft[name] ?? 0)} left of {show(name, limit)}
            <Meter used={Number(limit) - Number(dailyBudgetLeft[name] ?? 0)} limit={Number(limit)} />
          </dd>
        </Fragment>
      ))}
    </dl>
  );
}

function Start({ contract: { name, inputSchema } }: Props) {
  const { namespace, may } = useScope();
  const input = useInput(inputSchema, "Input");
  const action = useAction();
  const keys = useRef(new Map<string, string>()).current; // so that a second click after a lost answer starts nothing new
  const start = (body: string, resident?: true) =>
    action.run(async () => {
      keys.set(body, keys.get(body) ?? newKey());
      const run = await post<Api["Run"]>(
        route(namespace, ["contracts", name, "runs"], { resident }),
        body,
        keys.get(body),
      );
      go(href(namespace, resident ? "chat" : "runs", run.process.name));
    });
  const onSubmit = (event: Event) => {
    event.preventDefault();
    const body = input.read();
    if (body && may.run) void start(body);
  };
  const written = (write: typeof asCommand) => () => {
    const body = input.read();
    return body && write(namespace, name, body);
  };
  return (
    <Section title="Start a run">
      <form noValidate onSubmit={onSubmit}>
        {input.fields}
        <Failure message={action.error} />
        <div class="actions start">
          {may.run && (
            <button type="submit" class="primary" disabled={action.isBusy}>
              Start
            </button>
          )}
          {may.run && may.send && (
            <button type="button" disabled={action.isBusy} onClick={() => start("", true)}>
              Open a chat
            </button>
          )}
          <Copy label="Copy as CLI" text={written(asCommand)} />
          <Copy label="Copy as YAML" text={written(asManifest)} />
        </div>
        {!may.run && <p class="muted small">Starting it needs the right to create agentprocesses.</p>}
      </form>
    </Section>
  );
}

function Latest({ contract }: { contract: string }) {
  const { namespace, may } = useScope();
  const runs = useRuns({ contract }, 8);
  return (
    <Section title="Latest runs">
      <Await loaded={runs}>
        {({ items }) =>
          items.length ? (
            <>
              <ul class="rows">
                {items.slice(0, 8).map((run) => (
                  <li key={run.name}>
                    <div>
                      <a class="name" href={href(namespace, "runs", run.name)}>
                        {run.name}
                      </a>{" "}
                      <span class="muted small">
                        <Ago time={run.createdAt} />
                      </span>
                    </div>
                    {may.send && run.type !== "Ephemeral" && !hasEnded(run.phase) && (
                      <a class="button" href={href(namespace, "chat", run.name)} aria-label={`Chat with ${run.name}`}>
                        Chat
                      </a>
                    )}
                    <Badge state={run.state} />
                  </li>
                ))}
              </ul>
              <a href={href(namespace, "runs", "", { contract })}>All of its runs</a>
            </>
          ) : (
            <p class="muted">It has no run of its own.</p>
          )
        }
      </Await>
    </Section>
  );
}
