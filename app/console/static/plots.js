// The plots that the service offers for a dataset, a model or a job.

import { call, download } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { title } from "./format.js";
import { later } from "./parts.js";

async function picture(request, name, signal) {
  const address = URL.createObjectURL(await download(request, signal));
  signal.addEventListener("abort", () => URL.revokeObjectURL(address));
  return h("a", { href: address, target: "_blank", title: "Open at full size" }, h("img", { src: address, alt: name }));
}

async function drawn(place, signal) {
  const { items } = await call({ path: `${place}/plots` }, signal);
  // One at a time, as a browser has few connections and other calls need them too.
  let earlier = Promise.resolve();
  return h("div", { class: "gallery" }, items.map((plot) => {
    const name = plot.title ?? title(plot.name);
    const request = { path: `${place}/plots/${plot.name}`, query: { format: "svg" } };
    const image = earlier.then(() => picture(request, name, signal));
    earlier = Promise.allSettled([image]);
    return h("figure", { class: "card" }, h("figcaption", h("h2", name)), later(image, "Drawing…"), curlBox(request));
  }));
}

export function gallery(place, signal) {
  return later(drawn(place, signal), "Looking for plots…");
}
