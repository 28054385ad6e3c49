import type { Schemas } from "@/api/client";
import type { Chart } from "./chart";

export type Attempt = Schemas["TimelineAttempt"];
export type Effect = Schemas["TimelineEffect"];
export type Child = Schemas["TimelineChild"];

/** `key` names a row in the address, and `seq` orders it. */
export type Row = { key: string; seq: number } & (
  | { kind: "attempt"; attempt: Attempt; recovers: boolean }
  | { kind: "gap"; attempt: Attempt; until: number | null }
  | { kind: "effect"; effect: Effect; child?: Child; lastHeard: Map<number, number> }
  | { kind: "child"; child: Child }
  | { kind: "wait"; wait: Schemas["TimelineWait"]; effect?: Effect; child?: Child }
  | { kind: "command"; command: Schemas["TimelineCommand"] }
  | { kind: "process"; process: Schemas["TimelineProcess"] }
  | { kind: "stop"; stop: Schemas["TimelineStop"] }
  | { kind: "note"; note: Schemas["TimelineNote"] }
);

/** Their wait's row says who answered, and how. */
const ANSWERS = ["approve", "reject", "answer", "resolve"];
/** The row of the gap covers these pauses. */
const AWAITING_A_WORKER = ["interrupted", "shutdown"];

export function rowsOf(chart: Chart): Row[] {
  const rows: Row[] = [];
  const at = (seq: number) => ({ key: String(seq), seq });
  const children = new Map(chart.children.map((child) => [child.id, child]));
  const unplaced = new Set(chart.children);
  const stops = chart.stops.filter((stop) => !AWAITING_A_WORKER.includes(stop.reason ?? ""));
  const waited = new Map<string | null, Effect | undefined>(chart.waits.map((wait) => [wait.effect_id, undefined]));
  /** When a lost worker was last heard from, by the time at which its loss was noticed. */
  const lastHeard = new Map<number, number>();

  chart.attempts.forEach((attempt, index) => {
    const recovers = chart.attempts[index - 1]?.ending === "interrupted";
    rows.push({ ...at(attempt.seq), kind: "attempt", attempt, recovers });
    const { interrupted_seq: seq, interrupted_at: noticed, ended_at: heard } = attempt;
    if (seq === null || noticed === null || heard === null) return;
    lastHeard.set(noticed, heard);
    const next = [chart.attempts[index + 1]?.started_at, stops.find((stop) => stop.seq > seq)?.at];
    const until = attempt.inspecting ? noticed : Math.min(...next.map((each) => each ?? Number.POSITIVE_INFINITY));
    rows.push({ ...at(seq), kind: "gap", attempt, until: Number.isFinite(until) ? until : null });
  });
  for (const effect of chart.effects) {
    const child = children.get(effect.child_id ?? "");
    if (child) unplaced.delete(child);
    if (waited.has(effect.id)) waited.set(effect.id, effect);
    rows.push({ key: effect.id, seq: effect.seq, kind: "effect", effect, child, lastHeard });
  }
  for (const wait of chart.waits) {
    const [effect, child] = [waited.get(wait.effect_id), children.get(wait.child_id ?? "")];
    rows.push({ ...at(wait.seq), kind: "wait", wait, effect, child });
  }
  for (const command of chart.commands) {
    if (command.source === "recovery" || ANSWERS.includes(command.kind)) continue;
    rows.push({ ...at(command.seq), kind: "command", command });
  }
  for (const process of chart.processes) rows.push({ ...at(process.seq), kind: "process", process });
  for (const stop of stops) rows.push({ ...at(stop.seq), kind: "stop", stop });
  for (const note of chart.notes) rows.push({ ...at(note.seq), kind: "note", note });
  // A fork of a child, or a child whose start was erased, belongs to no effect.
  for (const child of unplaced) rows.push({ key: child.id, seq: Number.MAX_SAFE_INTEGER, kind: "child", child });
  return rows.sort((one, other) => one.seq - other.seq);
}

export const FILTERS = ["all", "trouble", "writes", "waits", "children"] as const;
export type Filter = (typeof FILTERS)[number];

export function passes(row: Row, filter: Filter): boolean {
  switch (filter) {
    case "all":
      return true;
    case "trouble":
      return isTrouble(row);
    case "writes":
      return row.kind === "effect" && row.effect.operation === "mutation";
    case "waits":
      return row.kind === "wait";
    case "children":
      return row.kind === "child" || (row.kind === "effect" && !!row.effect.child_id);
  }
}

/** Failures, crashes and doubts, with what settled them. */
function isTrouble(row: Row): boolean {
  switch (row.kind) {
    case "attempt":
      return row.recovers || row.attempt.ending === "interrupted";
    case "gap":
      return true;
    case "effect": {
      const { state, dispatches = [] } = row.effect;
      const unconfirmed = dispatches.some((each) => each.state === "failed" || each.state === "unknown");
      return unconfirmed || state === "failed" || state === "not_started" || row.child?.status === "failed";
    }
    case "child":
      return row.child.status === "failed";
    case "wait":
      return row.wait.kind === "reconciliation" || row.wait.state === "rejected" || row.wait.state === "expired";
    case "command":
      return row.command.state === "rejected";
    case "process": {
      const { reason, exit_code: code } = row.process;
      return reason === "finished" ? code !== 0 : reason === "lost" || reason === "timeout";
    }
    case "stop":
      return row.stop.status === "failed";
    case "note":
      return false;
  }
}
