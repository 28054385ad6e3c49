import {
  IconActivity,
  IconAlertTriangle,
  IconChartBar,
  IconClockBolt,
  IconEdit,
  IconFileCertificate,
  IconInbox,
  IconKey,
  IconPuzzle,
  IconRoute,
  IconScale,
  IconTool,
} from "@tabler/icons-react";

/** `name` is the key of its text, and `key` follows `g` in its shortcut. */
export const WORK = [
  { name: "activity", path: "/", key: "a", icon: IconActivity },
  { name: "inbox", path: "/inbox", key: "i", icon: IconInbox },
  { name: "newConversation", path: "/conversations/new", key: "n", icon: IconEdit },
] as const;

export const GOVERNANCE = [
  { name: "capabilities", path: "/capabilities", key: "c", icon: IconTool },
  { name: "policy", path: "/policy", key: "p", icon: IconScale },
  { name: "grants", path: "/grants", key: "r", icon: IconKey },
  { name: "plugins", path: "/plugins", key: "l", icon: IconPuzzle },
  { name: "routes", path: "/routes", key: "o", icon: IconRoute },
  { name: "triggers", path: "/triggers", key: "t", icon: IconClockBolt },
  { name: "usage", path: "/usage", key: "u", icon: IconChartBar },
  { name: "failures", path: "/failures", key: "f", icon: IconAlertTriangle },
  { name: "audit", path: "/audit", key: "d", icon: IconFileCertificate },
] as const;

export const DESTINATIONS = [...WORK, ...GOVERNANCE];
export type Destination = (typeof DESTINATIONS)[number];
