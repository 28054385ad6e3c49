import { Button, Text } from "@mantine/core";
import { IconTerminal2 } from "@tabler/icons-react";
import { useEffect, useState } from "react";
import { Dialog } from "@/components/Dialog";
import { Section, ShowMore } from "@/components/lists";
import { QueryView } from "@/components/QueryView";
import { createStore, useStore } from "@/store";
import { ProcessById, ProcessCard } from "./ProcessCard";
import classes from "./processes.module.css";
import { type Process, useExited, useRunning, type Within } from "./queries";
import { useText } from "./text";

const OPENED_AT_MOST = 2;

/** A card keeps its place and its open output while its process moves from the one listing to the other. */
function useKept(running: Process[] = []): string[] {
  const [seen, setSeen] = useState<string[]>([]);
  const fresh = running.map(({ id }) => id).filter((id) => !seen.includes(id));
  if (fresh.length) setSeen([...fresh, ...seen]);
  return seen;
}

const shown = createStore<string | null>(null);

/** Opens the dialog of a conversation's processes. It outlasts the row or the bar that led to it, which a stop removes. */
export const showProcesses = (conversation: string) => shown.set(conversation);

/** A screen from which `showProcesses` is called has one. */
export function ProcessesDialog() {
  const conversation = useStore(shown);
  useEffect(() => () => shown.set(null), []);
  return conversation !== null && <Listing key={conversation} conversation={conversation} />;
}

function Listing({ conversation }: { conversation: string }) {
  const text = useText();
  const running = useRunning({ conversation });
  const exited = useExited({ conversation });
  const kept = useKept(running.data);
  const ended = exited.data?.pages.flatMap((page) => page.items) ?? [];
  const earlier = ended.filter(({ id }) => !kept.includes(id));
  return (
    <Dialog title={text.processes} wide onClose={() => shown.set(null)}>
      <QueryView query={running}>{() => <Kept ids={kept} within={{ conversation }} />}</QueryView>
      <QueryView query={exited} skeleton={null}>
        {() => earlier.map((each) => <ProcessCard key={each.id} process={each} />)}
      </QueryView>
      {running.data && exited.data && kept.length + earlier.length === 0 && <Text c="dimmed">{text.none}</Text>}
      {exited.hasNextPage && <ShowMore busy={exited.isFetchingNextPage} onClick={exited.fetchNextPage} />}
    </Dialog>
  );
}

function Kept({ ids, within }: { ids: string[]; within: Within }) {
  const running = useRunning(within).data;
  return ids.map((id) => (
    <ProcessById
      key={id}
      id={id}
      conversation={within.conversation}
      listed={running?.find((each) => each.id === id)}
      opened={ids.length <= OPENED_AT_MOST}
    />
  ));
}

/** Those that run, or ran while the page was open. The timeline has the others. */
export function ProcessesOf(within: Within) {
  const text = useText();
  const kept = useKept(useRunning(within).data);
  if (kept.length === 0) return null;
  return (
    <Section title={text.processes}>
      <Kept ids={kept} within={within} />
    </Section>
  );
}

/** What goes on after its call has returned, and would otherwise scroll out of sight. */
export function BackgroundBar({ conversation }: { conversation: string }) {
  const text = useText();
  const count = useRunning({ conversation }).data?.filter((each) => each.kind !== "foreground").length ?? 0;
  return (
    count > 0 && (
      <div className={classes.bar}>
        <IconTerminal2 size={15} aria-hidden />
        <Text flex={1}>{text.inBackground(count)}</Text>
        <Button size="compact-sm" variant="default" onClick={() => showProcesses(conversation)}>
          {text.show}
        </Button>
      </div>
    )
  );
}
