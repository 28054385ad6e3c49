import { useEffect, useState } from "react";
import { useLocation, useNavigate } from "react-router";
import { newCommandId } from "@/api/ids";
import { useMe } from "@/api/session";
import { ProcessesDialog } from "@/features/processes";
import { useDraft } from "@/forms";
import { addressOf, type Place, placesOf } from "./address";
import classes from "./conversation.module.css";
import { Pane } from "./Pane";

/** One conversation, or two side by side. The address says which, and which branch of each. */
export default function ConversationPage() {
  const navigate = useNavigate();
  const places = placesOf(useLocation());
  const newIds = [useNewId("first", places), useNewId("second", places)] as const;

  function show(side: number, place: Place | undefined, replace = false) {
    // Read now, since the other pane may have moved while this one waited for a reply.
    const shown: (Place | undefined)[] = placesOf(location);
    shown[side] = place;
    void navigate(addressOf(shown.filter((each) => each !== undefined)), { replace });
  }

  return (
    <div className={classes.panes}>
      {places.map((place, side) => {
        const id = place.id ?? newIds[side === 0 ? 0 : 1];
        const slot = side === 1 && id === places[0]?.id ? `beside.${id}` : `own.${id}`;
        return (
          <Pane
            key={slot}
            id={id}
            slot={slot}
            begun={place.id !== null}
            turn={place.turn}
            namesPage={side === 0}
            onMove={(turn) => show(side, { id, turn }, place.id === null)}
            onOpenBeside={places.length === 1 ? (other) => show(1, { id: other }) : undefined}
            onClose={places.length === 2 ? () => show(side, undefined) : undefined}
          />
        );
      })}
      <ProcessesDialog />
    </div>
  );
}

const freshId = (tenant: string) => (tenant === "default" ? "" : `${tenant}::`) + newCommandId().slice(0, 20);

/** A conversation has its id before it begins, so that its draft and its first send outlast a reload. */
function useNewId(side: string, places: Place[]): string {
  const { tenant } = useMe();
  const [first] = useState(() => freshId(tenant));
  const [id, setId] = useDraft(`conversation.new.${side}`, first);
  const spent = places.some((place) => place.id === id);
  useEffect(() => setId(spent ? freshId(tenant) : id), [id, spent, setId, tenant]);
  return id;
}
