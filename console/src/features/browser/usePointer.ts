import { type PointerEvent, type RefObject, useEffect, useEffectEvent, useRef } from "react";
import { type InputLine, modifiersOf } from "./input";
import type { Browser } from "./queries";

type Point = { x: number; y: number };
type Button = "left" | "right";

const DOUBLE_CLICK_MS = 450;
const HOLD_MS = 400;
/** In the console's own pixels, which are those of the hand. */
const SLACK = 8;
const LINE = 32;

interface Press {
  pointer: number;
  button: Button;
  clicks: number;
  at: number;
  client: Point;
  from: Point;
  last: Point;
  /** A finger is `undecided` until it moves: at once to scroll, or after a hold to drag. */
  mode: "undecided" | "scroll" | "drag";
}

/** The handlers that pass a mouse, a pen or a finger on the picture to the page. Without a `line` there are none. */
export function usePointer(
  picture: RefObject<HTMLElement | null>,
  { width, height }: Browser,
  line: InputLine | undefined,
  onPress: (event: PointerEvent) => void,
) {
  const press = useRef<Press>(undefined);
  const previous = useRef<Press>(undefined);

  function pointOf({ clientX, clientY }: { clientX: number; clientY: number }): Point {
    const box = picture.current?.getBoundingClientRect() ?? new DOMRect(0, 0, width, height);
    const within = (share: number, size: number) => Math.max(0, Math.min(size - 1, Math.round(share * size)));
    return { x: within((clientX - box.x) / box.width, width), y: within((clientY - box.y) / box.height, height) };
  }

  const onWheel = useEffectEvent((event: WheelEvent) => {
    if (!line || event.ctrlKey) return;
    event.preventDefault();
    const unit = [1, LINE, height][event.deltaMode] ?? 1;
    line.add({ type: "wheel", ...pointOf(event), delta_x: event.deltaX * unit, delta_y: event.deltaY * unit });
  });
  // React's own listener is passive, and could not keep the console from scrolling too.
  useEffect(() => {
    const [element, listener] = [picture.current, (event: WheelEvent) => onWheel(event)];
    element?.addEventListener("wheel", listener, { passive: false });
    return () => element?.removeEventListener("wheel", listener);
  }, [picture]);

  if (!line) return {};

  const mouse = (action: "move" | "down" | "up" | "click", at: Point, event: PointerEvent, held?: Press) =>
    line.add({
      type: "mouse",
      action,
      ...at,
      button: held?.button ?? null,
      clicks: held?.clicks ?? 1,
      modifiers: modifiersOf(event),
    });
  const hasLeft = ({ client }: Press, event: PointerEvent) =>
    Math.hypot(event.clientX - client.x, event.clientY - client.y) > SLACK;

  function release(event: PointerEvent) {
    const held = press.current;
    if (held?.pointer !== event.pointerId) return;
    [press.current, previous.current] = [undefined, held];
    const meant = event.type === "pointerup";
    if (held.mode === "drag") mouse("up", meant ? pointOf(event) : held.last, event, held);
    if (held.mode === "undecided" && meant) mouse("click", held.from, event, held);
  }

  return {
    onPointerDown(event: PointerEvent) {
      if (!event.isPrimary || (event.button !== 0 && event.button !== 2)) return;
      onPress(event);
      event.currentTarget.setPointerCapture(event.pointerId);
      const [before, from] = [previous.current, pointOf(event)];
      const again = before && event.timeStamp - before.at < DOUBLE_CLICK_MS && !hasLeft(before, event);
      press.current = {
        pointer: event.pointerId,
        button: event.button === 2 ? "right" : "left",
        clicks: again ? Math.min(before.clicks + 1, 3) : 1,
        at: event.timeStamp,
        client: { x: event.clientX, y: event.clientY },
        from,
        last: from,
        mode: event.pointerType === "touch" ? "undecided" : "drag",
      };
      if (press.current.mode === "drag") mouse("down", from, event, press.current);
    },
    onPointerMove(event: PointerEvent) {
      const [held, at] = [press.current, pointOf(event)];
      if (held?.pointer !== event.pointerId) {
        if (!held && event.pointerType !== "touch") mouse("move", at, event);
        return;
      }
      if (held.mode === "undecided") {
        if (!hasLeft(held, event)) return;
        held.mode = event.timeStamp - held.at < HOLD_MS ? "scroll" : "drag";
        if (held.mode === "drag") mouse("down", held.from, event, held);
      }
      if (held.mode === "drag") mouse("move", at, event, held);
      else line.add({ type: "wheel", ...held.from, delta_x: held.last.x - at.x, delta_y: held.last.y - at.y });
      held.last = at;
    },
    onPointerUp: release,
    onPointerCancel: release,
    // Either would take the focus from the field that hears the keys.
    onMouseDown: (event: { preventDefault(): void }) => event.preventDefault(),
    onContextMenu: (event: { preventDefault(): void }) => event.preventDefault(),
  };
}
