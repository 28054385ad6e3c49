import { Button, Text } from "@mantine/core";
import { IconChevronDown, IconChevronRight, IconPlayerStop } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useMay } from "@/api/permissions";
import { DeliveryNote, useCommand } from "@/commands";
import { Tag } from "@/components/badges";
import { visible } from "@/components/hidden";
import { Id } from "@/components/Id";
import { Loading, QueryView } from "@/components/QueryView";
import { Time } from "@/components/Time";
import { Verbatim } from "@/components/Verbatim";
import { WITHHELD, Withheld } from "@/components/Withheld";
import { useFormat } from "@/i18n/format";
import { Output } from "./Output";
import classes from "./processes.module.css";
import { type Process, processQuery, readProcessesAgain } from "./queries";
import { Confinement, StateTag } from "./standing";
import { useText } from "./text";

/** `opened` shows its output from the start. */
export function ProcessCard({ process, opened = false }: { process: Process; opened?: boolean }) {
  const text = useText();
  const format = useFormat();
  const [open, setOpen] = useState(opened);
  const mayControl = useMay("control");
  const { id, state, ended_at: ended } = process;
  const command = useStop(process);
  const Chevron = open ? IconChevronDown : IconChevronRight;
  return (
    <article className={classes.card} aria-label={text.named(id.slice(0, 8))}>
      <div className={classes.top}>
        <div className={classes.command} data-clamped={!open || undefined}>
          {process.command === WITHHELD ? (
            <Withheld />
          ) : (
            <Verbatim mono block>
              {process.command}
            </Verbatim>
          )}
        </div>
        {state === "running" && !process.stopping && mayControl && (
          <Button
            size="compact-sm"
            variant="default"
            leftSection={<IconPlayerStop size={13} />}
            disabled={command.busy}
            onClick={() => command.send("/api/v1/processes/{process_id}/stop", { process_id: id }, {})}
          >
            {text.stop}
          </Button>
        )}
      </div>
      <div className={classes.facts}>
        <StateTag of={process} />
        {process.kind !== "foreground" && <Tag>{text.kinds[process.kind]}</Tag>}
        <Confinement of={process} />
        <span>
          <Time at={process.started_at} />
          {ended !== null && ` · ${text.ranFor(format.duration(Math.max(0, ended - process.started_at)))}`}
        </span>
        <Id value={id} />
        <Button
          size="compact-sm"
          variant="subtle"
          color="gray"
          ml="auto"
          leftSection={<Chevron size={14} />}
          aria-expanded={open}
          onClick={() => setOpen(!open)}
        >
          {text.output}
        </Button>
      </div>
      <DeliveryNote command={command} what={text.stop} />
      {process.reason === "lost" && <Text c="dimmed">{text.lostWhy}</Text>}
      {process.stopping && !process.here && <Text c="dimmed">{text.endedThere(visible(process.host), id)}</Text>}
      {open && <Output process={process} />}
    </article>
  );
}

/** The transaction that records the exit also applies each stop that was accepted. */
function useStop({ id, state }: Process) {
  const slot = `process.${id}`;
  const { delivery } = useCommand(slot);
  const applied = state === "exited" && delivery?.state === "accepted";
  return useCommand(slot, {
    receipts: applied ? [{ command_id: delivery.id, state: "applied" }] : [],
    onDone: readProcessesAgain,
  });
}

interface ByIdProps {
  id: string;
  conversation?: string;
  /** As a listing of the running ones has it. It is read by itself only once it has left that. */
  listed?: Process;
  opened?: boolean;
}

export function ProcessById({ id, conversation, listed, opened }: ByIdProps) {
  const { data, error, refetch } = useQuery({ ...processQuery(id, conversation), enabled: !listed });
  const [last, setLast] = useState(listed);
  if (listed && listed !== last) setLast(listed);
  return (
    <QueryView query={{ data: listed ?? data ?? last, error, refetch }} skeleton={<Loading rows={1} />}>
      {(process) => <ProcessCard process={process} opened={opened} />}
    </QueryView>
  );
}
