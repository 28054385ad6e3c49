import { Menu, UnstyledButton } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { IconKeyboard, IconLogout, IconUserCircle } from "@tabler/icons-react";
import { NavLink } from "react-router";
import { signOut, useMe } from "@/api/session";
import { visible } from "@/components/hidden";
import { InboxCount } from "@/features/inbox/InboxCount";
import { HeldCount } from "@/features/routes/HeldCount";
import { type Destination, GOVERNANCE, WORK } from "./destinations";
import icon from "./icon.svg";
import classes from "./layout.module.css";
import { Preferences } from "./Preferences";
import { helpOpen } from "./shortcuts";
import { useText } from "./text";

export function Brand() {
  return (
    <span className={classes.brand}>
      <img src={icon} alt="" width={20} height={20} />
      Interlock
    </span>
  );
}

export function Navigation({ onNavigate }: { onNavigate?: () => void }) {
  const text = useText();
  const link = ({ name, path, icon: Glyph }: Destination) => (
    <NavLink key={path} to={path} className={classes.link} onClick={onNavigate}>
      <Glyph size={16} stroke={1.75} aria-hidden />
      <span className={classes.label}>{text.pages[name]}</span>
      {name === "inbox" && <InboxCount />}
      {name === "routes" && <HeldCount />}
    </NavLink>
  );
  return (
    <nav aria-label={text.navigation} className={classes.navigation}>
      {WORK.map(link)}
      <div className={classes.group}>{text.governance}</div>
      {GOVERNANCE.map(link)}
    </nav>
  );
}

export function Account() {
  const text = useText();
  const me = useMe();
  const name = visible(me.name);
  const leave = () => signOut().catch(() => notifications.show({ color: "yellow", message: text.notRevoked }));
  return (
    <div className={classes.account}>
      <Menu position="top-start" width={220}>
        <Menu.Target>
          <UnstyledButton className={classes.link} aria-label={text.signedInAs(name)}>
            <IconUserCircle size={16} stroke={1.75} aria-hidden />
            <bdi className={classes.label}>{name}</bdi>
          </UnstyledButton>
        </Menu.Target>
        <Menu.Dropdown>
          {me.tenant !== "default" && <Menu.Label>{text.tenant(me.tenant)}</Menu.Label>}
          <Menu.Label>{me.owner ? text.owner : text.permissions(me.permissions.join(", "))}</Menu.Label>
          <Menu.Item leftSection={<IconKeyboard size={16} />} onClick={() => helpOpen.set(true)}>
            {text.shortcuts}
          </Menu.Item>
          <Menu.Item leftSection={<IconLogout size={16} />} onClick={leave}>
            {text.signOut}
          </Menu.Item>
        </Menu.Dropdown>
      </Menu>
      <Preferences />
    </div>
  );
}
