import { Button, Text } from "@mantine/core";
import { IconHandStop, IconRobot, IconUser } from "@tabler/icons-react";
import { useState } from "react";
import { api, dataOf } from "@/api/client";
import { queryClient } from "@/api/queries";
import { Choice, Dialog } from "@/components/Dialog";
import { visible } from "@/components/hidden";
import classes from "./browser.module.css";
import type { InputLine } from "./input";
import type { Acting, Browser } from "./queries";
import { useText } from "./text";

export const holderOf = ({ control }: Browser) => (!control ? "agent" : control.mine ? "me" : "other");

const ICONS = { agent: IconRobot, me: IconHandStop, other: IconUser };

/** Who is in control, and the one button that changes that. */
export function ControlBar({ browser, line, acting }: { browser: Browser; line: InputLine; acting: Acting }) {
  const text = useText();
  const [forcing, setForcing] = useState(false);
  const [outcome, setOutcome] = useState<"answered" | "unanswered">();
  const holder = holderOf(browser);
  const Glyph = ICONS[holder];
  const name = visible(browser.control?.person ?? "");
  const { actions } = browser;

  function take(force: boolean) {
    setForcing(false);
    setOutcome(undefined);
    line.failure.set(null);
    const path = "/api/v1/conversations/{conversation_id}/browser/take-control";
    acting.mutate((params) => api.POST(path, { params, body: { force } }));
  }

  function handBack() {
    acting.mutate(async (params) => {
      await line.sent();
      const done = await dataOf(api.POST("/api/v1/conversations/{conversation_id}/browser/hand-back", { params }));
      setOutcome(done.answered.length ? "answered" : done.browser.takeovers.length ? "unanswered" : undefined);
      void queryClient.invalidateQueries({ queryKey: ["conversation", browser.conversation_id] });
    });
  }

  const press = { me: handBack, agent: () => take(false), other: () => setForcing(true) }[holder];
  const isStale = outcome === "unanswered" ? !browser.takeovers.length : browser.takeovers.length > 0;
  return (
    <div className={classes.control}>
      <Glyph size={20} aria-hidden />
      <div role="status" aria-label={text.control} className={classes.holder}>
        <b>{holder === "other" ? text.otherHas(name) : text.has[holder]}</b>{" "}
        <span>
          {holder === "agent" && outcome && !isStale
            ? text.handedBack[outcome]
            : holder === "agent" && !actions.includes("take_control")
              ? text.onlyWatching
              : text.means[holder]}
        </span>
      </div>
      {(actions.includes("take_control") || actions.includes("hand_back")) && (
        <Button
          variant={holder === "other" ? "default" : "filled"}
          // It stays one button, which keeps the focus, and so must not get the second half of a double click.
          aria-disabled={acting.isPending || undefined}
          onClick={(event) => event.detail < 2 && !acting.isPending && press()}
        >
          {holder === "me" ? text.handBack : text.takeOver}
        </Button>
      )}
      {forcing && holder === "other" && (
        <Dialog title={text.forceTitle(name)} onClose={() => setForcing(false)}>
          <Text c="dimmed">{text.forceWhy}</Text>
          <Choice no={text.back} onNo={() => setForcing(false)} yes={text.takeOver} onYes={() => take(true)} />
        </Dialog>
      )}
    </div>
  );
}
