import { NumberInput, Radio, SimpleGrid, Stack, Text, Textarea, TextInput } from "@mantine/core";
import { useState } from "react";
import { parseJson } from "@/api/json";
import { StopToo } from "@/features/processes";
import { MEASURES, type Measure, useAmount } from "../Budget";
import { CodeDifference } from "../CodeDifference";
import { useText } from "../text";
import { CommandDialog } from "./CommandDialog";
import { useControls } from "./controls";
import { useControlText } from "./text";

export function CancelDialog() {
  const text = useControlText();
  const { snapshot, send } = useControls();
  const [stopToo, setStopToo] = useState(false);
  const within = { conversation: snapshot.conversation_id, execution: snapshot.id };
  return (
    <CommandDialog kind="cancel" onSubmit={() => send("cancel", { stop_processes: stopToo })}>
      <Text fw={500}>{text.undoesNothing}</Text>
      <StopToo within={within} value={stopToo} onChange={setStopToo} />
    </CommandDialog>
  );
}

export function MoveDialog() {
  const { send } = useControls();
  return <CommandDialog kind="move" onSubmit={() => send("move", {})} />;
}

export function SteerDialog() {
  const text = useControlText();
  const { send } = useControls();
  const [typed, setTyped] = useState("");
  return (
    <CommandDialog kind="steer" ready={!!typed.trim()} onSubmit={() => send("steer", { text: typed })}>
      <Textarea
        label={text.instruction}
        rows={4}
        data-autofocus
        value={typed}
        onChange={(event) => setTyped(event.currentTarget.value)}
      />
    </CommandDialog>
  );
}

export function SignalDialog() {
  const text = useControlText();
  const { snapshot, send } = useControls();
  const awaited = snapshot.waits.find((wait) => wait.kind === "signal" && !wait.withheld);
  const [name, setName] = useState(awaited?.prompt ?? "");
  const [json, setJson] = useState("");
  const [misread, setMisread] = useState(false);
  function submit() {
    try {
      send("signal", { name, value: parseJson(json.trim() || "null") });
    } catch {
      setMisread(true);
    }
  }
  return (
    <CommandDialog kind="signal" ready={!!name} onSubmit={submit}>
      <TextInput
        label={text.signalName}
        data-autofocus={!awaited || undefined}
        value={name}
        onChange={(event) => setName(event.currentTarget.value)}
      />
      <Textarea
        label={text.signalValue}
        description={text.signalValueHint}
        rows={3}
        styles={{ input: { fontFamily: "var(--mantine-font-family-monospace)" } }}
        data-autofocus={awaited && true}
        error={misread && text.notJson}
        value={json}
        onChange={(event) => {
          setJson(event.currentTarget.value);
          setMisread(false);
        }}
      />
    </CommandDialog>
  );
}

export function CodeDialog() {
  const text = useControlText();
  const { codes, codeChoice, sameCode } = useText();
  const { snapshot, send } = useControls();
  const [mode, setMode] = useState(snapshot.code);
  return (
    <CommandDialog kind="code" wide ready={!!mode} onSubmit={() => mode && send("code", { mode })}>
      {snapshot.code_difference ? <CodeDifference difference={snapshot.code_difference} /> : <Text>{sameCode}</Text>}
      <Radio.Group label={codeChoice} value={mode} onChange={setMode}>
        <Stack gap="xs" mt={6}>
          {(["keep", "latest"] as const).map((each) => (
            <Radio key={each} value={each} label={codes[each]} description={text.aboutCode[each]} />
          ))}
        </Stack>
      </Radio.Group>
    </CommandDialog>
  );
}

export function BudgetDialog() {
  const text = useControlText();
  const { measures, noLimit } = useText();
  const amount = useAmount();
  const { snapshot, send } = useControls();
  // Only what was changed here is sent, so a limit that someone else sets meanwhile stands.
  const [changed, setChanged] = useState<Partial<Record<Measure, number | string>>>({});
  const limits = Object.entries(changed).map(([measure, limit]) => [measure, limit === "" ? null : Number(limit)]);
  // JSON would turn NaN into null, which lifts a limit.
  const ready = limits.length > 0 && !limits.some(([, limit]) => Number.isNaN(limit));
  return (
    <CommandDialog kind="budget" ready={ready} onSubmit={() => send("budget", { limits: Object.fromEntries(limits) })}>
      <SimpleGrid cols={2} spacing="sm">
        {MEASURES.map((measure) => (
          <NumberInput
            key={measure}
            label={measures[measure] + text.units[measure]}
            description={text.used(amount(measure, snapshot.budget?.used[measure] ?? 0))}
            placeholder={noLimit}
            hideControls
            allowNegative={false}
            allowDecimal={measure !== "tokens" && measure !== "effects"}
            value={changed[measure] ?? snapshot.budget?.limits[measure] ?? ""}
            onChange={(limit) => setChanged({ ...changed, [measure]: limit })}
          />
        ))}
      </SimpleGrid>
    </CommandDialog>
  );
}
