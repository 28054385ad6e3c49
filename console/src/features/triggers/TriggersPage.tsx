import { Button, Text, Title } from "@mantine/core";
import { IconClockBolt } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { api, dataOf, type Schemas } from "@/api/client";
import { useMay } from "@/api/permissions";
import { queryClient, untilAnswered } from "@/api/queries";
import { executionPath } from "@/app/address";
import { Tag } from "@/components/badges";
import { EmptyState } from "@/components/EmptyState";
import { Id } from "@/components/Id";
import { Line, Row, Rows } from "@/components/lists";
import { Page } from "@/components/Page";
import { PagedRows } from "@/components/PagedRows";
import { ErrorNote } from "@/components/QueryView";
import { Time } from "@/components/Time";
import { Verbatim } from "@/components/Verbatim";
import { Needs } from "@/features/reports/parts";
import { useWords } from "@/i18n/words";
import { useText } from "./text";

type Trigger = Schemas["TriggerView"];

const LATE_MS = 60_000;
const ASK_AGAIN_MS = 10_000;

export default function TriggersPage() {
  const text = useText();
  const governs = useMay("governance");
  return (
    <Page title={text.title} description={text.description}>
      <Needs any={["read"]}>
        <PagedRows
          label={text.title}
          queryKey={["triggers"]}
          governed
          read={(_, signal) => api.GET("/api/v1/triggers", { signal })}
          empty={
            <EmptyState icon={IconClockBolt} title={text.empty}>
              {text.emptyNext}
            </EmptyState>
          }
        >
          {(trigger) => <TriggerRow key={trigger.name} trigger={trigger} governs={governs} />}
        </PagedRows>
      </Needs>
      {governs && <Channels />}
    </Page>
  );
}

function TriggerRow({ trigger, governs }: { trigger: Trigger; governs: boolean }) {
  const text = useText();
  const { name, paused, timing, next_at: next } = trigger;
  const toggle = useMutation({
    mutationFn: (action: "pause" | "resume") =>
      api.POST(`/api/v1/triggers/{trigger}/${action}`, { params: { path: { trigger: name } } }),
    retry: untilAnswered,
    onSuccess: () => queryClient.invalidateQueries({ queryKey: ["triggers"] }),
  });
  const action = paused ? "resume" : "pause";
  const button = (
    <Button
      variant="default"
      aria-label={text.of(text[action], name)}
      loading={toggle.isPending}
      onClick={() => toggle.mutate(action)}
    >
      {text[action]}
    </Button>
  );
  return (
    <Row aside={governs && button}>
      <Line>
        <Text span fw={600}>
          <Verbatim mono>{name}</Verbatim>
        </Text>
        <Tag>{text.kinds[trigger.kind]}</Tag>
        {paused && <Tag tone="yellow">{text.paused[paused]}</Tag>}
        {timing && <Verbatim mono>{`${timing.cron} (${timing.zone})`}</Verbatim>}
      </Line>
      <Line dimmed>
        <Verbatim>{trigger.program}</Verbatim>
        <span>{text.counts(trigger.fired, trigger.skipped)}</span>
        {next !== null && (
          <span>
            {next * 1000 < Date.now() - LATE_MS ? text.overdue : text.next} <Time at={next} absolute />
          </span>
        )}
        {trigger.last_at !== null && (
          <span>
            {text.last} <Time at={trigger.last_at} />{" "}
            {trigger.last_execution_id && (
              <Id value={trigger.last_execution_id} to={executionPath(trigger.last_execution_id)} />
            )}
          </span>
        )}
      </Line>
      {trigger.problem && <Text c="red">{text.failed(trigger.problem)}</Text>}
      {trigger.reply_problem && <Text c="red">{text.replyFailed(trigger.reply_problem)}</Text>}
      {toggle.failureReason && <ErrorNote error={toggle.failureReason} />}
    </Row>
  );
}

function Channels() {
  const [text, words] = [useText(), useWords()];
  const channels = useQuery({
    queryKey: ["channels"],
    queryFn: ({ signal }) => dataOf(api.GET("/api/v1/channels", { signal })),
    refetchInterval: ASK_AGAIN_MS, // No event tells of a delivery.
  });
  if (channels.error && !channels.data) return <ErrorNote error={channels.error} onRetry={channels.refetch} />;
  if (!channels.data?.items.length) return null;
  return (
    <>
      <Title order={2} size="h5" mt="lg" mb="xs">
        {text.channels}
      </Title>
      <Rows label={text.channels}>
        {channels.data.items.map((channel) => (
          <Row key={channel.name}>
            <Line>
              <Text span fw={600}>
                <Verbatim mono>{channel.name}</Verbatim>
              </Text>
              <Tag>{text.services[channel.service]}</Tag>
              {channel.pending > 0 && <Tag tone="yellow">{text.pending(channel.pending)}</Tag>}
              {channel.problem && <Verbatim>{channel.problem}</Verbatim>}
            </Line>
            <Line dimmed>
              <span>{channel.kinds.map((kind) => words.waitKind[kind]).join(" · ")}</span>
              {channel.pending_since === null ? (
                <span>{text.delivered}</span>
              ) : (
                <span>
                  {text.oldest} <Time at={channel.pending_since} />
                </span>
              )}
            </Line>
          </Row>
        ))}
      </Rows>
    </>
  );
}
