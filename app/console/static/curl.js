// A request as a command for a POSIX shell.

import { urlOf } from "./api.js";
import { h } from "./dom.js";
import { currentKey } from "./key.js";

function quote(word) {
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** One line for each field. */
function jsonText(body) {
  const given = Object.entries(body).filter(([, value]) => value !== undefined);
  // JSON escapes the line breaks in strings, so these are only those of the layout.
  const inline = (value) =>
    JSON.stringify(value, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");
  return `{\n${given.map(([name, value]) => `  ${JSON.stringify(name)}: ${inline(value)}`).join(",\n")}\n}`;
}

function command(request) {
  const { method = "GET", json, file, source } = request;
  // The key stays off the screen: the shell fills it in.
  const header = currentKey() ? ' -H "Authorization: Bearer $FITSERVE_API_KEY"' : "";
  const url = quote(urlOf(request)) + header;
  if (source) return `${command(source)} |\n  curl ${url} --data-binary @-`;
  if (file) return `curl ${url} \\\n  --data-binary ${quote(`@./${file.name}`)}`;
  const flag = method === (json ? "POST" : "GET") ? "" : `-X ${method} `;
  return `curl ${flag}${url}${json ? ` -d ${quote(jsonText(json))}` : ""}`;
}

/** A disclosure with the command and a button to copy it. `show` changes the request. */
export function curlBox(request, { open = false, label = "curl" } = {}) {
  const code = h("code");
  const copy = h("button", { type: "button", class: "small", "aria-live": "polite" });
  copy.onclick = async () => {
    getSelection().selectAllChildren(code);
    // Over plain HTTP to another machine there is no clipboard, and the selection has to do.
    await navigator.clipboard?.writeText(code.textContent);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  const box = h(
    "details",
    { class: "curl", open },
    h("summary", label),
    h("div", h("pre", code), copy),
  );
  box.show = (shown) => {
    code.textContent = command(shown);
    copy.textContent = "Copy";
  };
  box.show(request);
  return box;
}
