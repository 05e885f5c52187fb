// Every call to the service. A request is {method, path, query} and at most one body: `json`,
// a `file`, or a `source`, which is another request whose answer is passed on.

import { currentKey, replaceKey } from "./key.js";

class Problem extends Error {
  constructor(detail, status) {
    super(detail);
    this.status = status;
  }
}

/** Tags a template, so that each value stays one segment of a path. `@` is legal there. */
export function path(parts, ...values) {
  const segments = values.map((value) => encodeURIComponent(value).replaceAll("%40", "@"));
  return String.raw(parts, ...segments);
}

export function urlOf({ path, query = {} }) {
  const url = new URL(path, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  return url.href;
}

async function send(request, signal) {
  const body = request.source
    ? await download(request.source)
    : (request.file ?? JSON.stringify(request.json));
  const key = currentKey();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const options = { method: request.method, headers, body, signal };
  const response = await fetch(urlOf(request), options).catch(lost);
  if (response.ok) return response;
  if (response.status === 401) return replaceKey(key).then(() => send(request, signal));
  // A proxy in between may answer with something other than a problem document.
  const { detail } = await response.json().catch(() => ({}));
  throw new Problem(detail ?? `The service answered ${response.status}.`, response.status);
}

function lost(error) {
  if (error.name === "AbortError") throw error;
  throw new Problem("The service does not answer. Check that `fitserve serve` is still running.");
}

export async function call(request, signal) {
  const response = await send(request, signal);
  return response.status === 204 ? null : response.json();
}

export async function download(request, signal) {
  return (await send(request, signal)).blob();
}

/** The items of all a list's pages. */
export async function allItems(request, signal) {
  const items = [];
  let cursor;
  do {
    const page = await call({ ...request, query: { limit: 1000, cursor } }, signal);
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/** Server-sent events as {event, data}, up to `end`. EventSource could not carry a header. */
export async function* events(request, signal) {
  const reader = (await send(request, signal)).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let unread = "";
  for (;;) {
    const { value, done } = await reader.read().catch(lost);
    if (done) throw new Problem("The service closed the connection. It may be restarting.");
    const messages = (unread + value).split("\n\n");
    unread = messages.pop();
    for (const message of messages) {
      const field = (name) =>
        message
          .split("\n")
          .find((line) => line.startsWith(name))
          ?.slice(name.length);
      const event = field("event: ");
      if (event) yield { event, data: JSON.parse(field("data: ")) };
      if (event === "end") return;
    }
  }
}
