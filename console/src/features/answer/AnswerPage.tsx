import { Anchor, Container, Loader, Stack, Text, Title } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { MemoryRouter } from "react-router";
import { api, dataOf } from "@/api/client";
import { hasStatus } from "@/api/errors";
import { type Me, MeContext } from "@/api/session";
import { ErrorNote } from "@/components/QueryView";
import { isOpen, WaitCard } from "@/features/cards";
import { useText } from "./text";

const ASK_AGAIN_MS = 5000;
const HOLDER: Me = {
  name: "",
  permissions: ["approve"],
  entitlements: [],
  all_conversations: false,
  disabled: false,
  owner: false,
  tenant: "",
};

/** One wait, for whoever has its link. Opening it only reads. */
export function AnswerPage({ code }: { code: string }) {
  const text = useText();
  const id = /^ila_(\w+)\./.exec(code)?.[1];
  const wait = useQuery({
    queryKey: ["answer"],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/api/v1/waits/{wait_id}", { params: { path: { wait_id: id ?? "" } }, signal })),
    enabled: id !== undefined,
    refetchInterval: ({ state }) => (state.data && isOpen(state.data) ? ASK_AGAIN_MS : false),
  });
  useEffect(() => {
    // A second link that opens in this tab changes only the fragment.
    const reload = () => location.reload();
    addEventListener("hashchange", reload);
    return () => removeEventListener("hashchange", reload);
  }, []);

  return (
    <Container component="main" size="sm" py="md" px="sm">
      <Stack>
        <Title order={1} size="h4">
          Interlock
        </Title>
        <Title order={2} size="h6" c="dimmed" fw={400}>
          {text.about}
        </Title>
        {id === undefined || hasStatus(wait.error, 401) ? (
          <Text role="alert">{text.dead}</Text>
        ) : wait.data ? (
          <MeContext value={HOLDER}>
            <MemoryRouter>
              <div onClickCapture={leaveForConsole}>
                <WaitCard wait={wait.data} here />
              </div>
            </MemoryRouter>
          </MeContext>
        ) : wait.error ? (
          <ErrorNote error={wait.error} onRetry={wait.refetch} />
        ) : (
          <Loader aria-label={text.loading} size="sm" />
        )}
        <Anchor href={id ? `/inbox?wait=${id}` : "/inbox"} underline="always">
          {text.console}
        </Anchor>
      </Stack>
    </Container>
  );
}

/** The card's links lead to screens that need a sign-in, so the browser loads them and no router does. */
function leaveForConsole(event: React.MouseEvent) {
  if ((event.target as Element).closest("a[href]")) event.stopPropagation();
}
