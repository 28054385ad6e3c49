import { type KeyboardEvent, type RefObject, useRef, useState } from "react";
import classes from "./browser.module.css";
import { type InputLine, type Modifier, modifiersOf } from "./input";
import { useText } from "./text";

/** A phone's keyboard says nothing of a Backspace in an empty field. */
const FILLER = "\u200b";
const COMPOSING = 229;
const NOT_SENT = ["Dead", "Process", "Unidentified", "Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];

interface Props {
  field: RefObject<HTMLTextAreaElement | null>;
  line: InputLine;
  hint: string;
  onLeave: () => void;
}

/**
 * An unseen field that hears keys, pastes, input methods and a phone's keyboard, and keeps none of it. It takes Tab for
 * the page, so it is no stop of the console's own order, and a second Escape leaves it.
 */
export function Keys({ field, line, hint, onLeave }: Props) {
  const text = useText();
  const [composing, setComposing] = useState(false);
  const escaped = useRef(false);
  const press = (key: string, modifiers: Modifier[] = []) => line.add({ type: "key", key, action: "press", modifiers });

  function empty(element: HTMLTextAreaElement) {
    element.value = FILLER;
    element.setSelectionRange(1, 1);
  }

  function flush(element: HTMLTextAreaElement) {
    const { value } = element;
    const typed = value.replace(FILLER, "");
    empty(element);
    if (value === "") press("Backspace");
    else if (typed === "\n") press("Enter");
    else if (/^[ -~]$/.test(typed)) press(typed);
    else if (typed) line.add({ type: "text", text: typed });
  }

  function onKeyDown(event: KeyboardEvent) {
    const { key, nativeEvent, keyCode } = event;
    if (nativeEvent.isComposing || keyCode === COMPOSING || NOT_SENT.includes(key)) return;
    const modifiers = modifiersOf(event);
    const command = modifiers.includes("Control") && !modifiers.includes("Alt");
    const pastes = (command && key.toLowerCase() === "v") || (event.shiftKey && key === "Insert");
    // AltGr, and a Mac's Option key, write characters. Those arrive as input, as do emoji.
    const writes =
      [...key].length === 1 &&
      (key.length > 1 || event.getModifierState("AltGraph") || (event.altKey && !/[a-z\d]/i.test(key)));
    if (pastes || writes) return;
    event.preventDefault();
    const leaves = key === "Escape" && escaped.current;
    escaped.current = key === "Escape" && !leaves;
    if (leaves) onLeave();
    else press(key, modifiers);
  }

  return (
    <textarea
      ref={field}
      className={classes.keys}
      data-composing={composing || undefined}
      tabIndex={-1}
      rows={1}
      aria-label={text.keys}
      aria-describedby={hint}
      autoCapitalize="none"
      autoComplete="off"
      autoCorrect="off"
      spellCheck={false}
      onFocus={(event) => {
        escaped.current = false;
        empty(event.currentTarget);
      }}
      onKeyDown={onKeyDown}
      onInput={(event) => (event.nativeEvent as InputEvent).isComposing || flush(event.currentTarget)}
      onCompositionStart={() => setComposing(true)}
      onCompositionEnd={(event) => {
        setComposing(false);
        flush(event.currentTarget);
      }}
      onPaste={(event) => {
        event.preventDefault();
        const pasted = event.clipboardData.getData("text/plain");
        if (pasted) line.add({ type: "text", text: pasted });
      }}
    />
  );
}
