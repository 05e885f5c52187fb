// A model as it learns from a feed, and a way to teach it a few rows.

import { action } from "./action.js";
import { call, events, path } from "./api.js";
import { liveChart } from "./chart.js";
import { curlBox } from "./curl.js";
import { fill, h } from "./dom.js";
import { counted, number, score, title } from "./format.js";
import { scoreNames } from "./metrics.js";
import { card, failure, field, figures, hint, link, notes, table } from "./parts.js";
import { go, modelLink, referenceOf } from "./routes.js";
import { parsed } from "./settings.js";

const SCORES_SHOWN = 2;

function statusFigures({ examples_seen, metrics, recent, pending }) {
  const scores = scoreNames(recent)
    .slice(0, SCORES_SHOWN)
    .map((name) => [
      `${title(name)}, recent`,
      score(recent[name]),
      `overall ${score(metrics[name])}`,
    ]);
  return figures([
    ["Examples", number(examples_seen)],
    ...scores,
    ["Awaiting labels", number(pending)],
  ]);
}

function driftReport({ error, inputs }) {
  const costs = `${number(error.recent_cost)} of late against ${number(error.usual_cost)} as a rule`;
  return [
    error.drifting
      ? h("p", { class: "problem" }, `The cost has risen: ${costs}.`)
      : hint(
          "The cost is not rising.",
          error.alarms > 0 && ` It raised ${counted(error.alarms, "alarm")} earlier.`,
        ),
    inputs.features.length
      ? table(
          "Shifted inputs",
          [
            ["Shifted input", (each) => each.name],
            ["Usual", (each) => number(each.usual), "number"],
            ["Recent", (each) => number(each.recent), "number"],
          ],
          inputs.features,
        )
      : hint("No input has shifted."),
  ];
}

async function watch(place, signal) {
  const request = { path: `${place}/events` };
  const [state, drift] = [h("div", { class: "stack" }), h("div", { class: "stack tight" })];
  const chart = liveChart("Recent cost", "examples");
  const history = await call({ path: `${place}/history` }, signal);
  chart.add(history.cost.map((cost, index) => [history.examples_seen[index], cost]));
  async function follow() {
    for await (const { event, data } of events(request, signal)) {
      if (event === "end") throw new Error(data.detail);
      fill(
        state,
        statusFigures(data),
        notes(data.notes),
        !data.live && hint("This version is frozen now, and learns no more."),
      );
      fill(drift, driftReport(data.drift));
      if (scoreNames(data.recent).length)
        chart.add([[data.examples_seen, data.drift.error.recent_cost]]);
    }
  }
  follow().catch((error) => fill(state, failure(error)));
  return [
    state,
    card(
      "Cost",
      hint("The line grows as rows arrive, from here or from any client."),
      chart.node,
      curlBox(request),
    ),
    card("Drift", drift),
  ];
}

function teaching(model, reference) {
  const blank = Object.fromEntries(
    [...model.features, model.target].filter(Boolean).map((name) => [name, null]),
  );
  const text = h("textarea", {
    rows: 4,
    required: true,
    placeholder: JSON.stringify(blank),
    spellcheck: "false",
  });
  const rows = () =>
    text.value
      .split("\n")
      .filter((line) => line.trim())
      .map(parsed);
  return action({
    label: "Learn",
    fields: field("Rows", text, "One JSON object on each line."),
    request: () => ({
      method: "POST",
      path: path`v1/models/${reference}/learn`,
      json: { rows: rows() },
    }),
    done: (answer) =>
      model.live
        ? hint(`Learned ${counted(answer.learned, "row")}.`)
        : go(modelLink(referenceOf(answer), "live")),
  });
}

/** Only a name that can move to the new live version can open one. */
async function frozenTab(model, signal) {
  const { items } = await call({ path: "v1/algorithms" }, signal);
  const learners = items.filter(({ online }) => online).map(({ name }) => name);
  if (!learners.includes(model.algorithm.name)) {
    return card(
      "This algorithm cannot learn from a feed",
      hint(`These can: ${learners.map(title).join(", ")}.`),
    );
  }
  const serving = await call({ path: path`v1/models/${model.name}` }, signal);
  if (serving.version !== model.version) {
    const onward = link(modelLink(referenceOf(serving), "live"), `version ${serving.version}`);
    return card(
      "This version is frozen",
      hint("Rows sent to ", h("code", model.name), " go to ", onward, "."),
    );
  }
  return card(
    "This version is frozen",
    hint(
      "Teach it a row, and a live version opens from it. Callers of ",
      h("code", model.name),
      " then get the live one.",
    ),
    teaching(model, model.name),
  );
}

export async function liveTab({ model, place, signal }) {
  if (!model.live) return frozenTab(model, signal);
  return [await watch(place, signal), card("Teach it", teaching(model, referenceOf(model)))];
}
