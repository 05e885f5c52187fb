// The plots that the service offers for a dataset, a model or a job.

import { call, download } from "./api.js";
import { curlBox } from "./curl.js";
import { fill, h } from "./dom.js";
import { field, hint, later, option } from "./parts.js";

// A plot of several panels is unreadable at half the page's width.
const WIDE_PIXELS = 950;

export async function picture(request, name, signal) {
  const src = URL.createObjectURL(await download(request, signal));
  signal.addEventListener("abort", () => URL.revokeObjectURL(src));
  const image = h("img", { src, alt: name });
  await image.decode();
  const zoom = h("button", { class: "zoom", title: "Enlarge", "aria-pressed": "false" }, image);
  zoom.classList.toggle("wide", image.naturalWidth > WIDE_PIXELS);
  zoom.onclick = () => (zoom.ariaPressed = String(zoom.ariaPressed === "false"));
  return zoom;
}

/** Each of a plot's options names a column. `inTurn` runs a task after those before it. */
function figure(place, plot, columns, inTurn, signal) {
  const choices = (columns.length ? plot.options : []).map((name) => [
    name,
    h(
      "select",
      { onchange: draw },
      option("", "Default"),
      columns.map((each) => option(each, each)),
    ),
  ]);
  const request = () => ({
    path: `${place}/plots/${plot.name}`,
    query: Object.fromEntries(choices.map(([name, select]) => [name, select.value || null])),
  });
  const canvas = h("div");
  const curl = curlBox(request());
  function draw() {
    const asked = request();
    curl.show(asked);
    fill(
      canvas,
      later(
        inTurn(() => picture(asked, plot.title, signal)),
        "Drawing…",
      ),
    );
  }
  draw();
  return h(
    "figure",
    { class: "card" },
    h("figcaption", h("h2", plot.title), hint(plot.description)),
    canvas,
    h(
      "div",
      { class: "choices" },
      choices.map(([name, select]) => field(name, select)),
      curl,
    ),
  );
}

export function gallery(place, signal, columns = []) {
  // One at a time, as a browser has few connections and other calls need them too.
  let last = Promise.resolve();
  const inTurn = (task) => (last = last.then(task, task));
  const figures = ({ items }) =>
    h(
      "div",
      { class: "gallery" },
      items.map((plot) => figure(place, plot, columns, inTurn, signal)),
    );
  return later(call({ path: `${place}/plots` }, signal).then(figures), "Looking for plots…");
}
