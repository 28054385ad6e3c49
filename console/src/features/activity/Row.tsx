import { ActionIcon, Button, VisuallyHidden } from "@mantine/core";
import {
  type Icon,
  IconAlertTriangle,
  IconGauge,
  IconHandStop,
  IconHelpCircle,
  IconHourglass,
  IconMessage,
  IconMessageOff,
  IconMessageQuestion,
  IconPlayerPause,
  IconProgress,
  IconShieldCheck,
  IconTerminal2,
  IconTimeline,
} from "@tabler/icons-react";
import { memo } from "react";
import { Link } from "react-router";
import { useMay } from "@/api/permissions";
import { hasEnded } from "@/api/statuses";
import { executionPath } from "@/app/address";
import { StatusBadge, Tag, type Tone } from "@/components/badges";
import { Time } from "@/components/Time";
import { Verbatim } from "@/components/Verbatim";
import { conversationPath } from "@/features/conversation/address";
import { showProcesses, useProcessText } from "@/features/processes";
import { useReason } from "@/i18n/reasons";
import { wordFor } from "@/i18n/text";
import { useWords } from "@/i18n/words";
import classes from "./activity.module.css";
import type { Branch } from "./filters";
import { QuickCommands, QuickReceipt } from "./QuickCommands";
import { useText } from "./text";

type Reason = Branch["reasons"][number];

const LOOKS: Record<Exclude<Reason, "unfinished" | "ended">, [Tone, Icon]> = {
  unknown_write: ["orange", IconHelpCircle],
  approval: ["yellow", IconShieldCheck],
  takeover: ["yellow", IconHandStop],
  question: ["yellow", IconMessageQuestion],
  budget: ["yellow", IconGauge],
  paused: ["yellow", IconPlayerPause],
  command_not_applied: ["orange", IconAlertTriangle],
  child_running: ["blue", IconProgress],
  earlier_turn_running: ["blue", IconProgress],
  process_running: ["blue", IconProgress],
  response_incomplete: ["gray", IconMessageOff],
};

/** Enter opens the row that has the focus, because that is its link. */
export function moveFocus(step: 1 | -1): void {
  const rows = [...document.querySelectorAll<HTMLElement>("[data-branch]")];
  const place = rows.findIndex((row) => row.contains(document.activeElement));
  const next = rows[place < 0 ? 0 : place + step];
  next?.querySelector("a")?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

export const Row = memo(function Row({ branch }: { branch: Branch }) {
  const text = useText();
  const { processes } = useProcessText();
  const isChat = branch.kind === "agent" && branch.linked;
  const conversation = conversationPath(branch.conversation_id, isChat ? branch.id : undefined);
  const execution = executionPath(branch.about_id);
  const other = isChat
    ? { to: execution, label: text.openExecution, Glyph: IconTimeline }
    : { to: conversation, label: text.openConversation, Glyph: IconMessage };
  return (
    <li className={classes.row} data-branch={branch.id}>
      <div className={classes.state}>
        {branch.reasons.map((reason) => (
          <ReasonTag key={reason} reason={reason} branch={branch} />
        ))}
      </div>
      <div className={classes.work}>
        <Link to={isChat ? conversation : execution} className={classes.title}>
          <Name branch={branch} />
        </Link>
        <Facts branch={branch} />
      </div>
      <div className={classes.who}>
        <VisuallyHidden>{text.startedBy} </VisuallyHidden>
        <Verbatim>{branch.principal}</Verbatim>{" "}
        <small>
          {text.via} <Verbatim>{wordFor(text.sources, branch.source)}</Verbatim>
        </small>
      </div>
      <div className={classes.when}>
        <Time at={branch.since} />
      </div>
      <div className={classes.actions}>
        <Decide branch={branch} />
        {hasProcesses(branch) && (
          <ActionIcon aria-label={processes} title={processes} onClick={() => showProcesses(branch.conversation_id)}>
            <IconTerminal2 size={16} aria-hidden />
          </ActionIcon>
        )}
        <QuickCommands branch={branch} name={<Name branch={branch} />} />
        <ActionIcon component={Link} to={other.to} aria-label={other.label} title={other.label}>
          <other.Glyph size={16} aria-hidden />
        </ActionIcon>
      </div>
      <QuickReceipt branch={branch} />
    </li>
  );
});

const hasProcesses = (branch: Branch) =>
  branch.reasons.includes("process_running") || branch.status_reason === "process";

function ReasonTag({ reason, branch: { status, status_reason } }: { reason: Reason; branch: Branch }) {
  const text = useText();
  const words = useWords();
  // Yellow would say that it waits for a person.
  if (reason === "unfinished" && status === "waiting")
    return (
      <Tag tone="blue" icon={IconHourglass}>
        {status_reason && Object.hasOwn(text.waiting, status_reason)
          ? wordFor(text.waiting, status_reason)
          : words.status.waiting}
      </Tag>
    );
  if (reason === "unfinished" || reason === "ended") return <StatusBadge status={status} />;
  const [tone, icon] = LOOKS[reason];
  return (
    <Tag tone={tone} icon={icon}>
      {text.reasons[reason]}
    </Tag>
  );
}

/** A chat goes by its first message, and other work by its program and arguments. */
function Name({ branch: { kind, program, title, withheld, erased, id } }: { branch: Branch }) {
  const text = useText();
  if (kind === "agent" && !withheld && !erased)
    return title ? <Verbatim prose>{oneLine(title)}</Verbatim> : text.noText;
  return (
    <>
      <Verbatim>{kind === "agent" ? program : program.slice(program.lastIndexOf(":") + 1)}</Verbatim>{" "}
      <span className={classes.given}>
        {erased ? text.erased : <Verbatim mono>{withheld || !title ? id.slice(0, 8) : title}</Verbatim>}
      </span>
    </>
  );
}

const oneLine = (message: string) => message.replace(/[ \t\r\n]+/g, " ");

function Facts({ branch }: { branch: Branch }) {
  const text = useText();
  const words = useWords();
  const why = useReason();
  const [reason] = branch.reasons;
  const turns = branch.executions.length;
  const isChat = branch.kind === "agent";
  const readable = !branch.withheld && !branch.erased;
  const explains =
    branch.about_id === branch.id && branch.status !== "waiting" && (reason === "unfinished" || reason === "paused");
  return (
    <div className={classes.facts}>
      {(isChat ? readable : branch.program.includes(":")) && <Verbatim>{branch.program}</Verbatim>}
      {branch.subject && <Verbatim mono>{branch.subject}</Verbatim>}
      {explains && branch.status_reason && <Verbatim>{why(branch.status_reason)}</Verbatim>}
      {hasEnded(branch) && reason !== "ended" && reason !== "response_incomplete" && (
        <span>{words.status[branch.status]}</span>
      )}
      {turns > 1 && <span>{isChat ? text.turns(turns) : text.retries(turns - 1)}</span>}
      {branch.children.length > 0 && <span>{text.children(branch.children.length)}</span>}
      {branch.key && branch.source !== "http" && <Verbatim mono>{branch.key}</Verbatim>}
      {branch.error && <Verbatim>{oneLine(branch.error)}</Verbatim>}
      {readable && branch.latest_message && (
        <span>
          {text.latest} <Verbatim prose>{oneLine(branch.latest_message)}</Verbatim>
        </span>
      )}
    </div>
  );
}

/** Leads to where the most pressing matter is decided, for those who may decide it. */
function Decide({ branch }: { branch: Branch }) {
  const text = useText();
  const [reads, controls, approves] = [useMay("content"), useMay("control"), useMay("approve")];
  const [reason] = branch.reasons;
  if (!reason || !Object.hasOwn(text.act, reason)) return null;
  const answers = reason === "question" && controls && reads;
  if (!(reason === "budget" ? controls : answers || approves)) return null;
  // An unknown write that was abandoned has left the inbox.
  const to = branch.wait_id
    ? `/inbox?wait=${branch.wait_id}`
    : executionPath(branch.about_id, branch.unknown_writes[0]);
  return (
    <Button component={Link} to={to} variant="light" size="compact-sm" miw={66} mr={4}>
      {wordFor(text.act, reason)}
    </Button>
  );
}
