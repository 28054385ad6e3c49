import { Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { api, dataOf, type Schemas } from "@/api/client";
import { useMay } from "@/api/permissions";
import { Id } from "@/components/Id";
import { Verbatim } from "@/components/Verbatim";
import { isRecord } from "@/forms";
import { Printed } from "./Output";
import classes from "./processes.module.css";
import type { Process } from "./queries";
import { Confinement, StateTag } from "./standing";
import { useText } from "./text";

export interface ProcessResult extends Pick<Process, "id" | "reason" | "exit_code" | "sandbox" | "network"> {
  output: string;
  start: number;
  dropped_bytes: number;
  note: string | null;
}

const TOOLS = ["run_command", "read_output", "wait_for_process", "stop_process"];
const REASONS = [null, "finished", "timeout", "stopped", "cancelled", "lost"];

/** An application may have a tool of its own by such a name, so the shape decides. */
function asResult(value: unknown): ProcessResult | undefined {
  if (!isRecord(value)) return undefined;
  const fits =
    [value.id, value.output, value.sandbox, value.note ?? ""].every((each) => typeof each === "string") &&
    [value.start, value.dropped_bytes, value.exit_code ?? 0].every((each) => typeof each === "number") &&
    REASONS.includes(value.reason as string);
  return fits ? (value as unknown as ProcessResult) : undefined;
}

/** What a finished call of a process tool returned. The effect has it whole where the message was cut short. */
export function useProcessResult(message: Schemas["Message"], said: unknown): ProcessResult | undefined {
  const applies = message.state === "done" && TOOLS.includes(message.call?.name ?? "");
  const id = message.effect_id ?? "";
  const { data } = useQuery({
    queryKey: ["effect", id, "result"],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/api/v1/effects/{effect_id}", { params: { path: { effect_id: id } }, signal })),
    enabled: useMay("content") && applies && id !== "" && typeof said === "string",
    staleTime: Number.POSITIVE_INFINITY,
  });
  return applies && !message.blocked ? asResult(typeof said === "string" ? data?.result : said) : undefined;
}

/** As the journal has it, which also holds where the process's own machine is out of reach. */
export function RecordedResult({ result }: { result: ProcessResult }) {
  const text = useText();
  return (
    <Stack gap={6}>
      <Text size="xs" c="dimmed">
        {text.asReturned}
      </Text>
      <div className={classes.facts}>
        <StateTag of={result} />
        <Confinement of={result} />
        <Id value={result.id} />
      </div>
      <Printed id={result.id} text={result.output} start={result.start} dropped={result.dropped_bytes} finished />
      {result.note && (
        <Text c="dimmed">
          <Verbatim prose>{result.note}</Verbatim>
        </Text>
      )}
    </Stack>
  );
}
