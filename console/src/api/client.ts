import createClient from "openapi-fetch";
import { createSavedStore } from "@/store";
import { ApiError, type Problem, Unreachable } from "./errors";
import { parseReply } from "./json";
import type { components, paths } from "./schema";

export type Schemas = components["schemas"];

export const token = createSavedStore("interlock.token");

/** On the page of an answer link, its code is the only credential, and it is saved nowhere. */
export const answerCode = location.pathname === "/answer" ? location.hash.slice(1) : null;

const READ_PATIENCE_MS = 60_000;

/** A request that counts as `Unreachable` once it has taken too long. */
export function limited(request: Request, patienceMs = READ_PATIENCE_MS): Request {
  return new Request(request, { signal: AbortSignal.any([request.signal, AbortSignal.timeout(patienceMs)]) });
}

/** The typed API. Its calls throw `ApiError` or `Unreachable`, so their `error` member is never set. */
export const api = createClient<paths>({
  // Behind a read that hangs, its screen would stay as it is for good and still say "Live".
  fetch: (request) => send(request.method === "GET" ? limited(request) : request),
});

/** The body of a reply: `dataOf(api.GET("/api/v1/me", { signal }))`. */
export async function dataOf<T>(call: Promise<{ data?: T }>): Promise<T> {
  return (await call).data as T;
}

/** `fetch` with the credential. It returns only successes, and leaves any body but JSON unread, for streaming. */
export async function send(request: Request, credential = answerCode ?? token.get()): Promise<Response> {
  if (credential) request.headers.set("Authorization", `Bearer ${credential}`);
  const { response, json } = await receive(request);
  if (response.ok) return json ? withExactNumbers(response, json) : response;
  const error = new ApiError(response.status, json ? (parseReply(json) as Problem) : {});
  if ([502, 503, 504].includes(error.status)) throw new Unreachable(error.message, { cause: error });
  // A late refusal of an older token must not sign the newer one out.
  if (error.status === 401 && credential === token.get()) token.set(null);
  throw error;
}

/** Reads JSON to its end, because a reply that breaks off says as little as one that never began. */
async function receive(request: Request): Promise<{ response: Response; json?: string }> {
  try {
    const response = await fetch(request);
    const isJson = /^application\/(problem\+)?json(;|$)/.test(response.headers.get("Content-Type") ?? "");
    return isJson ? { response, json: await response.text() } : { response };
  } catch (cause) {
    if (request.signal.aborted && request.signal.reason?.name !== "TimeoutError") throw cause;
    throw new Unreachable("The server did not answer.", { cause });
  }
}

function withExactNumbers(response: Response, json: string): Response {
  const body = new Blob([json]);
  const copy = new Response(body, response);
  // Without a length, openapi-fetch would parse the text itself.
  copy.headers.set("Content-Length", String(body.size));
  copy.json = async () => parseReply(json);
  return copy;
}
