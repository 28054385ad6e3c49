import { useQuery } from "@tanstack/react-query";
import { api, dataOf } from "@/api/client";

/** The most that a page holds of one process. */
const WINDOW_BYTES = 100_000;
const POLL_MS = 500;

/** An unbroken stretch of output that reaches to its newest byte. */
export interface Tail {
  text: string;
  /** The bytes before it, of which the machine itself no longer has `dropped`. */
  start: number;
  dropped: number;
  end: number;
  finished: boolean;
}

/** Output is no part of the journal, so no event tells of it. A hidden tab does not ask. */
export function useOutput(id: string) {
  return useQuery({
    queryKey: ["output", id],
    queryFn: ({ client, queryKey, signal }) => readOn(id, client.getQueryData<Tail>(queryKey), signal),
    refetchInterval: ({ state }) => !state.error && !state.data?.finished && POLL_MS,
    gcTime: 0,
  });
}

async function readOn(id: string, held: Tail | undefined, signal: AbortSignal): Promise<Tail> {
  const params = { path: { process_id: id }, query: { start: held?.end, limit: WINDOW_BYTES } };
  const part = await dataOf(api.GET("/api/v1/processes/{process_id}/output", { params, signal }));
  // It has printed more than the page would keep, so the newest takes the place of all that is held.
  if (held && part.total_bytes - held.end > WINDOW_BYTES) return readOn(id, undefined, signal);
  const follows = held !== undefined && part.start === held.end;
  const [text, cut] = newest(follows ? held.text + part.text : part.text);
  return {
    text,
    start: (follows ? held.start : part.start) + cut,
    dropped: part.dropped_bytes,
    end: part.end,
    finished: part.state === "exited" && (part.end >= part.total_bytes || !part.text),
  };
}

/** What fits the window, and the number of bytes before that. */
function newest(text: string): [string, number] {
  if (text.length <= WINDOW_BYTES) return [text, 0];
  const halvesCharacter = /[\udc00-\udfff]/.test(text.charAt(text.length - WINDOW_BYTES));
  const at = text.length - WINDOW_BYTES + Number(halvesCharacter);
  return [text.slice(at), new TextEncoder().encode(text.slice(0, at)).length];
}
