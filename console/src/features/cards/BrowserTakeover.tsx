import { Button, Text } from "@mantine/core";
import { IconBrowser, IconBrowserOff } from "@tabler/icons-react";
import { Link } from "react-router";
import { useMay } from "@/api/permissions";
import { visible } from "@/components/hidden";
import { usePhone } from "@/components/usePhone";
import { Verbatim } from "@/components/Verbatim";
import { browserPath, useBrowser, useBrowserText } from "@/features/browser";
import { Actions, Decide, Notice } from "./parts";
import { useText } from "./text";
import type { Deciding, Wait } from "./waits";

export const isOfBrowser = (wait: Wait) => wait.kind === "takeover" && wait.name === "browser_takeover";

/** An agent's request for a person at its browser. Handing back in the live view answers it too. */
export function BrowserTakeover(deciding: Deciding) {
  const { wait, command, locked } = deciding;
  const [text, { sent }] = [useBrowserText(), useText()];
  const phone = usePhone();
  const mayWatch = useMay("content");
  const browser = useBrowser(wait.conversation_id);
  const absent = browser && browser.state !== "open";
  const { reason } = wait.arguments;
  const ids = { wait_id: wait.id };
  return (
    <>
      {typeof reason === "string" && (
        <Text component="div" size="md">
          <Verbatim block prose>
            {reason}
          </Verbatim>
        </Text>
      )}
      {absent || !mayWatch ? (
        <Notice tone="orange" icon={IconBrowserOff}>
          {!browser
            ? text.needsContent
            : browser.state === "closed"
              ? text.nothingToTake
              : text.elsewhereWhy(visible(browser.host))}
        </Notice>
      ) : (
        wait.actions.length > 0 && <Text c="dimmed">{text.howToAnswer}</Text>
      )}
      <Actions {...deciding}>
        {wait.actions.includes("reject") && (
          <Decide
            variant="default"
            disabled={locked}
            onDecide={() => command.send("/api/v1/waits/{wait_id}/reject", ids, {})}
          >
            {sent.reject}
          </Decide>
        )}
        {wait.actions.includes("answer") && (
          <Decide
            variant="default"
            disabled={locked}
            onDecide={() => command.send("/api/v1/waits/{wait_id}/answer", ids, { value: null })}
          >
            {text.done}
          </Decide>
        )}
        {mayWatch && !absent && (
          <Button
            flex={phone ? "1 1 auto" : undefined}
            component={Link}
            to={browserPath(wait.conversation_id)}
            leftSection={<IconBrowser size={15} />}
          >
            {text.openView}
          </Button>
        )}
      </Actions>
    </>
  );
}
