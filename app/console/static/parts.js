// The pieces that views are made of.

import { fill, freshId, h } from "./dom.js";
import { number } from "./format.js";
import { refresh } from "./routes.js";

const LONGEST_JSON = 20_000;

/** The service's own sentences mark code with backticks. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));
}

export function heading(text, { about, actions, back = ["#/", "Home"] } = {}) {
  return h(
    "header",
    { class: "heading" },
    h(
      "div",
      back && h("a", { class: "back", href: back[0] }, back[1]),
      h("h1", { tabindex: -1 }, text),
      about && h("p", { class: "muted" }, about),
    ),
    actions,
  );
}

export const card = (name, ...content) => h("section", { class: "card" }, h("h2", name), content);
export const hint = (...text) => h("p", { class: "muted" }, text);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const link = (href, text) => h("a", { href }, text);
export const loading = (text = "Loading…") => h("p", { class: "loading", role: "status" }, text);
export const problem = (text) => h("p", { class: "problem", role: "alert" }, text);
export const more = (name, ...content) =>
  h("details", { class: "more" }, h("summary", name), content);

export function asJson(name, value) {
  const text = JSON.stringify(value, null, 2) ?? "Nothing yet.";
  const cut = text.length > LONGEST_JSON && "\n… The curl command gives all of it.";
  return more(name, h("pre", { tabindex: 0 }, text.slice(0, LONGEST_JSON), cut));
}

export function failure(error) {
  const mayPass = !(error.status < 500);
  return h(
    "div",
    { class: "failure" },
    problem(error.message),
    mayPass && h("button", { onclick: refresh }, "Try again"),
  );
}

/** Stands in for content until it arrives, or says why it did not. */
export function later(content, waiting) {
  const place = h("div", { class: "stack tight" }, loading(waiting));
  content.then(
    (nodes) => fill(place, nodes),
    (error) => fill(place, failure(error)),
  );
  return place;
}

export function notes(sentences) {
  if (!sentences?.length) return null;
  return h(
    "ul",
    { class: "notes", "aria-label": "Notes" },
    sentences.map((each) => h("li", each)),
  );
}

/** Each column is [heading, item => content, class]. The first names its row. */
export function table(name, columns, items) {
  const row = (item) =>
    h(
      "tr",
      columns.map(([, content, kind], index) =>
        h(index ? "td" : "th", { class: kind, scope: index ? null : "row" }, content(item)),
      ),
    );
  return h(
    "div",
    { class: "scroll", role: "region", "aria-label": name, tabindex: 0 },
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([text, , kind]) => h("th", { class: kind, scope: "col" }, text)),
        ),
      ),
      h("tbody", items.map(row)),
    ),
  );
}

/** Headline numbers, each [name, value, remark]. */
export function figures(entries) {
  return h(
    "dl",
    { class: "figures" },
    entries.map(([name, value, remark]) =>
      h("div", h("dt", name), h("dd", value), remark && h("dd", { class: "muted" }, remark)),
    ),
  );
}

/** [name, value] pairs as bars, in the order given. */
export function bars(entries, { full, format = number } = {}) {
  const longest = full ?? Math.max(...entries.map(([, value]) => Math.abs(value)));
  return h(
    "dl",
    { class: "bars" },
    entries.map(([name, value]) => {
      const bar = h("span", { class: value < 0 ? "bar negative" : "bar" });
      bar.style.width = `${(100 * Math.abs(value)) / (longest || 1)}%`;
      return [h("dt", name), h("dd", bar), h("dd", { class: "number" }, format(value))];
    }),
  );
}

export function field(label, control, help) {
  control.id = freshId();
  const description = help && h("p", { id: freshId(), class: "help" }, help);
  if (description) control.setAttribute("aria-describedby", description.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, description);
}

export function checkbox(label, checked) {
  const input = h("input", { type: "checkbox", checked });
  return { input, node: h("label", { class: "check" }, input, label) };
}

export const option = (value, text, chosen) =>
  h("option", { value, selected: value === chosen }, text);

/** A text box that offers some values and takes any. */
export function suggesting(attributes, values) {
  const list = h(
    "datalist",
    { id: freshId() },
    values.map((value) => h("option", { value })),
  );
  return { input: h("input", { ...attributes, list: list.id, autocomplete: "off" }), list };
}
