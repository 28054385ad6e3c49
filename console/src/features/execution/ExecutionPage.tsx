import { Stack, Tabs } from "@mantine/core";
import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { Navigate, useLocation, useParams, useSearchParams } from "react-router";
import { hasStatus } from "@/api/errors";
import { queryClient } from "@/api/queries";
import { executionPath } from "@/app/address";
import { StatusBadge, Tag } from "@/components/badges";
import { Id } from "@/components/Id";
import { Page } from "@/components/Page";
import { QueryView } from "@/components/QueryView";
import { ProcessesOf } from "@/features/processes";
import { live } from "@/live";
import { Answers } from "./Answers";
import { Budget } from "./Budget";
import { Code } from "./CodeDifference";
import { CommandBar, CommandDialogs, LastCommand } from "./controls/CommandBar";
import { ControlsContext, useNewControls } from "./controls/controls";
import { Events } from "./Events";
import classes from "./execution.module.css";
import { Facts, InputAndOutcome } from "./Overview";
import { type Snapshot, snapshotQuery } from "./queries";
import { Receipts } from "./Receipts";
import { Standing } from "./Standing";
import { useText } from "./text";
import { type Chart, chartQuery } from "./timeline/chart";
import { Timeline } from "./timeline/Timeline";
import { Waits } from "./Waits";

const TABS = ["timeline", "answers", "receipts", "budget", "code", "events"] as const;

export function prefetchExecution(id: string): void {
  void queryClient.prefetchQuery(snapshotQuery(id));
  void queryClient.prefetchQuery(chartQuery(id));
}

export default function ExecutionPage() {
  const { id = "" } = useParams();
  return <Followed key={id} id={id} />;
}

function Followed({ id }: { id: string }) {
  const text = useText();
  const { search } = useLocation();
  // Both are read at once. They are followed step by step as soon as the snapshot has named the conversation.
  const known = queryClient.getQueryData(snapshotQuery(id).queryKey);
  const meta = live(known?.conversation_id);
  const query = useQuery({ ...snapshotQuery(id), meta });
  const chart = useQuery({ ...chartQuery(id, known?.erased), meta });
  const snapshot = query.data;
  // The address may hold only a prefix.
  if (snapshot && snapshot.id !== id) return <Navigate to={executionPath(snapshot.id) + search} replace />;
  if (snapshot && !hasStatus(query.error, 403) && !hasStatus(query.error, 404))
    return <QueryView query={query}>{() => <Execution snapshot={snapshot} chart={chart} />}</QueryView>;
  return (
    <Page title={text.execution}>
      <QueryView query={query}>{() => null}</QueryView>
    </Page>
  );
}

function Execution({ snapshot, chart }: { snapshot: Snapshot; chart: UseQueryResult<Chart> }) {
  const text = useText();
  const controls = useNewControls(snapshot);
  const [search, setSearch] = useSearchParams();
  const tab = TABS.find((each) => each === search.get("tab")) ?? "timeline";
  // A link to a tab or a row must show it, also when cards have pushed it down.
  const tabs = useRef<HTMLDivElement>(null);
  const wanted = chart.data && search.toString();
  useEffect(() => {
    if (wanted && tabs.current && tabs.current.getBoundingClientRect().top > 0.7 * innerHeight) {
      tabs.current.scrollIntoView();
    }
  }, [wanted]);
  const marks: Partial<Record<typeof tab, React.ReactNode>> = {
    receipts: snapshot.receipts.length > 0 && <Tag>{snapshot.receipts.length}</Tag>,
    budget: !!snapshot.budget?.spent.length && <Tag tone="yellow">{text.spent}</Tag>,
    code: snapshot.code_difference && <Tag tone="violet">{text.changed}</Tag>,
  };
  const meta = (
    <>
      <span role="status" aria-label={text.status}>
        <StatusBadge status={snapshot.status} reason={snapshot.reason} />
      </span>
      <Id value={snapshot.id} />
    </>
  );
  return (
    <ControlsContext value={controls}>
      <Page title={snapshot.program} meta={meta} actions={<CommandBar />}>
        <Stack gap="md">
          <Facts snapshot={snapshot} />
          <LastCommand />
          <Standing snapshot={snapshot} />
          <Waits snapshot={snapshot} />
          <ProcessesOf conversation={snapshot.conversation_id} execution={snapshot.id} />
          <InputAndOutcome snapshot={snapshot} />
          <Tabs
            value={tab}
            onChange={(to) =>
              setSearch(to && to !== "timeline" ? { tab: to } : {}, { replace: true, preventScrollReset: true })
            }
            keepMounted={false}
          >
            <Tabs.List ref={tabs} mb="sm" className={classes.tabs}>
              {TABS.map((each) => (
                <Tabs.Tab key={each} value={each} rightSection={marks[each]} px="sm">
                  {text.tabs[each]}
                </Tabs.Tab>
              ))}
            </Tabs.List>
            <Tabs.Panel value="timeline">
              <QueryView query={chart}>{(data) => <Timeline snapshot={snapshot} chart={data} />}</QueryView>
            </Tabs.Panel>
            <Tabs.Panel value="answers">
              <Answers id={snapshot.id} asOf={snapshot.version} />
            </Tabs.Panel>
            <Tabs.Panel value="receipts">
              <Receipts receipts={snapshot.receipts} />
            </Tabs.Panel>
            <Tabs.Panel value="budget">
              <Budget snapshot={snapshot} />
            </Tabs.Panel>
            <Tabs.Panel value="code">
              <Code snapshot={snapshot} />
            </Tabs.Panel>
            <Tabs.Panel value="events">
              <Events snapshot={snapshot} />
            </Tabs.Panel>
          </Tabs>
        </Stack>
        <CommandDialogs />
      </Page>
    </ControlsContext>
  );
}
