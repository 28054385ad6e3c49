import {
  type Icon,
  IconArrowsSplit,
  IconBolt,
  IconClock,
  IconCommand,
  IconCpu,
  IconDice,
  IconFlag,
  IconHelpCircle,
  IconHourglass,
  IconPencil,
  IconRefresh,
  IconSearch,
  IconSparkles,
  IconTerminal2,
} from "@tabler/icons-react";
import { useMemo } from "react";
import { LOOKS, type Tone } from "@/components/badges";
import { visible } from "@/components/hidden";
import { inWords, lookOf, useProcessText } from "@/features/processes";
import { useReason } from "@/i18n/reasons";
import { wordFor } from "@/i18n/text";
import { useWords } from "@/i18n/words";
import type { Child, Effect, Row } from "./rows";
import { useTimelineText } from "./text";

/** What a row says. Untrusted text in it is already made visible. */
export interface Label {
  icon: Icon;
  title: string;
  detail?: string;
  outcome?: string;
  tone?: Tone;
}

const KEY_OR_COMMA = /"([\w.-]+)":|"(?:[^"\\]|\\.)*"?|,/g;

/** `{"order":"A1","cents":5}` as `order: "A1", cents: 5`. The JSON may be cut off anywhere. */
function spaced(json: string): string {
  const inner = json.endsWith("}") ? json.slice(1, -1) : `${json.slice(1)}…`;
  return visible(inner.replace(KEY_OR_COMMA, (token, key) => (key ? `${key}: ` : token === "," ? ", " : token)));
}

export function useLabel(): (row: Row) => Label {
  const text = useTimelineText();
  const words = useWords();
  const reason = useReason();
  const ofProcesses = useProcessText();
  // biome-ignore lint/correctness/useExhaustiveDependencies: `reason` is new at each render, and changes with `words`
  return useMemo(() => labeller(text, words, ofProcesses, reason), [text, words, ofProcesses]);
}

function labeller(
  text: ReturnType<typeof useTimelineText>,
  words: ReturnType<typeof useWords>,
  ofProcesses: ReturnType<typeof useProcessText>,
  reason: (code: string) => string,
) {
  const joined = (...parts: (string | false | null | undefined)[]) => parts.filter(Boolean).join(" · ");
  const because = (state: string, code?: string | null) => joined(state, code && reason(code));
  const who = (name: string) => (name === "reconciler" ? text.reconciler : visible(name));

  const ofChild = (child: Child): Label => ({
    icon: IconArrowsSplit,
    title: visible(child.program),
    outcome: joined(words.effectKind.child, because(words.status[child.status], child.reason)),
    tone: LOOKS.status[child.status][0],
  });

  function ofEffect(effect: Effect): Label {
    const { kind, operation, state, dispatches = [], findings = [] } = effect;
    const icons = { model: IconSparkles, helper: IconDice, child: IconArrowsSplit };
    const icon =
      kind === "step" || kind === "capability" ? (operation === "query" ? IconSearch : IconPencil) : icons[kind];
    const resolution = findings.findLast((each) => each.type === "resolved");
    const wasUnknown = dispatches.some((each) => each.state === "unknown");
    const found = resolution && wordFor(text.verdicts, resolution.verdict);
    const resent = dispatches.length > 1 && words.effectState[state];
    const outcome = resolution
      ? [words.effectState.unknown, found, resent].filter(Boolean).join(" → ")
      : because(words.effectState[state], effect.reason);
    return {
      icon,
      title: visible(effect.name),
      detail: effect.excerpt ? spaced(effect.excerpt) : undefined,
      outcome: joined(
        effect.seq < 0 && text.inherited,
        outcome,
        resent && !resolution && text.sentTimes(dispatches.length),
        effect.edited && text.edited,
      ),
      tone: wasUnknown ? "orange" : state === "succeeded" ? undefined : LOOKS.effectState[state][0],
    };
  }

  function ofWait({ wait, effect, child }: Row & { kind: "wait" }): Label {
    const { kind, state, settled_by: by, settled_at: at } = wait;
    const verdict = effect?.findings?.find((each) => each.type === "resolved" && each.at === at)?.verdict;
    const byItself = kind === "timer" || kind === "child" || kind === "steer" || kind === "process";
    const answered = byItself ? text.over : kind === "approval" ? text.approved : words.waitState.answered;
    const how = verdict ? text.settled : state === "answered" ? answered : words.waitState[state];
    return {
      icon: kind === "reconciliation" ? IconHelpCircle : kind === "timer" ? IconClock : IconHourglass,
      title: kind === "child" ? text.waitForChild : kind === "process" ? text.waitForProcess : words.waitKind[kind],
      detail: visible(effect?.name ?? child?.program ?? ""),
      outcome: by ? text.by(how, who(by)) : how,
      tone: state === "answered" ? undefined : LOOKS.waitState[state][0],
    };
  }

  return (row: Row): Label => {
    switch (row.kind) {
      case "attempt": {
        const { number, cause, inspecting, ending } = row.attempt;
        return {
          icon: row.recovers ? IconRefresh : IconCpu,
          title: text.attempt(number),
          detail: inspecting ? text.inspecting : number > 1 ? words.cause[cause] : undefined,
          outcome: ending ? text.endings[ending] : words.status.running,
          tone: ending === "interrupted" ? "red" : ending ? undefined : "blue",
        };
      }
      case "gap": {
        const title = text.interruptions[row.attempt.interruption ?? "worker_died"];
        return { icon: IconBolt, title, outcome: row.until === null ? text.noWorkerYet : text.noWorker, tone: "red" };
      }
      case "effect": {
        const label = ofEffect(row.effect);
        return row.child ? { ...ofChild(row.child), detail: label.detail } : label;
      }
      case "child":
        return ofChild(row.child);
      case "wait":
        return ofWait(row);
      case "command": {
        const { kind, principal, state } = row.command;
        return {
          icon: IconCommand,
          title: wordFor(words.command, kind),
          detail: visible(principal),
          outcome: words.receiptState[state],
          tone: state === "applied" ? undefined : LOOKS.receiptState[state][0],
        };
      }
      case "process": {
        const { process } = row;
        const [tone] = lookOf(process);
        return {
          icon: IconTerminal2,
          title: ofProcesses.named(process.id.slice(0, 8)),
          detail: ofProcesses.kinds[process.kind],
          outcome: inWords(ofProcesses, { ...process, stopping: process.stopping_at !== null }),
          tone: tone === "green" ? undefined : tone,
        };
      }
      case "stop": {
        const { status, reason: code } = row.stop;
        const [tone, icon] = LOOKS.status[status];
        return { icon, title: words.status[status], detail: code ? reason(code) : undefined, tone };
      }
      case "note":
        return { icon: IconFlag, title: text.notes[row.note.type] };
    }
  };
}
