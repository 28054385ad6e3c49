import { Button, Group, Stack, Text } from "@mantine/core";
import { Id } from "@/components/Id";
import { Pairs } from "@/components/lists";
import { Verbatim } from "@/components/Verbatim";
import { useWords } from "@/i18n/words";
import { useControls } from "./controls/controls";
import classes from "./execution.module.css";
import { Bounded, Content, Labelled } from "./parts";
import type { Snapshot } from "./queries";
import { useText } from "./text";

export function Code({ snapshot }: { snapshot: Snapshot }) {
  const text = useText();
  const words = useWords();
  const { start } = useControls();
  const { revision, code, code_difference: difference, not_retained: notRetained } = snapshot;
  return (
    <Stack gap="sm">
      <Group justify="space-between">
        <Pairs
          inline
          of={[
            [text.revision, revision && <Id value={revision} />],
            [text.codeChoice, text.codes[code ?? "unset"]],
          ]}
        />
        {snapshot.commands.includes("code") && (
          <Button variant="default" onClick={() => start("code")}>
            {words.command.code}
          </Button>
        )}
      </Group>
      {difference ? <CodeDifference difference={difference} /> : <Text c="dimmed">{text.sameCode}</Text>}
      {notRetained.length > 0 && (
        <Labelled title={text.notRetained} order={2}>
          <Verbatim mono block>
            {notRetained.join("\n")}
          </Verbatim>
        </Labelled>
      )}
    </Stack>
  );
}

export function CodeDifference({ difference }: { difference: string }) {
  const text = useText();
  return (
    <Labelled title={text.difference} order={2}>
      <Content erased={false}>
        <Bounded label={text.difference} tall>
          <DifferenceLines difference={difference} />
        </Bounded>
      </Content>
    </Labelled>
  );
}

/** The server's lines begin with `@@ ` for a heading, `-`, `+` or a space. Any other is a sentence. */
export function DifferenceLines({ difference }: { difference: string }) {
  return (
    <div className={classes.diff}>
      {difference.split("\n").map((line, number) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: a line has no identity but its place
        <Line key={number} line={line} />
      ))}
    </div>
  );
}

function Line({ line }: { line: string }) {
  const [, sign = "", rest = ""] = /^(@@ |[-+ ]?)(.*)$/s.exec(line) ?? [];
  const Kind = sign === "+" ? "ins" : sign === "-" ? "del" : sign === "@@ " ? "b" : "span";
  return (
    <Kind>
      <span>{Kind !== "b" && sign}</span>
      <Verbatim mono block>
        {rest || " "}
      </Verbatim>
    </Kind>
  );
}
