import {
  type Icon,
  IconBox,
  IconBoxOff,
  IconCheck,
  IconClock,
  IconHelpCircle,
  IconPlayerStop,
  IconProgress,
  IconWorld,
  IconWorldOff,
  IconX,
} from "@tabler/icons-react";
import { Tag, type Tone } from "@/components/badges";
import type { Process } from "./queries";
import { useText } from "./text";

/** It runs while it has no `reason`. */
export interface Standing {
  reason: Process["reason"] | "not_started";
  exit_code: number | null;
  stopping?: boolean;
}

export function lookOf({ reason, exit_code: code }: Standing): [Tone, Icon] {
  if (reason === null) return ["blue", IconProgress];
  if (reason === "finished") return code === 0 ? ["green", IconCheck] : ["red", IconX];
  if (reason === "lost") return ["orange", IconHelpCircle];
  return reason === "timeout" ? ["red", IconClock] : ["gray", IconPlayerStop];
}

export function inWords(text: ReturnType<typeof useText>, { reason, exit_code: code, stopping }: Standing): string {
  if (reason === null) return stopping ? text.stopping : text.running;
  return reason === "finished" ? text.exited(code) : text.endings[reason];
}

export function StateTag({ of }: { of: Standing }) {
  const [tone, icon] = lookOf(of);
  return (
    <Tag tone={tone} icon={icon}>
      {inWords(useText(), of)}
    </Tag>
  );
}

export function Confinement({ of: { sandbox, network } }: { of: Pick<Process, "sandbox" | "network"> }) {
  const text = useText();
  const bare = sandbox === "none";
  return (
    <>
      <Tag tone={bare ? "orange" : "gray"} icon={bare ? IconBoxOff : IconBox}>
        {bare ? text.noSandbox : text.sandbox}
      </Tag>
      <Tag tone={network ? "orange" : "gray"} icon={network ? IconWorld : IconWorldOff}>
        {network ? text.network : text.noNetwork}
      </Tag>
    </>
  );
}
