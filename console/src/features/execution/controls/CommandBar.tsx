import { Button, Group, Menu } from "@mantine/core";
import {
  type Icon,
  IconAntenna,
  IconArrowsExchange,
  IconBan,
  IconChevronDown,
  IconCode,
  IconGauge,
  IconGitFork,
  IconPlayerPause,
  IconPlayerPlay,
  IconPlayerSkipForward,
  IconRefresh,
  IconSteeringWheel,
} from "@tabler/icons-react";
import type { MouseEvent } from "react";
import { ControlNote } from "@/features/processes";
import { useWords } from "@/i18n/words";
import { BranchDialog } from "./BranchDialog";
import { type Kind, type Point, useControls } from "./controls";
import { BudgetDialog, CancelDialog, CodeDialog, MoveDialog, SignalDialog, SteerDialog } from "./dialogs";
import { useControlText } from "./text";

const ICONS: Record<Kind, Icon> = {
  pause: IconPlayerPause,
  continue: IconPlayerPlay,
  step: IconPlayerSkipForward,
  retry: IconRefresh,
  fork: IconGitFork,
  cancel: IconBan,
  steer: IconSteeringWheel,
  signal: IconAntenna,
  code: IconCode,
  budget: IconGauge,
  move: IconArrowsExchange,
};
// Fork comes and goes with each write in flight. At the far end it moves no other button from under the pointer.
const BUTTONS: Kind[] = ["fork", "retry", "step", "continue", "pause", "cancel"];
const IN_MENU: Kind[] = ["steer", "signal", "code", "budget", "move"];

/** Exactly the commands that the snapshot lists. */
export function CommandBar() {
  const text = useControlText();
  const words = useWords();
  const { snapshot, command, start } = useControls();
  const possible = (kinds: Kind[]) =>
    kinds
      .filter((kind) => snapshot.commands.includes(kind))
      .map((kind) => {
        const Glyph = ICONS[kind];
        const props = {
          leftSection: <Glyph size={14} aria-hidden />,
          disabled: command.busy,
          // Continue takes the place of Pause, and must not get the second half of a double click.
          onClick: (event: MouseEvent) => event.detail < 2 && start(kind),
        };
        return { kind, props };
      });
  const more = possible(IN_MENU);
  return (
    <Group gap={6} role="group" aria-label={text.commands}>
      {possible(BUTTONS).map(({ kind, props }) => (
        <Button key={kind} variant={kind === "continue" || kind === "retry" ? "filled" : "default"} {...props}>
          {words.command[kind]}
        </Button>
      ))}
      {more.length > 0 && (
        <Menu position="bottom-end">
          <Menu.Target>
            <Button variant="default" rightSection={<IconChevronDown size={14} aria-hidden />}>
              {text.more}
            </Button>
          </Menu.Target>
          <Menu.Dropdown>
            {more.map(({ kind, props }) => (
              <Menu.Item key={kind} {...props}>
                {words.command[kind]}
              </Menu.Item>
            ))}
          </Menu.Dropdown>
        </Menu>
      )}
    </Group>
  );
}

export function ForkButton({ point }: { point: Point }) {
  const text = useControlText();
  const { snapshot, command, start } = useControls();
  if (!snapshot.commands.includes("fork")) return null;
  return (
    <div>
      <Button
        variant="default"
        leftSection={<IconGitFork size={14} aria-hidden />}
        disabled={command.busy}
        onClick={() => start("fork", point)}
      >
        {text.forkHere}
      </Button>
    </div>
  );
}

export function LastCommand() {
  const words = useWords();
  const { command, sent, dialog } = useControls();
  return sent && sent !== dialog?.kind && <ControlNote command={command} what={words.command[sent]} />;
}

export function CommandDialogs() {
  const { dialog } = useControls();
  switch (dialog?.kind) {
    case "cancel":
      return <CancelDialog />;
    case "steer":
      return <SteerDialog />;
    case "signal":
      return <SignalDialog />;
    case "code":
      return <CodeDialog />;
    case "budget":
      return <BudgetDialog />;
    case "move":
      return <MoveDialog />;
    case "fork":
    case "retry":
      return <BranchDialog kind={dialog.kind} point={dialog.point} />;
  }
}
