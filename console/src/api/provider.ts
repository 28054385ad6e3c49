import { createStore } from "@/store";
import { api, dataOf } from "./client";
import { settleLink, signInLink } from "./session";

const SAVED = "interlock.departure";

/** Why the last return from the identity provider signed nobody in. */
export const arrivalProblem = createStore<Error | "foreign" | null>(null);

export const providerQuery = {
  queryKey: ["provider"],
  queryFn: () => dataOf(api.GET("/api/v1/sign-in/provider")),
};

export async function leaveForProvider(): Promise<void> {
  const { url, state, verifier } = await dataOf(api.POST("/api/v1/sign-in/provider/departure"));
  sessionStorage.setItem(SAVED, JSON.stringify({ state, verifier, back: location.pathname + location.search }));
  location.assign(url);
}

/** A return counts only in the tab that left, so nobody can be signed in as someone else by a link. */
export async function finishArrival(): Promise<void> {
  if (location.pathname !== "/signed-in") return;
  const query = new URLSearchParams(location.search);
  const saved = JSON.parse(sessionStorage.getItem(SAVED) ?? "null");
  sessionStorage.removeItem(SAVED);
  history.replaceState(null, "", `/${String(saved?.back ?? "").replace(/^\/+/, "")}`);
  const code = query.get("code");
  if (!code || !saved || saved.state !== query.get("state")) return arrivalProblem.set("foreign");
  signInLink.set("exchanging");
  try {
    const body = { code, verifier: saved.verifier };
    settleLink(await dataOf(api.POST("/api/v1/sign-in/provider/arrival", { body })), "switch");
  } catch (error) {
    arrivalProblem.set(error as Error);
    signInLink.set("none");
  }
}
