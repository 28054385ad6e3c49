import { ActionIcon, Menu, Title, Tooltip } from "@mantine/core";
import {
  IconAlertTriangle,
  IconBrowser,
  IconColumns2,
  IconDots,
  IconFold,
  IconGitBranch,
  IconTerminal2,
  IconUsers,
  IconX,
} from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "react-router";
import { useMay } from "@/api/permissions";
import { DeliveryNote } from "@/commands";
import { Tag } from "@/components/badges";
import { visible } from "@/components/hidden";
import { Id } from "@/components/Id";
import { useTitle } from "@/components/Page";
import { WITHHELD } from "@/components/Withheld";
import { browserPath, useBrowserText } from "@/features/browser";
import { showProcesses, useProcessText } from "@/features/processes";
import classes from "./conversation.module.css";
import { useAgent } from "./Dock";
import { BesideDialog, BranchesDialog, SharingDialog } from "./dialogs";
import { type Joining, useHere, useStart } from "./here";
import { Tool } from "./parts";
import type { Thread } from "./queries";
import { useText } from "./text";

const GENERATED = /^(chat-)?[0-9a-f]{8,}$/;
const TITLE_LENGTH = 80;

interface Props {
  begun: boolean;
  pages: Thread[] | undefined;
  joining: Joining;
  namesPage: boolean;
  onOpenBeside?: (id: string | null) => void;
  onClose?: () => void;
}

export function Header({ begun, pages, joining, namesPage, onOpenBeside, onClose }: Props) {
  const text = useText();
  const { processes } = useProcessText();
  const { browser } = useBrowserText();
  const mayWatch = useMay("content");
  const { id } = useHere();
  const { thread } = joining;
  const { agent } = useAgent(thread);
  const compaction = useStart("compaction", joining);
  const [dialog, setDialog] = useState<"sharing" | "branches" | "beside">();
  const close = () => setDialog(undefined);
  const unnamed = GENERATED.test(id);
  const title = !begun ? text.newConversation : unnamed ? (firstWords(pages?.at(-1)) ?? text.conversation) : id;

  function compact() {
    if (!agent) return;
    const body = { agent: agent.name, after: joining.after };
    compaction.send("/api/v1/conversations/{conversation_id}/compactions", { conversation_id: id }, body);
  }

  return (
    <div className={classes.header}>
      {namesPage && <PageTitle title={title} />}
      <Title order={1} className={classes.heading}>
        <bdi>{visible(title)}</bdi>
      </Title>
      {begun && unnamed && <Id value={id} />}
      {thread?.tainted_by && (
        <Tooltip label={text.taintedWhy(visible(thread.tainted_by))} multiline maw={300}>
          <span>
            <Tag tone="orange" icon={IconAlertTriangle}>
              {text.tainted}
            </Tag>
          </span>
        </Tooltip>
      )}
      <span className={classes.actions}>
        {thread && <Tool size={28} label={text.sharing} icon={IconUsers} onClick={() => setDialog("sharing")} />}
        {onOpenBeside && (
          <Tool size={28} label={text.openBeside} icon={IconColumns2} onClick={() => setDialog("beside")} />
        )}
        {thread && (
          <Menu position="bottom-end">
            <Menu.Target>
              <ActionIcon size={28} aria-label={text.more}>
                <IconDots size={17} />
              </ActionIcon>
            </Menu.Target>
            <Menu.Dropdown>
              {thread.last_turn && (
                <Menu.Item leftSection={<IconGitBranch size={15} />} onClick={() => setDialog("branches")}>
                  {text.allBranches}
                </Menu.Item>
              )}
              <Menu.Item leftSection={<IconTerminal2 size={15} />} onClick={() => showProcesses(id)}>
                {processes}
              </Menu.Item>
              {mayWatch && (
                <Menu.Item component={Link} to={browserPath(id)} leftSection={<IconBrowser size={15} />}>
                  {browser}
                </Menu.Item>
              )}
              {agent && thread.last_turn && !thread.erased && (
                <Menu.Item
                  leftSection={<IconFold size={15} />}
                  disabled={compaction.busy || !joining.ready}
                  onClick={compact}
                >
                  {text.compact}
                </Menu.Item>
              )}
            </Menu.Dropdown>
          </Menu>
        )}
        {onClose && <Tool size={28} label={text.closePane} icon={IconX} onClick={onClose} />}
      </span>
      <div className={classes.delivery}>
        <DeliveryNote command={compaction} what={text.compact} quiet />
      </div>
      {dialog === "sharing" && thread && <SharingDialog thread={thread} onClose={close} />}
      {dialog === "branches" && thread && <BranchesDialog thread={thread} onClose={close} />}
      {dialog === "beside" && onOpenBeside && <BesideDialog onOpen={onOpenBeside} onClose={close} />}
    </div>
  );
}

function PageTitle({ title }: { title: string }) {
  useTitle(title);
  return null;
}

/** The start of its first message, if that is loaded. */
function firstWords(earliest: Thread | undefined): string | undefined {
  const first = earliest?.earlier ? undefined : earliest?.entries[0];
  const said = first?.execution.kind === "agent" ? first.messages[0]?.text.trim() : undefined;
  return said && said !== WITHHELD
    ? [...said.slice(0, 2 * TITLE_LENGTH).replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("")
    : undefined;
}
