import { Button, Text } from "@mantine/core";
import { IconActivity, IconPlus, IconSearchOff } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "react-router";
import { useMay } from "@/api/permissions";
import { useShortcut } from "@/app/shortcuts";
import { EmptyState } from "@/components/EmptyState";
import { Page } from "@/components/Page";
import { QueryView } from "@/components/QueryView";
import { ProcessesDialog } from "@/features/processes";
import { useFormat } from "@/i18n/format";
import classes from "./activity.module.css";
import { useFilters } from "./filters";
import { type Listed, useCounts, useGroup } from "./queries";
import { moveFocus } from "./Row";
import { Section } from "./Section";
import { Toolbar } from "./Toolbar";
import { useText } from "./text";

export default function ActivityPage() {
  const text = useText();
  const format = useFormat();
  const [reads, mayStart] = [useMay("content"), useMay("control")];
  const { filters, only, isFiltered, change, clear } = useFilters();
  const groups = [useGroup("needs_attention", filters), useGroup("in_progress", filters), useGroup("history", filters)];
  const countOf = useCounts(groups, filters);
  useShortcut("j", text.nextRow, () => moveFocus(1));
  useShortcut("k", text.previousRow, () => moveFocus(-1));

  function counted(listed: Listed): string {
    const found = countOf(listed);
    return found ? `${format.number(found.count)}${found.more ? "+" : ""}` : "";
  }

  // The groups appear together, so that none pushes another down under the pointer.
  const together = {
    data: groups.every(({ query }) => query.data) ? groups : undefined,
    error: groups.find(({ query }) => query.error)?.query.error ?? null,
    refetch: () => Promise.all(groups.map(({ query }) => query.refetch())),
  };
  const isBlank = together.data?.every(({ rows, query }) => !rows.length && !query.hasNextPage);
  const isStale = groups.some(({ query }) => query.isPlaceholderData);
  // Each group is read by itself, so a row that moves between two may be in neither for a moment.
  const [hadRows, setHadRows] = useState(false);
  if (!hadRows && groups.some(({ rows }) => rows.length)) setHadRows(true);
  const isNew = isBlank && !hadRows && !isFiltered && !isStale;
  const start = (label: string) => (
    <Button component={Link} to="/conversations/new" leftSection={<IconPlus size={14} aria-hidden />}>
      {label}
    </Button>
  );

  if (isNew && !together.error)
    return (
      <Page title={text.title}>
        <EmptyState
          icon={IconActivity}
          title={text.empty}
          command={mayStart ? "interlock run app.py:my_workflow" : undefined}
          action={mayStart && start(text.begin)}
        >
          {mayStart ? text.emptyNext : text.emptyForReader}
        </EmptyState>
      </Page>
    );

  const tabs = (
    <fieldset className={classes.tabs} aria-label={text.showGroup}>
      <button type="button" aria-pressed={!only} onClick={() => change({ group: null })}>
        {text.all}
      </button>
      {groups.map((each) => (
        <button
          key={each.group}
          type="button"
          aria-pressed={only === each.group}
          onClick={() => change({ group: each.group })}
        >
          {text.groups[each.group]} <span>{counted(each)}</span>
        </button>
      ))}
    </fieldset>
  );

  return (
    <Page title={text.title} meta={tabs}>
      <Toolbar seen={groups.flatMap(({ rows }) => rows)} />
      {together.data && !reads && (
        <Text c="dimmed" mb="md">
          {text.withheldNote}
        </Text>
      )}
      <QueryView query={together}>
        {() =>
          isBlank && (isFiltered || isStale) ? (
            <EmptyState
              icon={IconSearchOff}
              title={text.noMatch}
              action={
                <Button variant="default" onClick={clear}>
                  {text.clearFilters}
                </Button>
              }
            >
              {text.noMatchNext}
            </EmptyState>
          ) : (
            <div className={classes.groups} aria-busy={isStale}>
              {groups
                .filter(({ group }) => !only || group === only)
                .map((each) => (
                  <Section key={each.group} listed={each} count={counted(each)} isFiltered={isFiltered} />
                ))}
            </div>
          )
        }
      </QueryView>
      <ProcessesDialog />
    </Page>
  );
}
