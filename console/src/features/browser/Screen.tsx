import { Button, Loader, Text } from "@mantine/core";
import { IconKeyboard } from "@tabler/icons-react";
import { type CSSProperties, type PointerEvent, useId, useRef } from "react";
import { visible } from "@/components/hidden";
import classes from "./browser.module.css";
import type { InputLine } from "./input";
import { Keys } from "./Keys";
import { PageDialog } from "./PageDialog";
import type { Acting, Glimpse } from "./queries";
import { useText } from "./text";
import { usePointer } from "./usePointer";

/** The live picture, which takes input from whoever has control. */
export function Screen({ browser, picture, line, acting }: Glimpse & { line: InputLine; acting: Acting }) {
  const text = useText();
  const hint = useId();
  const frame = useRef<HTMLDivElement>(null);
  const field = useRef<HTMLTextAreaElement>(null);
  const keyboard = useRef<HTMLButtonElement>(null);
  const { width, height, dialog } = browser;
  const tab = browser.tabs.find((each) => each.current);
  const drives = browser.actions.includes("input");

  function onPress({ pointerType, clientX, clientY }: PointerEvent) {
    const keys = field.current;
    if (!keys) return;
    const typing = document.activeElement === keys;
    // A word that is being composed belongs to the field that the click leaves.
    if (keys.dataset.composing) keys.blur();
    // An input method shows its candidates beside this.
    const { x, y } = keys.offsetParent?.getBoundingClientRect() ?? new DOMRect();
    keys.style.left = `min(${clientX - x}px, 100% - 12em)`;
    keys.style.top = `min(${clientY - y}px, 100% - 2em)`;
    // A phone's keyboard would cover the picture after every tap.
    if (typing || pointerType !== "touch") keys.focus({ preventScroll: true });
  }

  const pointer = usePointer(frame, browser, drives && picture && !dialog ? line : undefined, onPress);
  return (
    <>
      <div className={classes.screen} style={{ "--shape": width / height } as CSSProperties}>
        <div ref={frame} className={classes.picture} data-driven={drives || undefined} {...pointer}>
          {picture ? (
            <img
              src={`data:image/jpeg;base64,${picture.jpeg}`}
              alt={text.pictureOf(visible(tab?.url ?? ""))}
              draggable={false}
            />
          ) : (
            !dialog && (
              <Text c="dimmed" ta="center" p="md" component="div">
                {!tab ? text.noTab : tab.crashed ? text.crashed : <Loader role="img" aria-label={text.noPictureYet} />}
              </Text>
            )
          )}
        </div>
        {drives && <Keys field={field} line={line} hint={hint} onLeave={() => keyboard.current?.focus()} />}
        {dialog && <PageDialog key={dialog.message} dialog={dialog} acting={drives ? acting : undefined} />}
      </div>
      {drives && (
        <div className={classes.below}>
          <Button
            ref={keyboard}
            flex="none"
            variant="default"
            leftSection={<IconKeyboard size={15} />}
            onClick={() => field.current?.focus({ preventScroll: true })}
          >
            {text.keyboard}
          </Button>
          <Text id={hint} c="dimmed" size="xs" flex="1 1 200px">
            <span className={classes.forMouse}>{text.howWithMouse}</span>
            <span className={classes.forTouch}>{text.howWithTouch}</span> {text.notKept}
          </Text>
        </div>
      )}
    </>
  );
}
