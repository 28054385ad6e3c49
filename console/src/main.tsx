import "@mantine/core/styles.layer.css";
import "@mantine/charts/styles.layer.css";
import "@mantine/notifications/styles.layer.css";
import "./app/global.css";
import { createRoot } from "react-dom/client";
import { finishArrival } from "./api/provider";
import { watchSignInLinks } from "./api/session";
import { App } from "./app/App";
import { prefetchFirstScreen } from "./app/routes";

// The router must never see the address with the code in it.
watchSignInLinks();
void finishArrival();
prefetchFirstScreen();
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
