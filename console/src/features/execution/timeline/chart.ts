import { queryOptions } from "@tanstack/react-query";
import { api, dataOf, type Schemas } from "@/api/client";
import { live } from "@/live";
import { about } from "../queries";

export type Timeline = Schemas["Timeline"];

/** The server's timeline, with every later part merged in. */
export interface Chart extends Timeline {
  children: Schemas["TimelineChild"][];
  /** How far the server's clock is ahead of this one, in seconds. */
  skew: number;
}

/** Each refresh asks only for what has changed. An erasure starts over, since it takes the excerpts away. */
export function chartQuery(id: string, erased = false) {
  return queryOptions({
    queryKey: ["execution", id, "timeline", erased],
    queryFn: async ({ client, queryKey, signal }): Promise<Chart> => {
      let chart = client.getQueryData<Chart>(queryKey);
      do {
        const params = about(id, { cursor: chart?.cursor });
        const part = await dataOf(api.GET("/api/v1/executions/{execution_id}/timeline", { params, signal }));
        chart = merged(part.whole ? undefined : chart, part);
      } while (chart.more);
      return chart;
    },
    structuralSharing: false,
    meta: live(),
  });
}

function merged(held: Chart | undefined, part: Timeline): Chart {
  return {
    ...part,
    attempts: updated(held?.attempts, part.attempts),
    effects: updated(held?.effects, part.effects),
    waits: updated(held?.waits, part.waits),
    commands: updated(held?.commands, part.commands),
    processes: updated(held?.processes, part.processes),
    stops: updated(held?.stops, part.stops),
    notes: updated(held?.notes, part.notes),
    children: part.children ?? held?.children ?? [],
    skew: part.now - Date.now() / 1000,
  };
}

function updated<Entry extends { seq: number }>(held: Entry[] | undefined, changed: Entry[]): Entry[] {
  if (!held || !changed.length) return held ?? changed;
  const fresh = new Map(changed.map((entry) => [entry.seq, entry]));
  const last = held.at(-1)?.seq ?? Number.NEGATIVE_INFINITY;
  return [...held.map((entry) => fresh.get(entry.seq) ?? entry), ...changed.filter((entry) => entry.seq > last)];
}
