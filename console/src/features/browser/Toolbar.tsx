import { Button, TextInput } from "@mantine/core";
import { IconWorld } from "@tabler/icons-react";
import { useState } from "react";
import { api } from "@/api/client";
import { visible } from "@/components/hidden";
import { Verbatim } from "@/components/Verbatim";
import classes from "./browser.module.css";
import type { Acting, Browser } from "./queries";
import { useText } from "./text";

/** The tabs and the address. Only whoever has control changes them. */
export function Toolbar({ browser, acting }: { browser: Browser; acting: Acting }) {
  const text = useText();
  const [typed, setTyped] = useState<string>();
  const drives = browser.actions.includes("input");
  const address = browser.tabs.find((tab) => tab.current)?.url ?? "";

  function choose(tab: string) {
    acting.mutate((params) =>
      api.POST("/api/v1/conversations/{conversation_id}/browser/tab", { params, body: { tab } }),
    );
  }

  function go() {
    const given = (typed ?? address).trim();
    const body = { url: /^[a-z][a-z\d+.-]*:(?!\d)/i.test(given) ? given : `https://${given}` };
    setTyped(undefined);
    acting.mutate((params) => api.POST("/api/v1/conversations/{conversation_id}/browser/address", { params, body }));
  }

  return (
    <div className={classes.toolbar}>
      <fieldset className={classes.tabs} aria-label={text.tabs}>
        {browser.tabs.map((tab) => (
          <button
            key={tab.id}
            type="button"
            title={visible(tab.url)}
            aria-current={tab.current}
            aria-disabled={!drives || undefined}
            onClick={() => drives && !tab.current && choose(tab.id)}
          >
            <Verbatim prose>{tab.title || tab.url}</Verbatim>
          </button>
        ))}
      </fieldset>
      <form
        className={classes.address}
        onSubmit={(event) => {
          event.preventDefault();
          if (drives && !acting.isPending) go();
        }}
      >
        <TextInput
          flex={1}
          aria-label={text.address}
          leftSection={<IconWorld size={15} aria-hidden />}
          dir="ltr"
          inputMode="url"
          autoCapitalize="none"
          autoComplete="off"
          spellCheck={false}
          readOnly={!drives}
          value={drives && typed !== undefined ? typed : visible(address)}
          onChange={(event) => setTyped(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Escape" && setTyped(undefined)}
          // A half-typed address must not pass for that of the page.
          onBlur={(event) => event.currentTarget.form?.contains(event.relatedTarget) || setTyped(undefined)}
        />
        {drives && (
          <Button type="submit" variant="default" onMouseDown={(event) => event.preventDefault()}>
            {text.go}
          </Button>
        )}
      </form>
    </div>
  );
}
