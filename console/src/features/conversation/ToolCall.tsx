import { Text } from "@mantine/core";
import {
  type Icon,
  IconBan,
  IconCheck,
  IconChevronRight,
  IconHelpCircle,
  IconHourglass,
  IconMinus,
  IconPlayerPause,
  IconPlayerStop,
  IconProgress,
  IconX,
} from "@tabler/icons-react";
import { useMemo, useState } from "react";
import type { Schemas } from "@/api/client";
import { parseJson } from "@/api/json";
import { Tag, type Tone } from "@/components/badges";
import { visible } from "@/components/hidden";
import { JsonView } from "@/components/JsonView";
import { Verbatim } from "@/components/Verbatim";
import { WITHHELD } from "@/components/Withheld";
import { ProcessById, RecordedResult, StateTag, useProcessResult, useRunning } from "@/features/processes";
import { wordFor } from "@/i18n/text";
import { Attachments } from "./Attachments";
import classes from "./conversation.module.css";
import { useHere } from "./here";
import { Marks } from "./Messages";
import { Content, ExecutionLink } from "./parts";
import type { Entry, Message } from "./queries";
import { useText } from "./text";

const LOOKS: Record<Message["state"] | "paused", [Tone, Icon]> = {
  done: ["green", IconCheck],
  queued: ["gray", IconHourglass],
  pending: ["blue", IconProgress],
  paused: ["yellow", IconPlayerPause],
  cancelled: ["gray", IconBan],
  interrupted: ["gray", IconPlayerStop],
  truncated: ["gray", IconMinus],
  failed: ["red", IconX],
  refused: ["red", IconBan],
  not_started: ["gray", IconMinus],
  unknown: ["orange", IconHelpCircle],
};
const GLIMPSE = 160;

interface Props {
  message: Message;
  call: Schemas["ToolCall"];
  entry: Entry;
  /** The open wait that holds it up. */
  held: Schemas["WaitView"] | undefined;
}

export function ToolCall({ message, call, entry, held }: Props) {
  const text = useText();
  const [open, setOpen] = useState(entry.execution.kind === "call");
  const pending = message.state === "pending";
  const state = pending && entry.execution.status === "paused" ? "paused" : message.state;
  const [tone, icon] = LOOKS[state];
  const result = useMemo(() => structured(message.text), [message.text]);
  const ofProcess = useProcessResult(message, result);
  return (
    <fieldset className={classes.box} aria-label={text.callOf(call.name === WITHHELD ? "" : visible(call.name))}>
      <div className={classes.boxHead}>
        <button type="button" className={classes.toggle} aria-expanded={open} onClick={() => setOpen(!open)}>
          <IconChevronRight size={14} aria-hidden />
          <span className={classes.name}>
            <Content value={call.name}>
              <Verbatim mono>{call.name}</Verbatim>
            </Content>
          </span>
          {!open && call.arguments !== WITHHELD && (
            <span className={classes.glimpse}>
              <Verbatim mono>{glimpse(call.arguments)}</Verbatim>
            </span>
          )}
        </button>
        {pending && held ? (
          <Tag tone="yellow" icon={IconHourglass}>
            {wordFor(text.waitingFor, held.kind)}
          </Tag>
        ) : ofProcess?.reason ? (
          <StateTag of={ofProcess} />
        ) : (
          <Tag tone={tone} icon={icon}>
            {text.states[state]}
          </Tag>
        )}
        {message.child_id ? (
          <ExecutionLink id={message.child_id} />
        ) : (
          <ExecutionLink id={message.execution_id} effect={message.effect_id} />
        )}
      </div>
      {open && (
        <div className={classes.boxBody}>
          <Value label={text.arguments} value={call.arguments} />
          {ofProcess ? (
            <RecordedResult result={ofProcess} />
          ) : (
            message.text &&
            message.attachments.length === 0 && (
              <Value label={message.state === "done" ? text.result : text.toldToModel} value={result} />
            )
          )}
          {entry.shortened.includes(message.id) && !ofProcess && (
            <Text size="xs" c="dimmed">
              {text.shortened}
            </Text>
          )}
        </div>
      )}
      {call.name === "run_command" && <ItsProcess effect={message.effect_id} />}
      {message.attachments.length > 0 && (
        <div className={classes.boxBody} data-returned>
          <Attachments files={message.attachments} />
        </div>
      )}
      {(message.blocked || message.imported) && (
        <div className={classes.boxBody}>
          <Marks message={message} />
        </div>
      )}
    </fieldset>
  );
}

/** The process that a call has started, while it runs. It stays afterwards, so that no output goes from under a reader. */
function ItsProcess({ effect }: { effect: string | null }) {
  const { id: conversation } = useHere();
  const running = useRunning({ conversation }).data?.find((each) => each.effect_id === effect);
  const [seen, setSeen] = useState(running);
  if (running && running.id !== seen?.id) setSeen(running);
  return (
    seen && (
      <div className={classes.process}>
        <ProcessById id={seen.id} conversation={conversation} listed={running} opened={seen.kind === "foreground"} />
      </div>
    )
  );
}

export function Value({ label, value }: { label: string; value: unknown }) {
  return (
    <div className={classes.value}>
      <Text size="xs" c="dimmed">
        {label}
      </Text>
      <Content value={value}>
        {typeof value === "string" ? <Verbatim block>{value}</Verbatim> : <JsonView value={value} />}
      </Content>
    </div>
  );
}

function glimpse(given: unknown): string {
  const named = typeof given === "object" && given !== null && !Array.isArray(given);
  const parts = named
    ? Object.entries(given).map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    : [JSON.stringify(given)];
  return parts.join(", ").slice(0, GLIMPSE);
}

/** A model is told a result as text, which is JSON unless the result was text. */
function structured(result: string): unknown {
  try {
    return /^[[{]/.test(result) ? parseJson(result) : result;
  } catch {
    return result;
  }
}
