import { api, limited, type Schemas, send } from "@/api/client";
import { ApiError, hasStatus } from "@/api/errors";
import { createStore } from "@/store";

export type Input = Schemas["Inputs"]["events"][number];
export type Modifier = Schemas["Key"]["modifiers"][number];

const MOST_AT_ONCE = 200;
/** With the pictures, a view stays below a quarter of the server's default rate. */
const REST_MS = 30;
const REFUSED_REST_MS = 250;

const rest = (ms: number) => new Promise((resume) => setTimeout(resume, ms));

/** Sends input in order, one request at a time. It holds what was typed only until that is sent. */
export class InputLine {
  /** It outlasts later input, or the next key would clear it before anyone had read it. */
  readonly failure = createStore<Error | null>(null);
  private waiting: Input[] = [];
  private sending: Promise<void> | undefined;

  constructor(private readonly conversation: string) {}

  add(event: Input): void {
    const last = this.waiting.at(-1);
    if (isHover(event) && last && isHover(last)) this.waiting.pop();
    if (event.type === "wheel" && last?.type === "wheel") {
      last.delta_x += event.delta_x;
      last.delta_y += event.delta_y;
    } else this.waiting.push(event);
    this.sending ??= this.drain();
  }

  /** Whatever is done next must not overtake the last key. */
  async sent(): Promise<void> {
    await this.sending;
  }

  private async drain(): Promise<void> {
    while (this.waiting.length) {
      const events = this.waiting.splice(0, MOST_AT_ONCE);
      try {
        await this.post(events);
      } catch (error) {
        if (hasStatus(error, 429)) {
          this.waiting.unshift(...events);
          await rest(REFUSED_REST_MS);
          continue;
        }
        // It may have arrived, so it is not sent again. What follows it might go to the wrong field.
        const lost = [...events, ...this.waiting.splice(0)];
        const isExplained = error instanceof ApiError && error.code === "dialog_open";
        if (!isExplained && !lost.every(isHover)) this.failure.set(error as Error);
      }
      await rest(REST_MS);
    }
    this.sending = undefined;
  }

  private post(events: Input[]): Promise<unknown> {
    return api.POST("/api/v1/conversations/{conversation_id}/browser/input", {
      params: { path: { conversation_id: this.conversation } },
      body: { events },
      fetch: (request) => send(limited(request)),
    });
  }
}

function isHover(event: Input): boolean {
  return event.type === "mouse" && event.action === "move" && !event.button;
}

type Held = Record<"altKey" | "ctrlKey" | "metaKey" | "shiftKey", boolean>;

/** A Mac's Command key does what Control does in the agent's browser. */
export function modifiersOf({ altKey, ctrlKey, metaKey, shiftKey }: Held): Modifier[] {
  const held: [boolean, Modifier][] = [
    [altKey, "Alt"],
    [ctrlKey || metaKey, "Control"],
    [shiftKey, "Shift"],
  ];
  return held.filter(([down]) => down).map(([, name]) => name);
}
