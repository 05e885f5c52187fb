// Shows the view that the address names. A view is async ({id, tab, query, signal}) => nodes.

import { datasetView } from "./dataset.js";
import { fill, h } from "./dom.js";
import { homeView } from "./home.js";
import { jobView } from "./job.js";
import { modelView } from "./model.js";
import { failure, heading, loading } from "./parts.js";
import { trainView } from "./train.js";

const VIEWS = new Map([
  ["", homeView],
  ["datasets", datasetView],
  ["train", trainView],
  ["jobs", jobView],
  ["models", modelView],
]);
// A view that arrives sooner replaces the last one without a flash between them.
const PATIENCE_MILLISECONDS = 200;
const main = document.querySelector("main");
let leaving = new AbortController();

async function contentOf(address, signal) {
  try {
    const [place, query] = address.split("?");
    const [, name = "", id, tab] = place.split("/").map(decodeURIComponent);
    if (!VIEWS.has(name)) throw new Error("The console has no page at this address.");
    return await VIEWS.get(name)({ id, tab, query: new URLSearchParams(query), signal });
  } catch (error) {
    return [heading("This page cannot be shown"), failure(error)];
  }
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  main.inert = true;
  const wait = setTimeout(() => signal.aborted || fill(main, loading()), PATIENCE_MILLISECONDS);
  const content = await contentOf(location.hash, signal);
  clearTimeout(wait);
  if (signal.aborted) return;
  fill(main, h("div", { class: "stack" }, content)).inert = false;
  document.title = `${main.querySelector("h1").textContent} · fitserve`;
  scrollTo(0, 0);
  (main.querySelector("[aria-current]") ?? main.querySelector("h1")).focus({ preventScroll: true });
}

addEventListener("hashchange", show);
// A file dropped beside the target would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(
    type,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
show();
