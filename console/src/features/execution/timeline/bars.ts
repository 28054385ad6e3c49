import { LOOKS, type Tone } from "@/components/badges";
import { lookOf } from "@/features/processes";
import type { Child, Row } from "./rows";

/** A stretch of a row's time. `to` is null while it lasts, and equals `from` for a moment. */
export interface Bar {
  from: number;
  to: number | null;
  tone: Tone;
  /** A call is `held` until it is sent, then `work`, and perhaps in `doubt`. `span` is an attempt or a child. */
  shape: "held" | "work" | "span" | "idle" | "doubt" | "dot" | "crash";
}

const mark = (at: number, tone: Tone, shape: Bar["shape"] = "dot"): Bar => ({ from: at, to: at, tone, shape });

export function barsOf(row: Row): Bar[] {
  switch (row.kind) {
    case "attempt": {
      const { started_at: from, ended_at: to, ending } = row.attempt;
      const span: Bar = { from, to, tone: row.recovers ? "violet" : "gray", shape: "span" };
      return ending === "interrupted" && to !== null ? [span, mark(to, "red", "crash")] : [span];
    }
    case "gap":
      return [{ from: row.attempt.ended_at ?? row.attempt.started_at, to: row.until, tone: "red", shape: "doubt" }];
    case "effect":
      return row.child ? [childBar(row.child)] : effectBars(row);
    case "child":
      return [childBar(row.child)];
    case "wait": {
      const { opened_at: from, settled_at: to, kind, state } = row.wait;
      const tone =
        kind === "reconciliation"
          ? "orange"
          : ["timer", "child", "steer", "process"].includes(kind)
            ? "gray"
            : "yellow";
      const idle: Bar = { from, to, tone, shape: "idle" };
      return to === null || tone === "gray" ? [idle] : [idle, mark(to, LOOKS.waitState[state][0])];
    }
    case "command": {
      const { accepted_at: from, concluded_at: to, state } = row.command;
      if (to === null) return [mark(from, "blue")];
      return [{ from, to, tone: "blue", shape: "idle" }, mark(to, LOOKS.receiptState[state][0])];
    }
    case "process": {
      const { started_at: from, ended_at: to, stopping_at: told } = row.process;
      const span: Bar = { from, to, tone: lookOf(row.process)[0], shape: "span" };
      return told === null ? [span] : [span, mark(told, "gray")];
    }
    case "stop": {
      const { at, until, status } = row.stop;
      return [
        status === "paused"
          ? { from: at, to: until, tone: "yellow", shape: "idle" }
          : mark(at, LOOKS.status[status][0]),
      ];
    }
    case "note":
      return [mark(row.note.at, "gray")];
  }
}

function childBar(child: Child): Bar {
  return { from: child.created_at, to: child.ended_at, tone: LOOKS.status[child.status][0], shape: "span" };
}

function effectBars({ effect, lastHeard }: Row & { kind: "effect" }): Bar[] {
  const { at, state, dispatches = [], findings = [] } = effect;
  if (!dispatches.length) return at == null ? [] : [mark(at, LOOKS.effectState[state][0])];
  const [first] = dispatches;
  // Nearly all of a long timeline's effects are like this.
  if (first?.state === "succeeded" && first.at === at)
    return [{ from: at, to: first.ended_at ?? at, tone: "green", shape: "work" }];
  const resolutions = findings.filter((finding) => finding.type === "resolved");
  const bars = dispatches.flatMap((dispatch, index): Bar[] => {
    const ended = dispatch.ended_at ?? null;
    // The end of a call whose worker was lost is recorded only when someone notices.
    const heard = ended !== null && dispatch.reason === "interrupted" ? lastHeard.get(ended) : undefined;
    const to = heard ?? ended;
    const work: Bar = { from: dispatch.at, to, tone: LOOKS.effectState[dispatch.state][0], shape: "work" };
    if (dispatch.state !== "unknown" || to === null) return [work];
    const until = resolutions.find((each) => each.at >= to)?.at ?? dispatches[index + 1]?.at ?? null;
    return [{ from: to, to: until, tone: "orange", shape: "doubt" }, work];
  });
  const sent = first?.at ?? 0;
  const held: Bar[] = at != null && at < sent ? [{ from: at, to: sent, tone: "gray", shape: "held" }] : [];
  return [...held, ...bars, ...resolutions.map((each) => mark(each.at, each.verdict === "applied" ? "green" : "gray"))];
}

/** From the first bar to the last. The time before a call was sent counts for its wait. */
export function lengthOf(bars: Bar[], now: number): number {
  let [first, last] = [Number.POSITIVE_INFINITY, 0];
  for (const bar of bars.filter(({ shape }) => shape !== "held"))
    [first, last] = [Math.min(first, bar.from), Math.max(last, bar.to ?? now)];
  return Math.max(0, last - first);
}
