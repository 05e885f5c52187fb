// A form that sends one request, beside the same request as a curl command.

import { call } from "./api.js";
import { curlBox } from "./curl.js";
import { fill, h } from "./dom.js";
import { problem } from "./parts.js";

/**
 * `request()` reads the fields. `done(answer)` may return what to show for it. With a `question`,
 * the user must agree first. `beside` puts the button and the open command next to the fields.
 */
export function action({
  label,
  fields,
  request,
  done,
  question,
  tone = "primary",
  beside = false,
}) {
  const curl = curlBox(request(), { open: beside, label: beside ? "The same with curl" : "curl" });
  const button = h("button", { class: tone }, label);
  const outcome = h("div", { class: "outcome stack tight", "aria-live": "polite" });
  const form = h(
    "form",
    { class: beside ? "action beside" : "action" },
    fields && h("div", { class: "stack" }, fields),
    h("div", { class: "send" }, button, outcome, curl),
  );

  form.oninput = form.onchange = () => curl.show(request());
  // The browser cannot point at a wrong field inside a closed section.
  form.addEventListener(
    "invalid",
    ({ target }) => target.closest("details")?.setAttribute("open", ""),
    true,
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaDisabled || (question && !confirm(question))) return;
    // A button that is really disabled would lose the keyboard's focus.
    button.ariaDisabled = "true";
    try {
      const answer = await call(request());
      if (form.isConnected) fill(outcome, done(answer));
    } catch (error) {
      fill(outcome, problem(error.message));
    }
    button.ariaDisabled = null;
  };
  return form;
}
