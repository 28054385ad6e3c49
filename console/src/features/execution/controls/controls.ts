import { createContext, use, useState } from "react";
import { useNavigate } from "react-router";
import type { Schemas } from "@/api/client";
import { queryClient } from "@/api/queries";
import { executionPath } from "@/app/address";
import { type Command, useCommand } from "@/commands";
import { type Snapshot, snapshotQuery } from "../queries";

export type Kind = Snapshot["commands"][number];

interface Bodies extends Record<"pause" | "continue" | "step" | "move", Schemas["Command"]> {
  cancel: Schemas["Cancelling"];
  steer: Schemas["Steering"];
  signal: Schemas["Signalling"];
  code: Schemas["CodeChoice"];
  budget: Schemas["BudgetChange"];
  retry: Schemas["Retrying"];
  fork: Schemas["Forking"];
}

/** A row of the timeline to fork from. */
export interface Point {
  name: string;
  before?: string;
  checkpoint?: number;
}

interface Dialog {
  kind: Exclude<Kind, "pause" | "continue" | "step">;
  point?: Point;
}

interface Controls {
  snapshot: Snapshot;
  command: Command;
  /** The kind of the command that was last sent from this tab. */
  sent: Kind | undefined;
  dialog: Dialog | undefined;
  /** Sends a command that needs nothing more, and opens the dialog of any other. */
  start(kind: Kind, point?: Point): void;
  send<K extends Kind>(kind: K, body: Bodies[K]): void;
  close(): void;
}

export const ControlsContext = createContext<Controls | null>(null);

export function useControls(): Controls {
  const controls = use(ControlsContext);
  if (!controls) throw new Error("useControls() was called outside an execution's page.");
  return controls;
}

export function useNewControls(snapshot: Snapshot): Controls {
  const navigate = useNavigate();
  const [dialog, setDialog] = useState<Dialog>();
  const close = () => setDialog(undefined);
  const command = useCommand(`execution.${snapshot.id}`, {
    receipts: snapshot.receipts,
    onDone(receipt) {
      void queryClient.invalidateQueries(snapshotQuery(snapshot.id));
      if (receipt.execution_id !== snapshot.id) void navigate(executionPath(receipt.execution_id));
    },
  });
  const sent = command.delivery?.path.split("/").at(-1) as Kind | undefined;
  // A dialog closes once the snapshot has its command, even if the reply was lost. The next then has the new version.
  const id = command.delivery?.id;
  if (dialog && dialog.kind === sent && snapshot.receipts.some((each) => each.command_id === id)) close();

  function send(kind: Kind, body: Bodies[Kind]) {
    const guarded = { ...body, expected_version: snapshot.version };
    command.send(`/api/v1/executions/{execution_id}/${kind}`, { execution_id: snapshot.id }, guarded);
  }

  function start(kind: Kind, point?: Point) {
    if (kind === "pause" || kind === "continue" || kind === "step") return send(kind, {});
    if (kind === sent && !command.busy) command.clear();
    setDialog({ kind, point });
  }

  return { snapshot, command, sent, dialog, start, send, close };
}
