import { Button, Text } from "@mantine/core";
import { IconBrowser } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import { api, dataOf } from "@/api/client";
import { useMay } from "@/api/permissions";
import { visible } from "@/components/hidden";
import { live } from "@/live";
import { browserPath } from "./address";
import classes from "./browser.module.css";
import { about } from "./queries";
import { RecordingSign } from "./Recordings";
import { useText } from "./text";

/** Who has control is no part of the journal, so no event tells of it. */
const WHILE_OPEN_MS = 3000;

export function useBrowser(conversation: string, enabled = true) {
  return useQuery({
    queryKey: ["browser", conversation, "state"],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/api/v1/conversations/{conversation_id}/browser", { params: about(conversation), signal })),
    refetchInterval: ({ state }) => state.data?.state === "open" && WHILE_OPEN_MS,
    meta: live(conversation),
    enabled: useMay("content") && enabled,
  }).data;
}

/** In a conversation: that its browser is open, and who has it. A forgotten takeover would keep the agent out. */
export function BrowserBar({ conversation }: { conversation: string }) {
  const text = useText();
  const browser = useBrowser(conversation);
  if (browser?.state !== "open") return null;
  const { control, recording } = browser;
  return (
    <div className={classes.bar}>
      <IconBrowser size={15} aria-hidden />
      <Text fw={control ? 600 : undefined}>
        {!control ? text.isOpen : control.mine ? text.youHaveIt : text.otherHasIt(visible(control.person))}
      </Text>
      <RecordingSign recording={recording} />
      <Button component={Link} to={browserPath(conversation)} size="compact-sm" variant="default" ml="auto">
        {text.watch}
      </Button>
    </div>
  );
}
