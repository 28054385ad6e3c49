import { ActionIcon, Text } from "@mantine/core";
import { IconBan, IconPlayerPause, IconPlayerPlay } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useEffectEvent, useState } from "react";
import { api, dataOf } from "@/api/client";
import { useCommand } from "@/commands";
import { Choice, Dialog } from "@/components/Dialog";
import { ControlNote, StopToo } from "@/features/processes";
import { wordFor } from "@/i18n/text";
import { useWords } from "@/i18n/words";
import { live } from "@/live";
import classes from "./activity.module.css";
import type { Branch } from "./filters";
import { useText } from "./text";

const ICONS = { continue: IconPlayerPlay, pause: IconPlayerPause, cancel: IconBan };
type Kind = keyof typeof ICONS;

/** Any other pause has an explanation to read first, on the execution's page. */
const PLAIN_PAUSES = ["requested", "step", "forked"];
const RECEIPT_MS = 6000;

const slotOf = (branch: Branch) => `activity.${branch.id}`;

/** Of the commands that are possible now, those that need no form. */
export function QuickCommands({ branch, name }: { branch: Branch; name: ReactNode }) {
  const text = useText();
  const words = useWords();
  const command = useCommand(slotOf(branch));
  const [confirming, setConfirming] = useState(false);
  const [stopToo, setStopToo] = useState(false);
  const close = () => setConfirming(false);
  const possible = (Object.keys(ICONS) as Kind[]).filter(
    (kind) =>
      branch.commands.includes(kind) && (kind !== "continue" || PLAIN_PAUSES.includes(branch.status_reason ?? "")),
  );

  function send(kind: Kind) {
    close();
    // To stop work is right whatever it has done since. To continue is right only for the pause that was shown.
    const body = { continue: { expected_version: branch.version }, cancel: { stop_processes: stopToo }, pause: {} }[
      kind
    ];
    command.send(`/api/v1/executions/{execution_id}/${kind}`, { execution_id: branch.id }, body);
  }

  return (
    <>
      {possible.map((kind) => {
        const Glyph = ICONS[kind];
        return (
          <ActionIcon
            key={kind}
            aria-label={words.command[kind]}
            title={words.command[kind]}
            disabled={command.busy}
            onClick={() => (kind === "cancel" ? setConfirming(true) : send(kind))}
          >
            <Glyph size={16} aria-hidden />
          </ActionIcon>
        );
      })}
      {confirming && possible.includes("cancel") && (
        <Dialog title={text.cancelTitle} onClose={close}>
          <Text fw={500} lineClamp={3}>
            {name}
          </Text>
          <Text c="dimmed">{text.cancelWhy}</Text>
          <StopToo
            within={{ conversation: branch.conversation_id, execution: branch.id }}
            value={stopToo}
            onChange={setStopToo}
          />
          <Choice no={text.keepIt} onNo={close} yes={text.cancelIt} onYes={() => send("cancel")} color="red" />
        </Dialog>
      )}
    </>
  );
}

export function QuickReceipt({ branch }: { branch: Branch }) {
  const { delivery } = useCommand(slotOf(branch));
  return delivery && <Receipt key={delivery.id} slot={slotOf(branch)} id={delivery.id} state={delivery.state} />;
}

/** Follows an accepted command until it is applied, and then makes room again. */
function Receipt({ slot, id, state }: { slot: string; id: string; state: string }) {
  const words = useWords();
  const { data } = useQuery({
    queryKey: ["receipt", id],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/api/v1/commands/{command_id}", { params: { path: { command_id: id } }, signal })),
    enabled: state === "accepted",
    meta: live(),
  });
  const command = useCommand(slot, { receipts: data && [data] });
  const isDone = state === "applied" && !command.delivery?.reply?.warning;
  const clear = useEffectEvent(command.clear);
  useEffect(() => {
    const timer = isDone ? setTimeout(() => clear(), RECEIPT_MS) : undefined;
    return () => clearTimeout(timer);
  }, [isDone]);
  return (
    <div className={classes.receipt}>
      <ControlNote command={command} what={wordFor(words.command, command.delivery?.path.split("/").at(-1) ?? "")} />
    </div>
  );
}
