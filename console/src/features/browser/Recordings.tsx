import { Button, Text } from "@mantine/core";
import { IconDownload, IconPlayerRecordFilled } from "@tabler/icons-react";
import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { api, dataOf, send } from "@/api/client";
import { Tag } from "@/components/badges";
import { download } from "@/components/download";
import { visible } from "@/components/hidden";
import { Id } from "@/components/Id";
import { Line, Row, Rows, Section } from "@/components/lists";
import { ErrorNote, QueryView } from "@/components/QueryView";
import { Time } from "@/components/Time";
import { useFormat } from "@/i18n/format";
import { about, type Browser, type Recording } from "./queries";
import { useText } from "./text";

export function RecordingSign({ recording }: { recording: Recording | null }) {
  const text = useText();
  return (
    <span role="status" aria-label={text.recording}>
      {recording && (
        <Tag tone="red" icon={IconPlayerRecordFilled}>
          {text.recordingBy(visible(recording.started_by))}
        </Tag>
      )}
    </span>
  );
}

export function Recordings({ browser: { conversation_id: id, recording, state } }: { browser: Browser }) {
  const text = useText();
  const format = useFormat();
  // The list changes only when a recording starts or ends, which the browser's own state tells of.
  const query = useQuery({
    queryKey: ["browser", id, "recordings", state, recording?.id],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/api/v1/conversations/{conversation_id}/browser/recordings", { params: about(id), signal })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const saving = useMutation({
    async mutationFn(wanted: string) {
      const path = `/api/v1/conversations/${encodeURIComponent(id)}/browser/recordings/${wanted}`;
      download(`recording-${wanted}.zip`, await (await send(new Request(path))).blob());
    },
  });
  return (
    <Section title={text.recordings} note={text.aboutRecordings}>
      {saving.error && <ErrorNote error={saving.error} />}
      <QueryView query={query} skeleton={null}>
        {({ items }) =>
          items.length === 0 ? (
            <Text c="dimmed">{text.noRecordings}</Text>
          ) : (
            <Rows label={text.recordings}>
              {items.toReversed().map((each) => (
                <Row
                  key={each.id}
                  aside={
                    each.ended_at !== null && (
                      <Button
                        variant="default"
                        leftSection={<IconDownload size={14} />}
                        loading={saving.isPending && saving.variables === each.id}
                        onClick={() => saving.mutate(each.id)}
                      >
                        {text.download}
                      </Button>
                    )
                  }
                >
                  <Line>
                    <Time at={each.started_at} absolute />
                    <Id value={each.id} />
                    {each.ended_because !== "stopped" && (
                      <Tag tone={each.ended_because ? "orange" : "red"}>
                        {text.ends[each.ended_because ?? "running"]}
                      </Tag>
                    )}
                  </Line>
                  <Line dimmed>
                    <span>{text.startedBy(visible(each.started_by))}</span>
                    {each.ended_at !== null && (
                      <span>
                        {format.duration(each.ended_at - each.started_at)} · {text.pictures(each.frames)} ·{" "}
                        {format.bytes(each.size_bytes)}
                      </span>
                    )}
                  </Line>
                </Row>
              ))}
            </Rows>
          )
        }
      </QueryView>
    </Section>
  );
}
