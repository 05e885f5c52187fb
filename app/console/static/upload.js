// The ways to make a dataset: drop a file, choose one, or take the sample.

import { action } from "./action.js";
import { call } from "./api.js";
import { curlBox } from "./curl.js";
import { fill, h } from "./dom.js";
import { hint, loading, problem } from "./parts.js";
import { datasetLink, go } from "./routes.js";

const uploading = (name) => ({ method: "POST", path: "v1/datasets", query: { name } });
const fileRequest = (file) => ({ ...uploading(file.name.replace(/(?<=.)\.\w+$/, "")), file });
const openDataset = (dataset) => go(datasetLink(dataset.id));

export function sampleAction() {
  const request = () => ({ ...uploading("sample-houses"), source: { path: "console/sample.csv" } });
  return action({ label: "Load the sample", tone: "", request, done: openDataset });
}

export function uploadZone() {
  const input = h("input", { type: "file", hidden: true });
  const curl = curlBox(fileRequest({ name: "houses.csv" }));
  const state = h("div", { class: "outcome" });
  const zone = h("div", { class: "drop" },
    h("strong", "Drop a table here"),
    hint("CSV, Excel, Parquet, JSON, MATLAB and more. The format is read from the content."),
    h("button", { class: "primary", onclick: () => input.click() }, "Choose a file"),
    input, state);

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
  return h("div", { class: "stack tight" }, zone, curl);
}
