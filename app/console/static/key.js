// The API key. It is asked for when the service wants one, and kept until the tab closes.

import { h } from "./dom.js";

const ITEM = "fitserve key";
const forget = document.querySelector("#forget-key");
let asking;

export const currentKey = () => sessionStorage.getItem(ITEM);

function keyDialog(done) {
  const input = h("input", {
    id: "key",
    type: "password",
    required: true,
    pattern: " *\\w+ *",
    autocomplete: "off",
  });
  const refused = currentKey() && "That key is unknown or revoked.";
  const dialog = h(
    "dialog",
    { class: "card", "aria-label": "API key" },
    h(
      "form",
      { class: "stack" },
      h("h2", "This service needs a key"),
      refused && h("p", { class: "problem", role: "alert" }, refused),
      h("div", { class: "field" }, h("label", { for: "key" }, "API key"), input),
      h("p", { class: "muted" }, "The service printed an admin key at its first start."),
      h("button", { class: "primary" }, "Use this key"),
    ),
  );
  dialog.onsubmit = (event) => {
    event.preventDefault();
    dialog.remove();
    done(input.value.trim());
  };
  // Nothing works without a key, so Escape does not dismiss the question.
  dialog.onclose = () => dialog.isConnected && dialog.showModal();
  return dialog;
}

/** Settles once there is a key other than the refused one. All who wait share one question. */
export async function replaceKey(refused) {
  if (currentKey() !== refused) return;
  asking ??= new Promise((done) => document.body.appendChild(keyDialog(done)).showModal());
  sessionStorage.setItem(ITEM, await asking);
  asking = null;
  forget.hidden = false;
}

forget.hidden = !currentKey();
forget.onclick = () => {
  sessionStorage.removeItem(ITEM);
  location.reload();
};
