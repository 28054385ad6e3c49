import type { ComponentType } from "react";
import { matchPath, type RouteObject } from "react-router";
import { answerCode, token } from "@/api/client";
import { queryClient } from "@/api/queries";
import { meQuery } from "@/api/session";
import ActivityPage from "@/features/activity/ActivityPage";
import { prefetchActivity } from "@/features/activity/queries";
import AuditPage from "@/features/audit/AuditPage";
import BrowserPage from "@/features/browser/BrowserPage";
import CapabilitiesPage from "@/features/capabilities/CapabilitiesPage";
import ConversationPage from "@/features/conversation/ConversationPage";
import ExecutionPage, { prefetchExecution } from "@/features/execution/ExecutionPage";
import FailuresPage from "@/features/failures/FailuresPage";
import GrantsPage from "@/features/grants/GrantsPage";
import InboxPage from "@/features/inbox/InboxPage";
import PluginPage from "@/features/plugins/PluginPage";
import PluginsPage from "@/features/plugins/PluginsPage";
import PolicyPage from "@/features/policy/PolicyPage";
import RoutePage from "@/features/routes/RoutePage";
import RoutesPage from "@/features/routes/RoutesPage";
import TriggersPage from "@/features/triggers/TriggersPage";
import UsagePage from "@/features/usage/UsagePage";
import { BrokenPage, NotFoundPage } from "./fallbacks";
import { Layout } from "./Layout";

const screen = (path: string, Component: ComponentType): RouteObject => ({
  path,
  Component,
  ErrorBoundary: BrokenPage,
});

// All are in one file, which costs one request, and so each still opens while the server restarts.
export const routes: RouteObject[] = [
  {
    Component: Layout,
    ErrorBoundary: BrokenPage,
    children: [
      screen("/", ActivityPage),
      screen("/inbox", InboxPage),
      screen("/conversations/new", ConversationPage),
      screen("/conversations/:id", ConversationPage),
      screen("/browser", BrowserPage),
      screen("/executions/:id", ExecutionPage),
      screen("/capabilities", CapabilitiesPage),
      screen("/policy", PolicyPage),
      screen("/grants", GrantsPage),
      screen("/plugins", PluginsPage),
      screen("/plugins/:name", PluginPage),
      screen("/routes", RoutesPage),
      screen("/routes/:name", RoutePage),
      screen("/triggers", TriggersPage),
      screen("/usage", UsagePage),
      screen("/failures", FailuresPage),
      screen("/audit", AuditPage),
      screen("*", NotFoundPage),
    ],
  },
];

/** Starts the first screen's large reads before anything is drawn, so that the server works while the page does. */
export function prefetchFirstScreen(): void {
  if (answerCode !== null || !token.get()) return;
  void queryClient.prefetchQuery(meQuery);
  const execution = matchPath("/executions/:id", location.pathname)?.params.id;
  if (execution) prefetchExecution(execution);
  if (location.pathname === "/") prefetchActivity(new URLSearchParams(location.search));
}
