import { Anchor, Stack, Text } from "@mantine/core";
import { IconAlertTriangle, IconRoute } from "@tabler/icons-react";
import { Link } from "react-router";
import type { Schemas } from "@/api/client";
import { Tag } from "@/components/badges";
import { EmptyState } from "@/components/EmptyState";
import { Line, Row, Rows } from "@/components/lists";
import { Page } from "@/components/Page";
import { QueryView } from "@/components/QueryView";
import { Verbatim } from "@/components/Verbatim";
import { useRoutes } from "./queries";
import { useText } from "./text";
import { useCheck } from "./useCheck";

export default function RoutesPage() {
  const text = useText();
  const routes = useRoutes();
  const check = useCheck();
  return (
    <Page title={text.title} description={text.about} actions={check.button}>
      <Stack gap="md">
        {check.outcome}
        <QueryView query={routes}>
          {({ items }) =>
            items.length ? (
              <Rows label={text.title}>
                {items.map((route) => (
                  <RouteRow key={route.name} route={route} />
                ))}
              </Rows>
            ) : (
              <EmptyState icon={IconRoute} title={text.none} command="interlock mcp -- COMMAND">
                {text.noneNext}
              </EmptyState>
            )
          }
        </QueryView>
      </Stack>
    </Page>
  );
}

function RouteRow({ route }: { route: Schemas["RouteSummary"] }) {
  const { name, server, configured, enabled, unusable, tools, held } = route;
  const text = useText();
  const usual = server === null ? text.notConnected : text.toolCount(tools);
  const mark = held > 0 && (
    <Tag tone="orange" icon={IconAlertTriangle}>
      {text.heldCount(held)}
    </Tag>
  );
  return (
    <Row aside={mark}>
      <Line>
        <Anchor component={Link} to={`/routes/${encodeURIComponent(name)}`} fw={600} size="md">
          {name}
        </Anchor>
        <Text c="dimmed">
          <Verbatim>{server ?? ""}</Verbatim>
        </Text>
      </Line>
      <Text c="dimmed" size="xs">
        {enabled === false ? text.switchedOff : unusable ? text.unusable : usual}
        {!configured && ` · ${text.elsewhere}`}
      </Text>
    </Row>
  );
}
