import { Button, Text } from "@mantine/core";
import { IconPlayerPause, IconPlayerPlay, IconPlayerStop } from "@tabler/icons-react";
import { useState } from "react";
import { useMay } from "@/api/permissions";
import { useCommand } from "@/commands";
import { StatusBadge } from "@/components/badges";
import { Choice, Dialog } from "@/components/Dialog";
import { Verbatim } from "@/components/Verbatim";
import { ControlNote, StopToo, useBackground } from "@/features/processes";
import classes from "./conversation.module.css";
import { useHere } from "./here";
import { readAgain, type Snapshot, shortName } from "./queries";
import { useText } from "./text";

const CONTROLS = [
  ["continue", IconPlayerPlay],
  ["pause", IconPlayerPause],
  ["cancel", IconPlayerStop],
] as const;

/** Those of continue, pause and stop that are possible now. */
export function Controls({ execution }: { execution: Snapshot }) {
  const text = useText();
  const { id } = useHere();
  const command = useCommand(`conversation.control.${execution.id}`, { onDone: () => readAgain(id) });
  const queued = execution.reason === "behind";
  const offered = CONTROLS.filter(([kind]) => execution.commands.includes(kind) && !(queued && kind === "pause"));
  const stoppable = execution.commands.includes("cancel") && !queued;
  const within = { conversation: id, execution: execution.id };
  const leavesSome = useBackground(within, stoppable).length > 0;
  const [confirming, setConfirming] = useState(false);
  const [stopToo, setStopToo] = useState(false);
  const close = () => setConfirming(false);

  function send(kind: (typeof CONTROLS)[number][0], body = {}) {
    close();
    command.send(`/api/v1/executions/{execution_id}/${kind}`, { execution_id: execution.id }, body);
  }

  return (
    <>
      {offered.map(([kind, Glyph]) => (
        <Button
          key={kind}
          size="compact-sm"
          variant={kind === "continue" ? "filled" : "default"}
          leftSection={!queued && <Glyph size={13} />}
          disabled={command.busy}
          onClick={() => (kind === "cancel" && leavesSome ? setConfirming(true) : send(kind))}
        >
          {queued ? text.withdraw : text.controls[kind]}
        </Button>
      ))}
      <div className={classes.delivery}>
        <ControlNote command={command} quiet />
      </div>
      {confirming && stoppable && (
        <Dialog title={text.stopTitle} onClose={close} onSubmit={() => send("cancel", { stop_processes: stopToo })}>
          <StopToo within={within} value={stopToo} onChange={setStopToo} />
          <Choice no={text.letItRun} onNo={close} yes={text.controls.cancel} color="red" />
        </Dialog>
      )}
    </>
  );
}

/** The turn that the branch is busy with, which stays in sight wherever the reader has scrolled. */
export function BusyBar({ turn }: { turn: Snapshot }) {
  const text = useText();
  const pausing = useMay("control") && turn.status === "running" && !turn.commands.includes("pause");
  return (
    <fieldset className={classes.busy} aria-label={text.currentTurn}>
      <span className={classes.busyState}>
        <Verbatim>{shortName(turn)}</Verbatim>
        <StatusBadge status={turn.status} reason={turn.reason} />
        {(pausing || turn.reason === "forked") && (
          <Text component="span" size="xs" c="dimmed">
            {pausing ? text.pausing : text.forkedHint}
          </Text>
        )}
      </span>
      <Controls execution={turn} />
    </fieldset>
  );
}
