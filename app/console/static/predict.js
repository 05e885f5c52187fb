// One row through a model, starting from a row of its dataset.

import { action } from "./action.js";
import { call, path } from "./api.js";
import { h } from "./dom.js";
import { cell, number, percent, written } from "./format.js";
import { asJson, bars, card, checkbox, field, figures, hint, notes, suggesting } from "./parts.js";
import { parsed } from "./settings.js";

const MOST_FIELDS = 40;
const BARS_SHOWN = 10;
const ANSWERS = {
  regression: ({ target }, value) => [target, number(value)],
  classification: ({ target }, value) => [target, cell(value)],
  clustering: (_, value) => ["Cluster", cell(value)],
  projection: (_, value) => ["Coordinates", cell(value.map(number).join("; "))],
  anomaly: (_, value) => ["This row is", value ? "an anomaly" : "normal"],
  recommendation: ({ target }, value) => [target ?? "Score", number(value)],
};

/** The training dataset's columns and first row, if there is one and this key may read it. */
async function exampleOf(model, signal) {
  const none = { columns: [], row: {} };
  if (!model.training_request) return none;
  const place = path`v1/datasets/${model.training_request.dataset}`;
  try {
    const { columns } = await call({ path: place }, signal);
    const {
      items: [row],
    } = await call({ path: `${place}/rows`, query: { limit: 1 } }, signal);
    return { columns, row };
  } catch (error) {
    if ([403, 404].includes(error.status)) return none;
    throw error;
  }
}

/** Text becomes a number or the like only if nothing is lost, so that 007 stays 007. */
function valueOf(text, type) {
  if (text === "") return null;
  if (type === "text") return text;
  const value = parsed(text);
  // JSON would turn 1e999 into null, which means missing.
  if (Math.abs(value) === Infinity) return text;
  return ["number", "vector"].includes(type) || JSON.stringify(value) === text ? value : text;
}

function rowFields(features, { columns, row }) {
  const known = new Map(Object.entries(row));
  if (!features.length || features.length > MOST_FIELDS) {
    const example = Object.fromEntries(features.map((name) => [name, known.get(name) ?? null]));
    const text = h("textarea", { rows: 12 }, JSON.stringify(example, null, 2));
    return { node: field("Row, as JSON", text), read: () => parsed(text.value) };
  }
  const fields = features.map((name) => {
    const { type, top = [] } = columns.find((column) => column.name === name) ?? {};
    const given = written(known.get(name), type) ?? "";
    const value = typeof given === "object" ? JSON.stringify(given) : String(given);
    const { input, list } =
      type === "text"
        ? { input: h("textarea", { rows: 4, placeholder: "missing" }, value) }
        : suggesting(
            { value, placeholder: "missing" },
            top.map((each) => String(each.value)),
          );
    return { node: [field(name, input), list], read: () => [name, valueOf(input.value, type)] };
  });
  return {
    node: h(
      "div",
      { class: "fields" },
      fields.map(({ node }) => node),
    ),
    read: () => Object.fromEntries(fields.map(({ read }) => read())),
  };
}

function greatest(name, entries, options) {
  if (!entries?.length) return null;
  const sorted = entries.toSorted(([, one], [, other]) => Math.abs(other) - Math.abs(one));
  return [h("h3", name), bars(sorted.slice(0, BARS_SHOWN), options)];
}

function answerOf(model, answer) {
  const chances = answer.probabilities?.[0].map((share, index) => [
    cell(answer.classes[index]),
    share,
  ]);
  const [explanation] = answer.explanations ?? [];
  const contributions = explanation?.contributions;
  return h(
    "div",
    { class: "card answer" },
    figures([ANSWERS[model.task](model, answer.predictions[0])]),
    greatest("Probabilities", chances, { full: 1, format: percent }),
    greatest(
      "What made it unusual",
      answer.unusual_features?.[0]?.map((each) => [each.feature, each.score_drop]),
    ),
    contributions && greatest("What moved the score", Object.entries(contributions)),
    explanation && !contributions && asJson("Explanation", explanation),
    notes(answer.notes),
  );
}

function recommending(model, place, row) {
  const user = h("input", { value: row[model.algorithm.user] });
  return action({
    label: "Recommend",
    beside: true,
    fields: card("Recommend items", field("User", user, "Leave it empty for someone new.")),
    request: () => ({ path: `${place}/recommendations`, query: { user: user.value || null } }),
    done: ({ items, cold_start }) =>
      h(
        "div",
        { class: "card" },
        cold_start && hint("Nothing is known of this user, so anyone would get this list."),
        items.length
          ? bars(items.map(({ item, score }) => [cell(item), score]))
          : hint("No item is left to recommend."),
      ),
  });
}

export async function predictTab({ model, place, signal }) {
  const example = await exampleOf(model, signal);
  const row = rowFields(model.features, example);
  const explain = checkbox("Explain the answer");
  const explains = ["regression", "classification"].includes(model.task);
  return [
    action({
      label: "Predict",
      beside: true,
      fields: card("Try a row", row.node, explains && explain.node),
      request: () => ({
        method: "POST",
        path: `${place}/predict`,
        query: { explain: explain.input.checked || null },
        json: { rows: [row.read()] },
      }),
      done: (answer) => answerOf(model, answer),
    }),
    model.task === "recommendation" && recommending(model, place, example.row),
  ];
}
