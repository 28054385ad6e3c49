import { Alert, Button, Group, Loader, Stack, Text } from "@mantine/core";
import { IconAlertTriangle, IconHelpCircle } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { ReceiptBadge } from "@/components/badges";
import { Verbatim } from "@/components/Verbatim";
import type { Delivery } from "./delivery";
import { useText } from "./text";
import type { Command } from "./useCommand";

interface Props {
  command: Command<unknown>;
  /** What was sent, such as "Pause". */
  what?: string;
  /** Leaves out a success, for where the screen shows it already. */
  quiet?: boolean;
  /** Shown in place of the server's words. */
  warning?: ReactNode;
}

/** Where a command stands: being sent, unknown with a retry, refused, or accepted or applied with its warning. */
export function DeliveryNote({ command, what, quiet, warning: instead }: Props) {
  const text = useText();
  const { delivery } = command;
  if (!delivery) return null;
  const about = (words: string) => (what ? `${what} · ${words}` : words);
  if (delivery.state === "sending")
    return (
      <Group gap={8} role="status" wrap="nowrap">
        <Loader size={14} aria-hidden />
        <Text c="dimmed">{about(text.sending)}</Text>
      </Group>
    );
  if (delivery.state === "unknown")
    return (
      <Alert color="orange" p="sm" icon={<IconHelpCircle size={18} />} title={about(text.unknown)}>
        <Text>{text.unknownWhy}</Text>
        <Detail delivery={delivery} />
        <Group gap="xs" mt="xs">
          <Button onClick={command.retry}>{text.retry}</Button>
          {/* The server may answer every retry like this, and the sender must not be locked out for good. */}
          {delivery.refusal && delivery.refusal.status !== 429 && (
            <Button variant="default" onClick={command.clear}>
              {text.giveUp}
            </Button>
          )}
        </Group>
      </Alert>
    );
  if (delivery.state === "rejected") {
    const code = delivery.refusal?.problem.code ?? "";
    const refusals: Record<string, string> = text.refusals;
    return (
      <Alert
        color="red"
        p="sm"
        icon={<IconAlertTriangle size={18} />}
        title={about(Object.hasOwn(refusals, code) ? (refusals[code] as string) : text.refused)}
        withCloseButton
        closeButtonLabel={text.dismiss}
        onClose={command.clear}
      >
        <Detail delivery={delivery} />
      </Alert>
    );
  }
  const warning = (delivery.reply as { warning?: string | null } | undefined)?.warning;
  if (quiet && !warning) return null;
  return (
    <Stack gap="xs">
      {!quiet && (
        <Group gap={8} role="status">
          {what && <Text>{what}</Text>}
          <ReceiptBadge state={delivery.state} />
        </Group>
      )}
      {instead}
      {warning && !instead && (
        <Alert color="yellow" p="sm" icon={<IconAlertTriangle size={18} />} title={text.warning}>
          <Text component="div">
            <Verbatim block>{warning}</Verbatim>
          </Text>
        </Alert>
      )}
    </Stack>
  );
}

function Detail({ delivery }: { delivery: Delivery }) {
  const detail = delivery.refusal?.problem.detail;
  return (
    detail && (
      <Text component="div">
        <Verbatim block>{detail}</Verbatim>
      </Text>
    )
  );
}
