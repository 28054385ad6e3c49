import { Alert, Button, Code, Divider, Group, Stack, Text, TextInput, Title } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { ApiError, hasStatus } from "@/api/errors";
import { arrivalProblem, leaveForProvider, providerQuery } from "@/api/provider";
import { type Switch, settleLink, signInLink, signInWith } from "@/api/session";
import { visible } from "@/components/hidden";
import { useTitle } from "@/components/Page";
import { ErrorNote } from "@/components/QueryView";
import { useStore } from "@/store";
import icon from "./icon.svg";
import { Preferences } from "./Preferences";
import { useText } from "./text";

export function SignInPage() {
  const text = useText();
  const linkRefused = useStore(signInLink) === "refused";
  const [pasted, setPasted] = useState("");
  const attempt = useMutation({
    // Anything but printable ASCII is no token, and cannot go into a header.
    mutationFn: (token: string) => (/^[ -~]+$/.test(token) ? signInWith(token) : Promise.reject(new ApiError(401, {}))),
  });
  const refused = hasStatus(attempt.error, 401);

  return (
    <Frame title={text.signInTitle}>
      {linkRefused && <Alert color="yellow">{text.linkRefused}</Alert>}
      <ThroughProvider />
      <Stack gap={8}>
        <Text c="dimmed">{text.signInHow}</Text>
        <Code px="sm" py={8}>
          interlock tokens link
        </Code>
      </Stack>
      <Divider label={text.or} color="var(--line)" />
      <form
        onSubmit={(event) => {
          event.preventDefault();
          attempt.mutate(pasted.trim());
        }}
      >
        <TextInput
          type="password"
          autoComplete="off"
          required
          withAsterisk={false}
          label={text.token}
          description={text.tokenHint}
          error={refused && text.tokenRefused}
          value={pasted}
          onChange={(event) => setPasted(event.currentTarget.value)}
        />
        {attempt.error && !refused && <ErrorNote error={attempt.error} />}
        <Button type="submit" size="sm" mt="sm" fullWidth loading={attempt.isPending}>
          {text.signIn}
        </Button>
      </form>
    </Frame>
  );
}

function ThroughProvider() {
  const text = useText();
  const issuer = useQuery(providerQuery).data?.issuer;
  const leaving = useMutation({ mutationFn: leaveForProvider });
  const returned = useStore(arrivalProblem);
  const problem = leaving.error ?? returned;
  if (!issuer) return null;
  return (
    <>
      {problem && <Alert color="yellow">{problem === "foreign" ? text.notOurSignIn : visible(problem.message)}</Alert>}
      <Button size="sm" fullWidth loading={leaving.isPending} onClick={() => leaving.mutate()}>
        {text.signInWith(new URL(issuer).hostname)}
      </Button>
      <Divider label={text.or} color="var(--line)" />
    </>
  );
}

/** A link is for someone other than who is signed in. */
export function SwitchPage({ from, to }: Switch) {
  const text = useText();
  const [current, next] = [visible(from.name), visible(to.principal)];
  return (
    <Frame title={text.switchTitle(next)}>
      <Text>{text.switchWhy(current, next)}</Text>
      <Button size="sm" onClick={() => settleLink(to, "stay")}>
        {text.stayAs(current)}
      </Button>
      <Button size="sm" variant="default" onClick={() => settleLink(to, "switch")}>
        {text.switchTo(next)}
      </Button>
    </Frame>
  );
}

function Frame({ title, children }: { title: string; children: ReactNode }) {
  useTitle(useText().signIn);
  return (
    <Stack component="main" maw={380} mx="auto" px="md" pt="16vh" pb="xl">
      <img src={icon} alt="" width={36} height={36} />
      <Title order={1} fz="xl">
        {title}
      </Title>
      {children}
      <Group gap={4} justify="center">
        <Preferences />
      </Group>
    </Stack>
  );
}
