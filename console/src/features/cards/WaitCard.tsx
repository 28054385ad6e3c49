import { ActionIcon, Text } from "@mantine/core";
import {
  type Icon,
  IconChevronDown,
  IconChevronUp,
  IconClock,
  IconEyeOff,
  IconGauge,
  IconHandStop,
  IconHelpCircle,
  IconLock,
  IconMessageQuestion,
  IconShieldCheck,
} from "@tabler/icons-react";
import { type ComponentType, useId, useRef } from "react";
import { Link } from "react-router";
import { useMe } from "@/api/session";
import { DeliveryNote } from "@/commands";
import { RiskBadge, Tag, type Tone } from "@/components/badges";
import { visible } from "@/components/hidden";
import { Time } from "@/components/Time";
import { Verbatim } from "@/components/Verbatim";
import { useBrowserText } from "@/features/browser";
import { useDraft } from "@/forms";
import { useWords } from "@/i18n/words";
import { Approval } from "./Approval";
import { BrowserTakeover, isOfBrowser } from "./BrowserTakeover";
import { Budget } from "./Budget";
import classes from "./cards.module.css";
import { Origin } from "./Origin";
import { Notice } from "./parts";
import { Question, Takeover } from "./Question";
import { useText } from "./text";
import { UnknownWrite } from "./UnknownWrite";
import { WaitReceipt } from "./WaitReceipt";
import { type Deciding, isOpen, useAnswer, useRefreshAt, type Wait, whatWasSent } from "./waits";

const KINDS: Partial<Record<Wait["kind"], [Tone, Icon, ComponentType<Deciding>]>> = {
  approval: ["yellow", IconShieldCheck, Approval],
  question: ["blue", IconMessageQuestion, Question],
  takeover: ["violet", IconHandStop, Takeover],
  reconciliation: ["orange", IconHelpCircle, UnknownWrite],
  budget: ["yellow", IconGauge, Budget],
};

/** A wait for people, and its receipt once it is settled. `here` says that its conversation is on screen. */
export function WaitCard({ wait, here }: { wait: Wait; here?: boolean }) {
  const frame = useRef<HTMLDivElement>(null);
  // A press may disable or remove its own button, which would drop a keyboard's user at the top of the page.
  const catchFocus = () =>
    setTimeout(() => {
      if (document.activeElement?.matches("body, :disabled")) frame.current?.focus({ preventScroll: true });
    });
  if (!KINDS[wait.kind]) return null;
  return (
    <div ref={frame} tabIndex={-1} className={classes.frame} data-wait={wait.id} onClickCapture={catchFocus}>
      {isOpen(wait) ? <Open key={wait.id} wait={wait} here={here} /> : <WaitReceipt wait={wait} here={here} />}
    </div>
  );
}

function Open({ wait, here }: { wait: Wait; here?: boolean }) {
  const [text, words, id] = [useText(), useWords(), useId()];
  const command = useAnswer(wait.id);
  const [collapsed, setCollapsed] = useDraft(`collapsed.${wait.id}`, false);
  const deadline = wait.kind === "reconciliation" ? null : wait.due_at;
  useRefreshAt(deadline);
  const look = KINDS[wait.kind];
  if (!look) return null;
  const [tone, icon, Usual] = look;
  const Body = isOfBrowser(wait) ? BrowserTakeover : Usual;
  const sent = command.delivery && whatWasSent(wait, command.delivery);
  // After a check or too small a raise, the wait is still open.
  const counted = command.delivery?.state !== "rejected" && sent !== undefined && !["check", "budget"].includes(sent);

  return (
    <article className={classes.card} aria-labelledby={`${id}-kind ${id}`}>
      <div className={classes.top}>
        <span id={`${id}-kind`}>
          <Tag tone={tone} icon={icon}>
            {words.waitKind[wait.kind]}
          </Tag>
        </span>
        {wait.risk && wait.kind !== "reconciliation" && !isOfBrowser(wait) && <RiskBadge risk={wait.risk} />}
        {deadline !== null && (
          <Tag icon={IconClock}>
            {text.expires} <Time at={deadline} />
          </Tag>
        )}
        <Link to={`/inbox?wait=${wait.id}`} className={classes.age}>
          <Time at={wait.opened_at} />
        </Link>
        <ActionIcon
          aria-label={collapsed ? text.expand : text.collapse}
          aria-expanded={!collapsed}
          onClick={() => setCollapsed(!collapsed)}
        >
          {collapsed ? <IconChevronDown size={16} /> : <IconChevronUp size={16} />}
        </ActionIcon>
      </div>
      <div>
        <h3 id={id} className={classes.title} data-clamped={collapsed || undefined}>
          <Title wait={wait} />
        </h3>
        {!collapsed && wait.description && !wait.withheld && !isOfBrowser(wait) && (
          <Text c="dimmed" mb={2}>
            <Verbatim prose>{wait.description}</Verbatim>
          </Text>
        )}
        {!collapsed && <Origin wait={wait} here={here} />}
      </div>
      {!collapsed && <Standing wait={wait} />}
      {!collapsed && <Body wait={wait} command={command} locked={command.busy || counted} />}
      {(collapsed || !wait.actions.length) && <DeliveryNote command={command} what={sent && text.sent[sent]} quiet />}
    </article>
  );
}

function Title({ wait }: { wait: Wait }) {
  const text = useText();
  const { asks } = useBrowserText();
  if (isOfBrowser(wait)) return asks;
  if (wait.kind === "budget") return text.budgetSpent;
  if (wait.kind === "question")
    return wait.withheld || !wait.prompt ? (
      text.aQuestion
    ) : (
      <Verbatim prose block>
        {wait.prompt}
      </Verbatim>
    );
  const kind = wait.duplicates.length && wait.kind === "approval" ? "again" : (wait.kind as "approval");
  const [before, after] = text.titles[kind];
  return (
    <>
      {before}
      <Verbatim mono>{wait.name ?? ""}</Verbatim>
      {after}
    </>
  );
}

/** Why this person cannot settle or read it, or has to hurry. */
function Standing({ wait }: { wait: Wait }) {
  const [text, me] = [useText(), useMe()];
  const barred = wait.barred.includes(me.name);
  const needed = wait.kind === "budget" ? "control" : "approve";
  return (
    <>
      {(barred || !wait.actions.length) && (
        <Notice tone="gray" icon={IconLock}>
          {wait.actions.length ? text.barred(visible(wait.rules[0] ?? "")) : text.needs(needed)}
        </Notice>
      )}
      {wait.withheld && (
        <Notice tone="gray" icon={IconEyeOff}>
          {text.withheld}
        </Notice>
      )}
      {wait.live && <Text c="dimmed">{text.live}</Text>}
    </>
  );
}
