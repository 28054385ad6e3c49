import { Button, Stack, Text } from "@mantine/core";
import { Link } from "react-router";
import { executionPath } from "@/app/address";
import { StatusBadge } from "@/components/badges";
import { Id } from "@/components/Id";
import { Pairs } from "@/components/lists";
import { Time } from "@/components/Time";
import { Verbatim } from "@/components/Verbatim";
import { ProcessById } from "@/features/processes";
import { useWords } from "@/i18n/words";
import { ForkButton } from "../controls/CommandBar";
import { Who } from "../Overview";
import type { Snapshot } from "../queries";
import { Payload, ReceiptState } from "../Receipts";
import { useText } from "../text";
import { Settlement } from "../Waits";
import type { Chart } from "./chart";
import { EffectDetails } from "./EffectDetails";
import { useLabel } from "./labels";
import type { Child, Row } from "./rows";
import { useTimelineText } from "./text";

const moment = (at: number | null) => at !== null && <Time at={at} absolute />;

export function Details({ row, snapshot, chart }: { row: Row; snapshot: Snapshot; chart: Chart }) {
  const label = useLabel()(row);
  const forkable = row.kind === "effect" || (row.kind === "wait" && !row.wait.effect_id);
  const point = row.kind === "effect" ? { before: row.effect.id } : { checkpoint: row.seq - 1 };
  const fork = forkable && <ForkButton point={{ ...point, name: label.title }} />;
  if (row.kind !== "effect") {
    return (
      <Stack gap="md" align="stretch">
        <Facts row={row} snapshot={snapshot} />
        {fork}
      </Stack>
    );
  }
  const { id, child_id: childId } = row.effect;
  const waits = chart.waits.filter((wait) => wait.effect_id === id && wait.state !== "open");
  return (
    <EffectDetails id={id} snapshot={snapshot} charted={row.effect} waits={waits}>
      {childId && <ChildLink id={childId} child={row.child} />}
      {fork}
    </EffectDetails>
  );
}

function Facts({ row, snapshot }: { row: Exclude<Row, { kind: "effect" }>; snapshot: Snapshot }) {
  const text = useTimelineText();
  const common = useText();
  const words = useWords();
  const { outcome } = useLabel()(row);
  switch (row.kind) {
    case "attempt":
    case "gap": {
      const { attempt } = row;
      return (
        <>
          {attempt.interruption && <Text>{text.aboutInterruption[attempt.interruption]}</Text>}
          <Pairs
            of={[
              [text.cause, words.cause[attempt.cause]],
              [text.host, attempt.host && <Verbatim>{attempt.host}</Verbatim>],
              [text.worker, <Id key="worker" value={attempt.worker_id} />],
              [common.started, moment(attempt.started_at)],
              [attempt.interruption ? text.lastHeard : text.ended, moment(attempt.ended_at)],
              [text.noticed, moment(attempt.interrupted_at)],
              [text.outcome, row.kind === "attempt" && outcome],
            ]}
          />
        </>
      );
    }
    case "child":
      return <ChildLink id={row.child.id} child={row.child} />;
    case "wait":
      return (
        <>
          <Pairs
            of={[
              [text.outcome, outcome],
              [common.started, moment(row.wait.opened_at)],
              [text.due, moment(row.wait.due_at)],
              [text.ended, moment(row.wait.settled_at)],
            ]}
          />
          {row.wait.child_id && <ChildLink id={row.wait.child_id} child={row.child} />}
          <Settlement wait={row.wait} snapshot={snapshot} />
        </>
      );
    case "command": {
      const { command } = row;
      const receipt = snapshot.receipts.find((each) => each.command_id === command.id);
      return (
        <>
          <Pairs
            of={[
              [common.receipt, <ReceiptState key="state" {...command} />],
              [common.sentBy, <Who key="who" {...command} />],
              [common.accepted, moment(command.accepted_at)],
              [command.state === "rejected" ? text.rejectedAt : text.appliedAt, moment(command.concluded_at)],
              [text.id, <Id key="id" value={command.id} />],
            ]}
          />
          {receipt && <Payload receipt={receipt} />}
        </>
      );
    }
    case "process": {
      const { id, reason, started_at: started, stopping_at: told, ended_at: ended } = row.process;
      return (
        <>
          {reason !== "not_started" && (
            <ProcessById id={id} conversation={snapshot.conversation_id} opened={!snapshot.erased} />
          )}
          <Pairs
            of={[
              [text.outcome, outcome],
              [common.started, moment(started)],
              [text.toldToStop, moment(told)],
              [text.ended, moment(ended)],
            ]}
          />
        </>
      );
    }
    case "stop":
      return (
        <Pairs
          of={[
            [common.status, <StatusBadge key="status" {...row.stop} />],
            [text.at, moment(row.stop.at)],
            [text.ended, moment(row.stop.until)],
          ]}
        />
      );
    case "note":
      return <Pairs of={[[text.at, moment(row.note.at)]]} />;
  }
}

function ChildLink({ id, child }: { id: string; child?: Child }) {
  const text = useTimelineText();
  return (
    <div>
      <Button component={Link} to={executionPath(id)} variant="default" mr="xs">
        {text.openChild}
      </Button>
      {child && <StatusBadge {...child} />}
    </div>
  );
}
