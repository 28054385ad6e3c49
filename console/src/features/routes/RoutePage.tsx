import { Alert, Stack, Text } from "@mantine/core";
import { IconRoute } from "@tabler/icons-react";
import { useParams } from "react-router";
import type { Schemas } from "@/api/client";
import { EmptyState } from "@/components/EmptyState";
import { visible } from "@/components/hidden";
import { Pairs, Section } from "@/components/lists";
import { Page } from "@/components/Page";
import { QueryView } from "@/components/QueryView";
import { Time } from "@/components/Time";
import { Verbatim } from "@/components/Verbatim";
import { CapabilityList } from "@/features/capabilities/CapabilityList";
import { wordFor } from "@/i18n/text";
import { Change } from "./Change";
import { type Tool, useRoute } from "./queries";
import { useText } from "./text";
import { useCheck } from "./useCheck";

export default function RoutePage() {
  const text = useText();
  const { name = "" } = useParams();
  const route = useRoute(name);
  const check = useCheck(name);
  const server = (
    <Text c="dimmed">
      <Verbatim>{route.data?.server ?? ""}</Verbatim>
    </Text>
  );
  return (
    <Page title={name} meta={server} actions={check.button}>
      <Stack gap={28}>
        {check.outcome}
        {route.data?.unusable && (
          <Alert role="note" color="yellow" title={text.unusable}>
            <Verbatim>{route.data.unusable}</Verbatim>
          </Alert>
        )}
        <QueryView query={route}>{(data) => <Route route={data} />}</QueryView>
      </Stack>
    </Page>
  );
}

function Route({ route: { name, server, unusable, terms, outdated, tools } }: { route: Schemas["RouteView"] }) {
  const text = useText();
  if (server === null && unusable) return null;
  if (server === null)
    return (
      <EmptyState icon={IconRoute} title={text.notConnected} command={`interlock routes check ${name}`}>
        {text.notConnectedNext}
      </EmptyState>
    );
  const held = tools.filter((tool) => tool.state === "held");
  const withdrawn = tools.filter((tool) => tool.state === "withdrawn");
  const accounts = [...new Set(tools.map((tool) => tool.account))];
  return (
    <>
      {outdated && (
        <Alert role="note" color="yellow">
          {text.outdated}
        </Alert>
      )}
      {held.length > 0 && (
        <Section title={text.held} note={text.heldAbout}>
          {held.map(
            (tool) =>
              tool.change && (
                <Change key={`${tool.account} ${tool.change.digest}`} route={name} tool={tool} change={tool.change} />
              ),
          )}
        </Section>
      )}
      <Pairs
        inline
        of={[
          [text.allowList, terms.tools ? text.toolCount(terms.tools.length) : text.everyTool],
          [text.annotations, terms.trust_annotations ? text.trusted : text.notTrusted],
          [text.sampling, terms.sampling ? text.allowed : text.refused],
        ]}
      />
      {accounts.map((account) => (
        <Tools
          key={account ?? ""}
          title={account ? text.toolsOf(visible(account)) : text.tools}
          note={text.toolsAbout}
          tools={tools.filter((tool) => tool.account === account && tool.state !== "withdrawn")}
        />
      ))}
      <Tools title={text.withdrawn} note={text.withdrawnAbout} tools={withdrawn} />
    </>
  );
}

function Tools({ title, note, tools }: { title: string; note: string; tools: Tool[] }) {
  return (
    tools.length > 0 && (
      <Section title={title} note={note}>
        <CapabilityList
          capabilities={tools.map((tool) => ({ ...tool, held: tool.state === "held" }))}
          more={(tool) => <Provenance tool={tool} />}
        />
      </Section>
    )
  );
}

function Provenance({ tool: { origins, hints_ignored, pinned_at, accepted_by } }: { tool: Tool }) {
  const text = useText();
  const from = (origin: string) =>
    Object.keys(origins)
      .filter((term) => origins[term] === origin)
      .map((term) => wordFor(text.terms, term))
      .join(text.comma);
  return (
    <Text c="dimmed">
      {from("route") && text.byRoute(from("route"))}
      {from("annotation") && text.byAnnotations(from("annotation"))}
      {Object.keys(origins).length ? text.restByDefault : text.allByDefault}
      {hints_ignored && text.hintsIgnored}
      {pinned_at !== null && (
        <>
          <br />
          {accepted_by ? text.acceptedBy(visible(accepted_by)) : text.firstSight} · <Time at={pinned_at} />
        </>
      )}
    </Text>
  );
}
