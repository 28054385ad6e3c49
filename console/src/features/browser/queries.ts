import { useMutation, useQuery } from "@tanstack/react-query";
import { api, dataOf, type Schemas } from "@/api/client";
import { queryClient } from "@/api/queries";

export type Browser = Schemas["BrowserView"];
export type Glimpse = Schemas["Glimpse"];
export type Recording = Schemas["Recording"];

/** The server holds each request for a second at most, or until the page changes. So at most 15 go out in a second. */
const BETWEEN_PICTURES_MS = 66;
const WHILE_CLOSED_MS = 1500;

export const about = (conversation_id: string) => ({ path: { conversation_id } });
const keyOf = (conversation: string) => ["browser", conversation, "picture"];

/** Nobody must click on one tab while they look at another. */
function glimpseOf(browser: Browser, picture: Glimpse["picture"]): Glimpse {
  const isOfCurrent = browser.tabs.some((tab) => tab.current && !tab.crashed && tab.id === picture?.tab);
  return { browser, picture: isOfCurrent ? picture : null };
}

/** The browser and its latest picture. A hidden tab does not ask, and nothing is kept once the view is left. */
export function useWatch(conversation: string) {
  return useQuery({
    queryKey: keyOf(conversation),
    queryFn: async ({ client, queryKey, signal }): Promise<Glimpse> => {
      const held = client.getQueryData<Glimpse>(queryKey);
      const params = { ...about(conversation), query: { after: held?.picture?.number, timeout: held ? 1 : 0 } };
      const seen = await dataOf(api.GET("/api/v1/conversations/{conversation_id}/browser/picture", { params, signal }));
      return glimpseOf(seen.browser, seen.picture ?? held?.picture ?? null);
    },
    refetchInterval: ({ state }) =>
      !state.error && state.data?.browser.state === "open" ? BETWEEN_PICTURES_MS : WHILE_CLOSED_MS,
    gcTime: 0,
  });
}

/**
 * Acts on the browser once. This is not `useCommand`, which saves what it sends in the tab's storage and offers to
 * send it again: an address or the answer to a prompt may be a secret.
 */
export function useAct(conversation: string) {
  return useMutation({
    mutationFn: (act: (params: ReturnType<typeof about>) => Promise<unknown>) => act(about(conversation)),
    onSettled: () => showNow(conversation),
    gcTime: 0,
  });
}

export type Acting = ReturnType<typeof useAct>;

/** Without waiting for the picture to change. */
async function showNow(conversation: string): Promise<void> {
  const path = "/api/v1/conversations/{conversation_id}/browser";
  await queryClient.cancelQueries({ queryKey: keyOf(conversation) });
  const browser = await dataOf(api.GET(path, { params: about(conversation) })).catch(() => undefined);
  if (browser)
    queryClient.setQueryData<Glimpse>(keyOf(conversation), (held) => held && glimpseOf(browser, held.picture));
}
