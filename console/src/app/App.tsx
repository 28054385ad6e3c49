import { Center, localStorageColorSchemeManager, MantineProvider, Text } from "@mantine/core";
import { Notifications, notifications } from "@mantine/notifications";
import { QueryClientProvider, useQuery } from "@tanstack/react-query";
import { useEffect, useMemo, useState } from "react";
import { createBrowserRouter } from "react-router";
import { RouterProvider } from "react-router/dom";
import { answerCode, token } from "@/api/client";
import { queryClient } from "@/api/queries";
import { MeContext, meQuery, signInLink } from "@/api/session";
import { visible } from "@/components/hidden";
import { ErrorNote } from "@/components/QueryView";
import { AnswerPage } from "@/features/answer/AnswerPage";
import { localeOf, useLanguage } from "@/i18n/language";
import { useStore } from "@/store";
import { routes } from "./routes";
import { SignInPage, SwitchPage } from "./SignInPage";
import { useText } from "./text";
import { themeWith, variables } from "./theme";

const colorSchemes = localStorageColorSchemeManager({ key: "interlock.color-scheme" });

export function App() {
  const [router] = useState(() => createBrowserRouter(routes));
  const credential = useStore(token);
  const link = useStore(signInLink);
  const language = useLanguage();
  const { close } = useText();
  const theme = useMemo(() => themeWith(close), [close]);
  useEffect(() => {
    document.documentElement.lang = localeOf(language);
  }, [language]);

  return (
    <MantineProvider
      theme={theme}
      cssVariablesResolver={variables}
      colorSchemeManager={colorSchemes}
      defaultColorScheme="auto"
    >
      <Notifications position="top-right" />
      <QueryClientProvider client={queryClient}>
        {answerCode !== null ? (
          <AnswerPage code={answerCode} />
        ) : link === "exchanging" ? (
          <Connecting />
        ) : typeof link === "object" ? (
          <SwitchPage {...link} />
        ) : credential ? (
          <SignedIn key={credential}>
            <RouterProvider router={router} />
          </SignedIn>
        ) : (
          <SignInPage />
        )}
      </QueryClientProvider>
    </MantineProvider>
  );
}

function SignedIn({ children }: { children: React.ReactNode }) {
  const text = useText();
  const me = useQuery(meQuery);
  const name = me.data?.name;
  useEffect(() => {
    // Whoever opened it may believe that they now act under the link's name.
    if (name === undefined || signInLink.get() !== "refused") return;
    signInLink.set("none");
    const message = `${text.linkRefused} ${text.stillSignedIn(visible(name))}`;
    const closeButtonProps = { "aria-label": text.close };
    const shown = notifications.show({ color: "yellow", message, autoClose: false, closeButtonProps });
    return () => void notifications.hide(shown);
  }, [name, text]);
  if (me.data) return <MeContext value={me.data}>{children}</MeContext>;
  if (!me.error) return <Connecting />;
  return (
    <Center component="main" h="100dvh" p="md">
      <ErrorNote error={me.error} onRetry={me.refetch} />
    </Center>
  );
}

function Connecting() {
  const text = useText();
  return (
    <Center component="main" h="100dvh" className="appears-late">
      <Text c="dimmed" role="status">
        {text.connecting}
      </Text>
    </Center>
  );
}
