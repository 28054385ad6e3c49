import { Checkbox, CloseButton, Group, Stack, Text } from "@mantine/core";
import { useQueries } from "@tanstack/react-query";
import type { ComponentProps } from "react";
import type { Schemas } from "@/api/client";
import { DeliveryNote } from "@/commands";
import { Verbatim } from "@/components/Verbatim";
import { WITHHELD } from "@/components/Withheld";
import { ProcessById } from "./ProcessCard";
import classes from "./processes.module.css";
import { processQuery, useBackground, type Within } from "./queries";
import { useText } from "./text";

const NAMED = 5;

/** The choice that goes with a cancel, if that would leave processes running. */
export function StopToo({ within, value, onChange }: { within: Within; value: boolean; onChange(to: boolean): void }) {
  const text = useText();
  const background = useBackground(within);
  if (background.length === 0) return null;
  return (
    <div>
      <Checkbox
        label={text.stopToo(background.length)}
        description={text.otherwise}
        checked={value}
        onChange={(event) => onChange(event.currentTarget.checked)}
      />
      <ul className={classes.named}>
        {background.slice(0, NAMED).map(({ id, command }) => (
          <li key={id} className={classes.command} data-clamped>
            <Verbatim mono>{command === WITHHELD ? id : command}</Verbatim>
          </li>
        ))}
      </ul>
    </div>
  );
}

/** A `DeliveryNote` for a command that may be a cancel, whose receipt lists the processes that go on. */
export function ControlNote(props: ComponentProps<typeof DeliveryNote>) {
  const { delivery, clear } = props.command;
  const ids = (delivery?.reply as Partial<Schemas["Receipt"]> | undefined)?.processes ?? [];
  return <DeliveryNote {...props} warning={ids.length > 0 && <GoingOn ids={ids} onClose={clear} />} />;
}

function GoingOn({ ids, onClose }: { ids: string[]; onClose: () => void }) {
  const text = useText();
  const found = useQueries({ queries: ids.map((id) => processQuery(id)) });
  const left = found.filter(({ data }) => data?.state !== "exited").length;
  return (
    <Stack gap="xs" component="section" aria-label={text.leftRunning} className={classes.goingOn}>
      <Group justify="space-between" wrap="nowrap">
        <Text fw={500} role="status">
          {left ? text.goOn(left) : text.allEnded}
        </Text>
        <CloseButton aria-label={text.dismiss} onClick={onClose} />
      </Group>
      {ids.map((id, place) => (
        <ProcessById key={id} id={id} conversation={found[place]?.data?.conversation_id} />
      ))}
    </Stack>
  );
}
