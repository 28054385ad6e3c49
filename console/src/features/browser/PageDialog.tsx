import { Button, Group, Text, TextInput } from "@mantine/core";
import { useId, useState } from "react";
import { api, type Schemas } from "@/api/client";
import { Verbatim } from "@/components/Verbatim";
import classes from "./browser.module.css";
import type { Acting } from "./queries";
import { useText } from "./text";

/** An alert, a confirmation or a prompt, which the picture does not show. It takes no focus from someone who types. */
export function PageDialog({ dialog, acting }: { dialog: Schemas["BrowserDialog"]; acting: Acting | undefined }) {
  const text = useText();
  const title = useId();
  const [typed, setTyped] = useState("");

  function answer(accept: boolean) {
    const body = { accept, text: accept ? typed : "" };
    acting?.mutate((params) => api.POST("/api/v1/conversations/{conversation_id}/browser/dialog", { params, body }));
    setTyped("");
  }

  return (
    <div className={classes.veil}>
      <form
        className={classes.dialog}
        aria-labelledby={title}
        onSubmit={(event) => {
          event.preventDefault();
          answer(true);
        }}
      >
        <div role="alert">
          <Text id={title} fw={600}>
            {dialog.kind === "beforeunload" ? text.leavePage : text.pageSays}
          </Text>
          <Verbatim block prose>
            {dialog.message}
          </Verbatim>
        </div>
        {acting && dialog.kind === "prompt" && (
          <TextInput
            aria-label={text.yourAnswer}
            autoComplete="off"
            spellCheck={false}
            value={typed}
            onChange={(event) => setTyped(event.currentTarget.value)}
          />
        )}
        {acting ? (
          <Group justify="flex-end" gap="xs">
            {dialog.kind !== "alert" && (
              <Button variant="default" disabled={acting.isPending} onClick={() => answer(false)}>
                {text.dismiss}
              </Button>
            )}
            <Button type="submit" disabled={acting.isPending}>
              {text.accept}
            </Button>
          </Group>
        ) : (
          <Text c="dimmed">{text.answeredByController}</Text>
        )}
      </form>
    </div>
  );
}
