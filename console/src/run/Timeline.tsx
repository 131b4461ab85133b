// The family as one tree on a time axis. Only the rows in view are in the document.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Icon } from "../parts/Icon.tsx";
import { now, Spent, STATE_NAMES } from "../parts/Status.tsx";
import { stateOf } from "../runs/state.ts";
import { count, duration, sentence, spaced } from "../text/format.ts";
import { ancestorsOf, type Line, linesOf, type Row, type SpanKind, spansOf, ticksFor } from "./family.ts";
import type { Family } from "./useFamily.ts";

const ROW = 32; // pixels, as `--row` in run.css
const MARGIN = 10; // rows beyond each edge
const KINDS: SpanKind[] = ["queued", "starting", "working", "model", "tool", "children", "person", "waiting"];

interface Props {
  family: Family;
  root: Row;
  chosen: string;
  onChoose(name: string): void;
}

interface Axis {
  start: number;
  length: number;
  now: number;
}

export function Timeline({ family, root, chosen, onChoose }: Props) {
  const [collapsed, setCollapsed] = useState<ReadonlySet<string>>(new Set());
  const lines = useMemo(() => linesOf(family.rows, root.name, collapsed), [family, collapsed]);
  const index = useMemo(() => lines.findIndex(({ row }) => row.name === chosen), [lines, chosen]);
  const { scroller, first, last, measure } = useWindow();
  const axis = useAxis(family, root);

  const toggle = (name: string) => {
    const next = new Set(collapsed);
    if (!next.delete(name)) next.add(name);
    setCollapsed(next);
    if (ancestorsOf(family.rows, chosen).includes(name)) onChoose(name);
  };

  useEffect(() => {
    const above = ancestorsOf(family.rows, chosen);
    if (index < 0) setCollapsed(new Set([...collapsed].filter((name) => !above.includes(name))));
  }, [chosen]);

  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element || index < 0) return;
    const [top, bottom] = [index * ROW, (index + 2) * ROW - element.clientHeight]; // the axis takes one row
    const isFar = top < element.scrollTop - ROW || bottom > element.scrollTop + ROW;
    element.scrollTop = isFar ? (top + bottom) / 2 : Math.max(bottom, Math.min(top, element.scrollTop));
    measure();
  }, [chosen, index < 0]);

  const onKeyDown = (event: KeyboardEvent) => {
    const line = lines[index];
    if (!line || event.altKey || event.metaKey) return;
    const { name, parent } = line.row;
    const isOpen = line.children > 0 && !collapsed.has(name);
    const page = last - first - 2 * MARGIN;
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -index, End: lines.length };
    const step = event.key === "ArrowRight" && isOpen ? 1 : moves[event.key as keyof typeof moves];
    if (step !== undefined) onChoose(lines[Math.max(0, Math.min(index + step, lines.length - 1))]?.row.name ?? name);
    else if (event.key === (isOpen ? "ArrowLeft" : "ArrowRight") && line.children) toggle(name);
    else if (event.key === "ArrowLeft" && line.depth && parent) onChoose(parent);
    else return;
    event.preventDefault();
  };

  const onClick = ({ target }: MouseEvent) => {
    const name = (target as Element).closest<HTMLElement>("[data-name]")?.dataset.name;
    if (name) ((target as Element).closest(".twisty") ? toggle : onChoose)(name);
  };

  // The chosen row is always there, for assistive technology to find.
  const visible = Array.from({ length: last - first }, (_, offset) => first + offset);
  const shown = index < first ? [index, ...visible] : index >= last ? [...visible, index] : visible;
  return (
    <section class="card timeline" aria-label="Timeline">
      <div
        ref={scroller}
        class="tree"
        role="tree"
        aria-label="Processes"
        aria-activedescendant={index < 0 ? undefined : `row-${chosen}`}
        tabIndex={0}
        onScroll={measure}
        onKeyDown={onKeyDown}
        onClick={onClick}
      >
        <div class="line axis" aria-hidden="true">
          <span>Process</span>
          <span class="track">
            {ticksFor(axis.length).map((time) => (
              <i key={time} style={{ left: `${(100 * time) / axis.length}%` }}>
                {duration(time)}
              </i>
            ))}
          </span>
          <span class="number">Took</span>
          <span class="number">Spend</span>
        </div>
        <div class="lines" role="none" style={{ height: `${lines.length * ROW}px` }}>
          {shown.map((at) => {
            const line = lines[at];
            if (!line) return null;
            const { name } = line.row;
            return <Item key={name} {...{ line, at, axis }} isChosen={at === index} isOpen={!collapsed.has(name)} />;
          })}
        </div>
      </div>
      <ul class="legend" aria-label="Legend">
        {KINDS.map((kind) => (
          <li key={kind}>
            <i class={`span-${kind}`} />
            {sentence(kind)}
          </li>
        ))}
      </ul>
    </section>
  );
}

function useWindow() {
  const scroller = useRef<HTMLDivElement>(null);
  const [first, setFirst] = useState(0);
  const [size, setSize] = useState(30);
  const measure = () => {
    setFirst(Math.max(Math.floor((scroller.current?.scrollTop ?? 0) / ROW) - MARGIN, 0));
    setSize(Math.ceil((scroller.current?.clientHeight ?? 0) / ROW));
  };
  useEffect(() => {
    const observer = new ResizeObserver(measure);
    if (scroller.current) observer.observe(scroller.current);
    return () => observer.disconnect();
  }, []);
  return { scroller, first, last: first + size + 2 * MARGIN, measure };
}

/** It ends with the last of the family. Only while one is open does it follow the clock. */
function useAxis(family: Family, root: Row): Axis {
  const latest = useMemo(() => {
    const rows = [...family.rows.values()];
    return { isOpen: rows.some((row) => !row.end), time: Math.max(...rows.map((row) => row.end ?? row.start)) };
  }, [family]);
  const end = latest.isOpen ? Math.max(latest.time, now.value + family.skew) : latest.time;
  return { start: root.start, length: Math.max(end - root.start, 0.01), now: end };
}

interface ItemProps {
  line: Line;
  at: number;
  axis: Axis;
  isChosen: boolean;
  isOpen: boolean;
}

function Item({ line, at, axis, isChosen, isOpen }: ItemProps) {
  const { row, depth, children } = line;
  const state = stateOf(row);
  const end = row.end ?? axis.now;
  const box = (from: number, to: number) => ({
    left: `${(100 * (from - axis.start)) / axis.length}%`,
    width: `${(100 * (to - from)) / axis.length}%`,
  });
  return (
    <div
      id={`row-${row.name}`}
      class={`line ${state}`}
      role="treeitem"
      tabIndex={-1}
      data-name={row.name}
      aria-level={depth + 1}
      aria-posinset={line.place}
      aria-setsize={line.siblings}
      aria-selected={isChosen}
      aria-expanded={children ? isOpen : undefined}
      style={{ top: `${at * ROW}px` }}
    >
      <span class="who" style={{ paddingLeft: `${14 * Math.min(depth, 10)}px` }}>
        <span class={children ? "twisty" : "leaf"}>{children > 0 && <Icon name="chevron" />}</span>
        <span class="tone" title={spaced(row.reason)}>
          <Icon name={row.reason === "Queued" ? "queued" : state} />
        </span>
        <span class="clipped" title={row.name}>
          {row.name}
        </span>
        <span class="unseen">{STATE_NAMES[state]}</span>
        {!["own", "child"].includes(row.role) && <span class="tag">{spaced(row.role)}</span>}
        {children > 0 && !isOpen && <span class="tag">{count(children)}</span>}
      </span>
      <span class="track">
        <i class="span-idle" style={box(row.start, end)} />
        {spansOf(row, axis.now).map(({ kind, from, to }) => (
          <i
            key={from}
            class={`span-${kind}`}
            style={box(from, to)}
            title={`${sentence(kind)}: ${duration(to - from)}`}
          />
        ))}
      </span>
      <span class="number muted">{duration(end - row.start)}</span>
      <span class="number">
        <Spent used={row} budget={row.budget} />
      </span>
    </div>
  );
}
