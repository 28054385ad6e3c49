import { keepPreviousData, type QueryKey, useInfiniteQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { dataOf } from "@/api/client";
import { live, liveGovernance } from "@/live";
import { Rows, ShowMore } from "./lists";
import { QueryView } from "./QueryView";

interface Props<Item> {
  label: string;
  queryKey: QueryKey;
  read: (cursor: string | undefined, signal: AbortSignal) => Promise<{ data?: { items: Item[]; next: string | null } }>;
  empty: ReactNode;
  /** A change of governance outdates it too. */
  governed?: boolean;
  children: (item: Item) => ReactNode;
}

/** A listing of the API, kept fresh, with a button for its next page. */
export function PagedRows<Item>({ label, queryKey, read, empty, governed, children }: Props<Item>) {
  const query = useInfiniteQuery({
    queryKey,
    queryFn: ({ pageParam, signal }) => dataOf(read(pageParam, signal)),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page.items),
    placeholderData: keepPreviousData,
    meta: governed ? { live: [live().live, liveGovernance().live] } : live(),
  });
  return (
    <QueryView query={query}>
      {(items) => (
        <div>
          {items.length ? <Rows label={label}>{items.map(children)}</Rows> : !query.hasNextPage && empty}
          {query.hasNextPage && <ShowMore busy={query.isFetchingNextPage} onClick={query.fetchNextPage} />}
        </div>
      )}
    </QueryView>
  );
}
