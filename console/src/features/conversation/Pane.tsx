import { Button } from "@mantine/core";
import { IconArrowDown } from "@tabler/icons-react";
import { useMemo, useRef } from "react";
import { hasStatus } from "@/api/errors";
import { visible } from "@/components/hidden";
import { QueryView } from "@/components/QueryView";
import { BrowserBar } from "@/features/browser";
import { WaitCard } from "@/features/cards";
import { BackgroundBar } from "@/features/processes";
import { useDraft } from "@/forms";
import { BusyBar } from "./Controls";
import classes from "./conversation.module.css";
import { Dock } from "./Dock";
import { Header } from "./Header";
import { type Here, HereContext, type Joining } from "./here";
import { Outgoing } from "./Messages";
import { type Thread, useThread } from "./queries";
import { Starters } from "./Starters";
import { Transcript } from "./Transcript";
import { useText } from "./text";
import { useFollowing } from "./useFollowing";

interface Props {
  id: string;
  slot: string;
  begun: boolean;
  turn: string | undefined;
  namesPage: boolean;
  /** Shows this conversation, at the branch through a turn or else at its latest. */
  onMove: (turn: string | undefined) => void;
  onOpenBeside?: (id: string | null) => void;
  onClose?: () => void;
}

/** Most conversations have no browser, and are spared the question. A workflow's calls are not in the thread. */
const mayBrowse = ({ entries }: Thread) =>
  entries.some(
    ({ execution, messages }) =>
      execution.kind === "workflow" ||
      messages.some(({ call, child_id }) => child_id || call?.name.startsWith("browser_")),
  );

export function Pane({ id, slot, begun, turn, namesPage, onMove, onOpenBeside, onClose }: Props) {
  const text = useText();
  const query = useThread(id, turn, begun);
  const gone = hasStatus(query.error, 403) || hasStatus(query.error, 404);
  const pages = gone ? undefined : query.data?.pages;
  const thread = pages?.[0];
  const following = useFollowing(pages?.length ?? 0, begun);
  const [from, setFrom] = useDraft<string | null>(`conversation.${slot}.from`, null);
  const field = useRef<HTMLTextAreaElement>(null);

  // Kept the same from one render to the next, so that streamed text draws only its own turn again.
  const move = useRef(onMove);
  move.current = onMove;
  const here = useMemo<Here>(
    () => ({
      id,
      slot,
      showBranch(through) {
        setFrom(undefined);
        move.current(through);
      },
      branchFrom(execution) {
        setFrom(execution.id);
        field.current?.focus();
      },
    }),
    [id, slot, setFrom],
  );

  const joining: Joining = {
    thread,
    after: from ?? (turn ? (thread?.last_turn ?? null) : null),
    ready: !begun || !turn || (thread !== undefined && !query.isPlaceholderData),
    onStarted(started) {
      const isTurn = started.kind !== "workflow";
      if (!begun) onMove(undefined);
      else if (isTurn && turn && from) onMove(started.id);
      if (isTurn) setFrom(undefined);
      following.toEnd();
    },
  };

  return (
    <HereContext value={here}>
      <section className={classes.pane} aria-label={begun ? text.named(visible(id)) : text.newConversation}>
        <Header begun={begun} pages={pages} joining={joining} {...{ namesPage, onOpenBeside, onClose }} />
        <div className={classes.scroller} ref={following.scroller}>
          <div className={classes.column} ref={following.content}>
            {begun ? (
              <QueryView query={query}>
                {(data) => (
                  <Transcript
                    pages={data.pages}
                    from={from}
                    loadingEarlier={query.isFetchingNextPage}
                    onEarlier={() => {
                      following.keepPlace();
                      void query.fetchNextPage();
                    }}
                  />
                )}
              </QueryView>
            ) : (
              <Starters field={field} />
            )}
            <Outgoing thread={thread} />
          </div>
        </div>
        {!gone && (
          <div className={classes.dock}>
            {following.behind && (
              <Button
                variant="default"
                className={classes.toLatest}
                leftSection={<IconArrowDown size={14} />}
                onClick={following.toEnd}
              >
                {text.toLatest}
              </Button>
            )}
            {thread && thread.waits.length > 0 && (
              <section className={classes.cards} aria-label={text.needsYou}>
                {thread.waits.map((wait) => (
                  <WaitCard key={wait.id} wait={wait} here />
                ))}
              </section>
            )}
            {pages?.some(mayBrowse) && <BrowserBar conversation={id} />}
            {thread && <BackgroundBar conversation={id} />}
            {thread?.busy && <BusyBar key={thread.busy.id} turn={thread.busy} />}
            <Dock
              joining={joining}
              field={field}
              branching={from !== null}
              onStopBranching={() => setFrom(undefined)}
            />
          </div>
        )}
      </section>
    </HereContext>
  );
}
