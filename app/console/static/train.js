// The training form. Its settings come from the schemas that the service publishes.

import { action } from "./action.js";
import { call, path } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, title } from "./format.js";
import { card, checkbox, field, heading, hint, more, option } from "./parts.js";
import { datasetLink, go, jobLink } from "./routes.js";
import { formsOf, objectFields, variantFields } from "./settings.js";

const OTHER_SETTINGS = ["positive", "weights", "seed"];
const LONGEST_NAME = 100;

export const isTarget = ({ type }) => ["number", "category", "boolean"].includes(type);

/** Names of models are plain, whatever the dataset and its columns are called. */
function suggestedName(dataset, target) {
  const words = `${dataset.name} ${target}`.toLowerCase().match(/[a-z0-9]+/g) ?? ["model"];
  return words.join("-").slice(0, LONGEST_NAME);
}

function goalFields(dataset, earlier) {
  const choices = dataset.columns.map(({ name, type }) =>
    option(name, `${name} (${type})`, earlier.target),
  );
  const target = h("select", option("", "None: find groups or outliers"), choices);
  const name = h("input", {
    required: true,
    value: earlier.model ?? suggestedName(dataset, target.value),
  });
  // Setting the default leaves alone whatever the user has typed.
  if (!earlier.model)
    target.addEventListener(
      "input",
      () => (name.defaultValue = suggestedName(dataset, target.value)),
    );
  return {
    target,
    node: h(
      "div",
      { class: "fields" },
      field("Target", target, "The column to predict."),
      field("Model name", name, "A name that is in use gets a new version."),
    ),
    read: () => ({ model: name.value, target: target.value || undefined }),
  };
}

function featureFields(columns, target, initial) {
  const boxes = columns.map((name) => ({
    name,
    ...checkbox(name, initial?.includes(name) ?? true),
  }));
  const offered = () => boxes.filter(({ name }) => name !== target.value);
  const list = h("div", { class: "checks", role: "group", "aria-label": "Features" });
  const show = () =>
    fill(
      list,
      offered().map(({ node }) => node),
    );
  target.addEventListener("input", show);
  function read() {
    const ticked = offered()
      .filter(({ input }) => input.checked)
      .map(({ name }) => name);
    if (ticked.length === offered().length && !initial) return undefined;
    // Derived columns have no box.
    return [...ticked, ...(initial ?? []).filter((name) => !columns.includes(name))];
  }
  return {
    node: [hint("With all ticked, row identifiers and constant columns are left out."), show()],
    read,
  };
}

function algorithmFields(algorithms, initial, columns) {
  const tasks = new Map(
    algorithms.map((entry) => [entry.settings, title(entry.tasks.toSorted().join(" or "))]),
  );
  return variantFields({
    label: "Algorithm",
    tag: "name",
    schemas: [...tasks.keys()],
    groupOf: (schema) => tasks.get(schema),
    usual:
      "Linear regression for amounts, or logistic regression for classes, as the target suggests.",
    initial,
    columns,
    folding: true,
  });
}

function recipeFields(schemas, earlier, columns) {
  const { TrainRequest, PrepareSettings } = schemas;
  const {
    anyOf: [{ oneOf: methods }],
    description,
  } = TrainRequest.properties.validation;
  const referred = ({ $ref }) => schemas[$ref?.split("/").pop()];
  for (const setting of Object.values(PrepareSettings.properties)) {
    const nested = referred(formsOf(setting)[0]);
    if (nested)
      setting.description = `${nested.description} A JSON object with any of: ${Object.keys(nested.properties).join(", ")}.`;
  }
  return {
    prepare: objectFields(PrepareSettings, Object.keys(PrepareSettings.properties), {
      initial: earlier.prepare,
      columns,
    }),
    validation: variantFields({
      label: "Method",
      tag: "method",
      schemas: methods.map(referred),
      usual: description,
      initial: earlier.validation,
      columns,
    }),
    other: objectFields(TrainRequest, OTHER_SETTINGS, { initial: earlier, columns }),
  };
}

/** The request to start from: a model's, or that of a job which made none. */
async function earlierRequest(query, signal) {
  if (query.has("job"))
    return (await call({ path: path`v1/jobs/${query.get("job")}` }, signal)).request;
  if (query.has("model"))
    return (await call({ path: path`v1/models/${query.get("model")}` }, signal)).training_request;
}

export async function trainView({ id, query, signal }) {
  const [dataset, algorithms, openapi, request] = await Promise.all([
    call({ path: path`v1/datasets/${id}` }, signal),
    call({ path: "v1/algorithms" }, signal),
    call({ path: "openapi.json" }, signal),
    earlierRequest(query, signal),
  ]);
  const columns = dataset.columns.map(({ name }) => name);
  const earlier = request ?? {
    target: query.get("target") ?? dataset.columns.findLast(isTarget)?.name,
  };
  const goal = goalFields(dataset, earlier);
  const features = featureFields(columns, goal.target, earlier.features);
  const algorithm = algorithmFields(algorithms.items, earlier.algorithm, columns);
  const { prepare, validation, other } = recipeFields(openapi.components.schemas, earlier, columns);
  const json = () => ({
    dataset: dataset.id,
    ...goal.read(),
    algorithm: algorithm.read(),
    features: features.read(),
    prepare: prepare.read(),
    validation: validation.read(),
    ...other.read(),
  });
  return [
    heading("Train a model", {
      back: [datasetLink(dataset.id), dataset.name],
      about: `On ${counted(dataset.rows, "row")}. Whatever you leave empty is chosen for you.`,
    }),
    action({
      label: "Train",
      beside: true,
      fields: [
        card("What to learn", goal.node),
        card("How to learn it", algorithm.node),
        card(
          "Fine points",
          more("Features", features.node),
          more("Preparation", prepare.node),
          more("Validation", validation.node),
          more("Classes, weights and seed", other.node),
        ),
      ],
      request: () => ({ method: "POST", path: "v1/jobs/train", json: json() }),
      done: (job) => go(jobLink(job.id)),
    }),
  ];
}
