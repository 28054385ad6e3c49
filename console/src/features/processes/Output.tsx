import { Text } from "@mantine/core";
import { useLayoutEffect, useMemo, useRef } from "react";
import { useMay } from "@/api/permissions";
import { splitHidden, visible } from "@/components/hidden";
import { Loading, QueryView } from "@/components/QueryView";
import { Withheld } from "@/components/Withheld";
import { useFormat } from "@/i18n/format";
import classes from "./processes.module.css";
import type { Process } from "./queries";
import { plain } from "./terminal";
import { useText } from "./text";
import { type Tail, useOutput } from "./useOutput";

const NEAR_END = 24;

export function Output({ process }: { process: Process }) {
  const text = useText();
  if (!useMay("content")) return <Withheld />;
  if (!process.here) return <Text c="dimmed">{text.elsewhere(visible(process.host))}</Text>;
  return <Followed id={process.id} />;
}

function Followed({ id }: { id: string }) {
  return (
    <QueryView query={useOutput(id)} skeleton={<Loading rows={1} />}>
      {(tail) => <Printed {...tail} id={id} />}
    </QueryView>
  );
}

/** It stays at the end, unless the reader has scrolled away. */
export function Printed({ id, text: printed, start, dropped, finished }: Omit<Tail, "end"> & { id: string }) {
  const text = useText();
  const format = useFormat();
  const box = useRef<HTMLPreElement>(null);
  const atEnd = useRef(true);
  // One text node: binary output would need an element for nearly each of its characters.
  const shown = useMemo(
    () =>
      splitHidden(plain(printed, !finished), true)
        .map((piece) => (piece.mark ? `[${piece.text}]` : piece.text))
        .join(""),
    [printed, finished],
  );
  useLayoutEffect(() => {
    if (shown && box.current && atEnd.current) box.current.scrollTop = box.current.scrollHeight;
  }, [shown]);
  const gone = Math.min(dropped, start);
  return (
    <div className={classes.printed}>
      {start > 0 && (
        <Text size="xs" c="dimmed">
          {gone > 0 && text.dropped(format.bytes(gone))} {start > gone && text.leftOut(format.bytes(start - gone), id)}
        </Text>
      )}
      {shown ? (
        // biome-ignore lint/a11y/useSemanticElements: a log would be read aloud as it grows
        <pre
          ref={box}
          role="group"
          aria-label={text.output}
          // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
          tabIndex={0}
          dir="ltr"
          className={classes.output}
          onScroll={({ currentTarget: it }) => {
            atEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < NEAR_END;
          }}
        >
          {shown}
        </pre>
      ) : (
        <Text c="dimmed">{finished ? text.printedNothing : text.nothingYet}</Text>
      )}
    </div>
  );
}
