// The first page: the way in for a file, and lists of what the service holds.

import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { moment, number, title } from "./format.js";
import { statusBadge } from "./job.js";
import { headline } from "./metrics.js";
import { card, failure, heading, hint, link, table } from "./parts.js";
import { datasetLink, jobLink, modelLink } from "./routes.js";
import { sampleAction, uploadZone } from "./upload.js";
import { versionBadges } from "./versions.js";

const PAGE_LENGTH = 8;
const when = (name) => [name, (item) => moment(item.created_at), "number muted optional"];
const MODEL_COLUMNS = [
  ["Name", (model) => [link(modelLink(model.name), model.name), versionBadges(model)]],
  ["Algorithm", (model) => title(model.algorithm.name), "optional"],
  ["Predicts", (model) => model.target ?? title(model.task), "optional"],
  ["Score", (model) => headline(model.metrics), "number"],
  when("Made"),
];
const DATASET_COLUMNS = [
  ["Name", (dataset) => link(datasetLink(dataset.id), dataset.name)],
  ["Rows", (dataset) => number(dataset.rows), "number"],
  ["Columns", (dataset) => number(dataset.columns.length), "number"],
  when("Uploaded"),
];
const JOB_COLUMNS = [
  ["Job", (job) => link(jobLink(job.id), `${title(job.kind)} ${job.request.model ?? ""}`)],
  ["Status", (job) => statusBadge(job.status)],
  when("Submitted"),
];
const STEPS = [
  ["Upload", "See each column's type, gaps and spread."],
  ["Train", "Pick what to predict. The defaults do the rest."],
  ["Improve", "Get advice that was tried on held-out rows."],
  ["Serve", "Try a prediction, and copy the call into your code."],
];

/** A list's first page as a table that can grow, or null if the list is empty. */
async function listing(name, path, columns, signal) {
  const place = h("div", { class: "stack tight" });
  const items = [];
  async function extend(cursor) {
    const page = await call({ path, query: { limit: PAGE_LENGTH, cursor } }, signal);
    items.push(...page.items);
    const onclick = ({ target }) => {
      target.disabled = true;
      extend(page.next_cursor).then(
        () => place.firstChild.focus(),
        (error) => target.replaceWith(failure(error)),
      );
    };
    fill(
      place,
      table(name, columns, items),
      page.next_cursor && h("button", { class: "small", onclick }, "Show older"),
    );
  }
  await extend();
  return items.length ? place : null;
}

function welcome() {
  return [
    heading("From a table to a model", {
      back: null,
      about: "Nothing is here yet. Start with a file of your own, or with the sample.",
    }),
    uploadZone(),
    card(
      "No table at hand?",
      hint("Try 600 made-up house sales, and predict their prices."),
      sampleAction(),
    ),
    h(
      "ol",
      { class: "steps" },
      STEPS.map(([name, text]) => h("li", h("strong", name), hint(text))),
    ),
  ];
}

/** A key that may only predict or learn still has its models to show. */
function outOfScope(error) {
  if (error.status !== 403) throw error;
  return hint(error.message);
}

export async function homeView({ signal }) {
  const [models, datasets, jobs] = await Promise.all([
    listing("Models", "v1/models", MODEL_COLUMNS, signal),
    listing("Datasets", "v1/datasets", DATASET_COLUMNS, signal).catch(outOfScope),
    listing("Jobs", "v1/jobs", JOB_COLUMNS, signal).catch(outOfScope),
  ]);
  if (!models && !datasets) return welcome();
  return [
    heading("Models and data", { back: null }),
    uploadZone(),
    card("Models", models ?? hint("None yet. Open a dataset and pick a column to predict.")),
    h(
      "div",
      { class: "pair" },
      card("Datasets", datasets ?? [hint("None yet. Drop a file above."), sampleAction()]),
      card("Jobs", jobs ?? hint("Training and diagnoses will be listed here.")),
    ),
  ];
}
