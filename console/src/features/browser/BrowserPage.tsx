import { Alert, Button, Stack, Text } from "@mantine/core";
import {
  IconBrowserOff,
  IconHandStop,
  IconMessage,
  IconPlayerRecord,
  IconPlayerStop,
  IconPlugConnectedX,
  IconServerOff,
} from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link, Navigate, useSearchParams } from "react-router";
import { api, dataOf } from "@/api/client";
import { hasStatus } from "@/api/errors";
import { useMay } from "@/api/permissions";
import { Choice, Dialog } from "@/components/Dialog";
import { EmptyState } from "@/components/EmptyState";
import { visible } from "@/components/hidden";
import { Id } from "@/components/Id";
import { Page } from "@/components/Page";
import { ErrorNote, QueryView } from "@/components/QueryView";
import { Verbatim } from "@/components/Verbatim";
import { useStore } from "@/store";
import { conversationPath } from "../conversation/address";
import classes from "./browser.module.css";
import { ControlBar, holderOf } from "./ControlBar";
import { InputLine } from "./input";
import { type Acting, type Browser, type Glimpse, useAct, useWatch } from "./queries";
import { RecordingSign, Recordings } from "./Recordings";
import { Screen } from "./Screen";
import { Toolbar } from "./Toolbar";
import { useText } from "./text";

/** One failed request may be nothing. */
const FAILURES_UNTIL_STALE = 2;

export default function BrowserPage() {
  const conversation = useSearchParams()[0].get("conversation");
  return conversation ? <Watched key={conversation} id={conversation} /> : <Navigate to="/" replace />;
}

function Watched({ id }: { id: string }) {
  const text = useText();
  const query = useWatch(id);
  const acting = useAct(id);
  const browser = hasStatus(query.error, 403) || hasStatus(query.error, 404) ? undefined : query.data?.browser;
  const meta = (
    <>
      <Id value={id} />
      <RecordingSign recording={browser?.recording ?? null} />
    </>
  );
  return (
    <Page title={text.browser} meta={meta} actions={<Actions id={id} browser={browser} acting={acting} />}>
      <QueryView query={query}>
        {(glimpse) => (
          <Stack gap="md">
            {query.failureCount >= FAILURES_UNTIL_STALE && (
              <Alert color="orange" p="sm" icon={<IconPlugConnectedX size={18} />} title={text.stale} />
            )}
            {glimpse.browser.takeovers.map((wait) => (
              <Request key={wait} id={wait} />
            ))}
            {acting.error && <ErrorNote error={acting.error} />}
            {glimpse.browser.state === "open" ? <Open {...glimpse} acting={acting} /> : <Absent {...glimpse.browser} />}
            <Recordings browser={glimpse.browser} />
          </Stack>
        )}
      </QueryView>
    </Page>
  );
}

function Open({ acting, ...glimpse }: Glimpse & { acting: Acting }) {
  const text = useText();
  const { browser } = glimpse;
  const [line] = useState(() => new InputLine(browser.conversation_id));
  const failure = useStore(line.failure);
  return (
    <div>
      <div className={classes.window} data-holder={holderOf(browser)}>
        <ControlBar {...{ browser, line, acting }} />
        <Toolbar {...{ browser, acting }} />
        <Screen {...glimpse} {...{ line, acting }} />
      </div>
      {failure && (
        <Alert
          color="orange"
          p="sm"
          mt="xs"
          title={text.inputLost}
          withCloseButton
          closeButtonLabel={text.dismissWarning}
          onClose={() => line.failure.set(null)}
        >
          <Verbatim block>{failure.message}</Verbatim>
        </Alert>
      )}
    </div>
  );
}

function Absent({ state, host }: Browser) {
  const text = useText();
  return state === "elsewhere" ? (
    <EmptyState icon={IconServerOff} title={text.elsewhere}>
      {text.elsewhereWhy(visible(host))}
    </EmptyState>
  ) : (
    <EmptyState icon={IconBrowserOff} title={text.closed}>
      {text.closedWhy}
    </EmptyState>
  );
}

/** Why an agent asks for a person. */
function Request({ id }: { id: string }) {
  const text = useText();
  const { data } = useQuery({
    queryKey: ["takeover", id],
    queryFn: ({ signal }) => dataOf(api.GET("/api/v1/waits/{wait_id}", { params: { path: { wait_id: id } }, signal })),
    enabled: useMay("read"),
  });
  const reason = data?.arguments.reason;
  return (
    <Alert role="note" color="violet" p="sm" icon={<IconHandStop size={18} />} title={text.asks}>
      {typeof reason === "string" && (
        <Text component="div">
          <Verbatim block prose>
            {reason}
          </Verbatim>
        </Text>
      )}
    </Alert>
  );
}

function Actions({ id, browser, acting }: { id: string; browser: Browser | undefined; acting: Acting }) {
  const text = useText();
  const [closing, setClosing] = useState(false);
  const actions = browser?.actions ?? [];
  const recording = actions.includes("stop_recording");
  const post = (what: "start-recording" | "stop-recording" | "close") =>
    acting.mutate((params) => api.POST(`/api/v1/conversations/{conversation_id}/browser/${what}`, { params }));
  return (
    <>
      {(recording || actions.includes("start_recording")) && (
        <Button
          variant="default"
          leftSection={recording ? <IconPlayerStop size={14} /> : <IconPlayerRecord size={14} />}
          aria-disabled={acting.isPending || undefined}
          onClick={(event) =>
            event.detail < 2 && !acting.isPending && post(recording ? "stop-recording" : "start-recording")
          }
        >
          {recording ? text.stopRecording : text.startRecording}
        </Button>
      )}
      {actions.includes("close") && (
        <Button variant="default" onClick={() => setClosing(true)}>
          {text.close}
        </Button>
      )}
      <Button component={Link} to={conversationPath(id)} variant="default" leftSection={<IconMessage size={14} />}>
        {text.conversation}
      </Button>
      {closing && (
        <Dialog title={text.closeTitle} onClose={() => setClosing(false)}>
          <Text c="dimmed">{text.closeWhy}</Text>
          <Choice
            no={text.back}
            onNo={() => setClosing(false)}
            yes={text.close}
            color="red"
            onYes={() => {
              setClosing(false);
              post("close");
            }}
          />
        </Dialog>
      )}
    </>
  );
}
