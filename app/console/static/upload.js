// The ways to make a dataset: drop a file, choose one, or take the sample.

import { action } from "./action.js";
import { call } from "./api.js";
import { curlBox } from "./curl.js";
import { fill, h } from "./dom.js";
import { hint, later, loading, problem } from "./parts.js";
import { datasetLink, go } from "./routes.js";
import { objectFields } from "./settings.js";

const EXAMPLE_FILE = { name: "houses.csv" };
const uploading = (query) => ({ method: "POST", path: "v1/datasets", query });
const openDataset = (dataset) => go(datasetLink(dataset.id));

export function sampleAction() {
  const request = () => ({
    ...uploading({ name: "sample-houses" }),
    source: { path: "console/sample.csv" },
  });
  return action({ label: "Load the sample", tone: "", request, done: openDataset });
}

async function optionFields() {
  const { paths } = await call({ path: "openapi.json" });
  const options = paths["/v1/datasets"].post.parameters.filter((each) => each.in === "query");
  const properties = Object.fromEntries(options.map(({ name, schema }) => [name, schema]));
  return objectFields({ properties }, Object.keys(properties), { columns: [] });
}

export function uploadZone() {
  let options;
  const stem = (file) => file.name.replace(/(?<=.)\.\w+$/, "");
  const fileRequest = (file) => ({ ...uploading({ name: stem(file), ...options?.read() }), file });
  const reading = h("details", { class: "quiet" }, h("summary", "Reading options"));
  const addOptions = () =>
    reading.append(later(optionFields().then((made) => (options = made).node)));
  reading.addEventListener("toggle", addOptions, { once: true });
  reading.oninput = () => curl.show(fileRequest(EXAMPLE_FILE));

  const input = h("input", { type: "file", hidden: true });
  const curl = curlBox(fileRequest(EXAMPLE_FILE));
  const state = h("div", { class: "outcome" });
  const zone = h(
    "div",
    { class: "drop" },
    h("strong", "Drop a table here"),
    hint("CSV, Excel, Parquet, JSON, MATLAB and more. The format is read from the content."),
    h("button", { class: "primary", onclick: () => input.click() }, "Choose a file"),
    input,
    state,
  );

  async function upload(file) {
    if (!file) return;
    curl.show(fileRequest(file));
    fill(state, loading(`Reading ${file.name}…`));
    try {
      const dataset = await call(fileRequest(file));
      if (zone.isConnected) openDataset(dataset);
    } catch (error) {
      fill(state, problem(error.message));
    }
    // Else choosing the same file again, once mended, would do nothing.
    input.value = "";
  }

  input.onchange = () => upload(input.files[0]);
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    zone.classList.remove("over");
    upload(event.dataTransfer.files[0]);
  };
  return h("div", { class: "stack tight" }, zone, h("div", { class: "send" }, reading, curl));
}
