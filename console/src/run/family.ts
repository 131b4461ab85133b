// A run's rows as a tree: their order, where to look first, and where their time went.
import type { Api } from "../api/types.ts";
import { stateOf } from "../runs/state.ts";

export type Row = Api["TimelineRow"];
export type SpanKind = Row["spans"][number][0];

export interface Line {
  row: Row;
  depth: number;
  /** Its place among its siblings, from 1, and their number. */
  place: number;
  siblings: number;
  children: number;
}

// An open process that has any other reason is held up by something that a person must mend.
const ORDINARY = /^(Working|Waiting|Starting|Queued|ContainerCreating|PodInitializing|Awaiting\w+)$/;

/** Depth first, with siblings in the order of their spawning, so that no row ever moves past another. */
export function linesOf(rows: Map<string, Row>, root: string, collapsed: ReadonlySet<string> = new Set()): Line[] {
  const below = Map.groupBy(rows.values(), (row) => row.parent);
  const lines: Line[] = [];
  const visit = (siblings: Row[], depth: number) => {
    siblings.sort((a, b) => a.position - b.position);
    for (const [index, row] of siblings.entries()) {
      const children = below.get(row.name) ?? [];
      lines.push({ row, depth, place: index + 1, siblings: siblings.length, children: children.length });
      if (!collapsed.has(row.name)) visit(children, depth + 1);
    }
  };
  const first = rows.get(root);
  visit(first ? [first] : [], 0);
  return lines;
}

export function ancestorsOf(rows: Map<string, Row>, name: string): string[] {
  const parent = rows.get(name)?.parent;
  return parent && rows.has(parent) ? [parent, ...ancestorsOf(rows, parent)] : [];
}

/**
 * The deepest process that waits for a person; else the deepest that is held up; else the deepest failure.
 * A failure that brought down all above it comes before one that a parent got over.
 */
export function troubleIn(lines: Line[]): Row | undefined {
  const fatal = new Set<string | undefined>();
  for (const { row, depth } of lines) {
    if (stateOf(row) === "failed" && (depth === 0 || fatal.has(row.parent))) fatal.add(row.name);
  }
  const kinds = [
    (row: Row) => row.waiting > 0,
    (row: Row) => fatal.has(row.name),
    (row: Row) => stateOf(row) === "active" && !ORDINARY.test(row.reason),
    (row: Row) => stateOf(row) === "failed",
  ];
  for (const isKind of kinds) {
    const found = lines.filter(({ row }) => isKind(row));
    if (found.length) return found.reduce((deepest, line) => (line.depth > deepest.depth ? line : deepest)).row;
  }
}

export function spansOf(row: Row, now: number): { kind: SpanKind; from: number; to: number }[] {
  const end = row.end ?? now;
  return row.spans
    .map(([kind, from], index) => ({ kind, from, to: Math.min(row.spans[index + 1]?.[1] ?? end, end) }))
    .filter(({ from, to }) => to > from);
}

export function timeByKind(row: Row, now: number): Map<SpanKind, number> {
  const totals = new Map<SpanKind, number>();
  for (const { kind, from, to } of spansOf(row, now)) totals.set(kind, (totals.get(kind) ?? 0) + to - from);
  return totals;
}

const STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];

/** Round times from the start, at most six. */
export function ticksFor(seconds: number): number[] {
  const step = [...STEPS, 43200].find((each) => 6 * each >= seconds) ?? Math.ceil(seconds / 6 / 86400) * 86400;
  return [0, 1, 2, 3, 4, 5].map((index) => index * step).filter((time) => time <= 0.85 * seconds);
}
