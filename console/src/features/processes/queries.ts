import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { api, dataOf, type Schemas } from "@/api/client";
import { queryClient } from "@/api/queries";
import { live } from "@/live";

export type Process = Schemas["ProcessView"];

/** A conversation's processes, or those of one execution in it and of its descendants. */
export interface Within {
  conversation: string;
  execution?: string;
}

const MOST_RUNNING = 1000;
const PAGE = 20;

export function useRunning(within: Within, enabled = true) {
  return useQuery({
    queryKey: ["processes", within, "running"],
    queryFn: async ({ signal }) => {
      const query = { ...within, state: "running", limit: MOST_RUNNING } as const;
      return (await dataOf(api.GET("/api/v1/processes", { params: { query }, signal }))).items;
    },
    meta: live(within.conversation),
    enabled,
  });
}

export function useExited(within: Within) {
  return useInfiniteQuery({
    queryKey: ["processes", within, "exited"],
    queryFn: ({ signal, pageParam: cursor }) => {
      const query = { ...within, state: "exited", limit: PAGE, cursor } as const;
      return dataOf(api.GET("/api/v1/processes", { params: { query }, signal }));
    },
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    meta: live(within.conversation),
  });
}

export function processQuery(id: string, conversation?: string) {
  return {
    queryKey: ["processes", id],
    queryFn: ({ signal }: { signal: AbortSignal }) =>
      dataOf(api.GET("/api/v1/processes/{process_id}", { params: { path: { process_id: id } }, signal })),
    meta: live(conversation),
  };
}

/** Those that a cancel would leave running. One in the foreground ends with its call. */
export function useBackground(within: Within, enabled = true): Process[] {
  return useRunning(within, enabled).data?.filter((each) => each.kind === "background" && !each.stopping) ?? [];
}

export const readProcessesAgain = () => queryClient.invalidateQueries({ queryKey: ["processes"] });
