// One dataset: its columns, plots and first rows.

import { action } from "./action.js";
import { call, path } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { cell, counted, moment, number, percent, written } from "./format.js";
import { badge, bars, card, heading, hint, later, notes, table } from "./parts.js";
import { gallery } from "./plots.js";
import { go, trainLink } from "./routes.js";
import { isTarget } from "./train.js";

const ROWS_SHOWN = 8;
const MOST_COLUMNS_IN_ROWS = 50;

function contents(column, rows) {
  if (column.missing === rows) return hint("Empty");
  if (column.top) {
    const others = column.distinct - column.top.length;
    const shares = column.top.map(({ value, count }) => [cell(value), count / rows]);
    return [
      bars(shares, { full: 1, format: percent }),
      others > 0 && hint(`and ${counted(others, "other")}`),
    ];
  }
  if (column.type === "text")
    return `About ${counted(Math.round(column.mean_length), "character")} each`;
  if (column.type === "vector")
    return `${counted(column.width, "number")} each${column.sparse ? ", sparse" : ""}`;
  if (column.type === "datetime")
    return [column.min, column.max].map((each) => written(each, column.type)).join(" to ");
  return [
    `${number(column.min)} to ${number(column.max)}`,
    h("span", { class: "muted" }, `, mean ${number(column.mean)}`),
  ];
}

function columnTable({ id, columns, rows }) {
  const pick = ({ name, type }) =>
    isTarget({ type }) &&
    h(
      "a",
      {
        class: "button small",
        href: trainLink(id, { target: name }),
        "aria-label": `Predict ${name}`,
      },
      "Predict",
    );
  const gaps = ({ missing }) => missing > 0 && badge(`${number(missing)} missing`, "warning");
  return h(
    "div",
    { class: "columns" },
    table(
      "Columns",
      [
        ["Column", (column) => column.name],
        ["Type", (column) => [badge(column.type), gaps(column)]],
        ["Values", (column) => contents(column, rows)],
        ["Target", pick, "number"],
      ],
      columns,
    ),
  );
}

async function firstRows(place, columns, signal) {
  const request = { path: `${place}/rows`, query: { limit: ROWS_SHOWN } };
  const { items } = await call(request, signal);
  const shown = columns
    .slice(0, MOST_COLUMNS_IN_ROWS)
    .map(({ name, type }) => [
      name,
      (row) => cell(written(row[name], type)),
      type === "number" ? "number plain" : "plain",
    ]);
  const rest = columns.length - shown.length;
  return [
    table("First rows", shown, items),
    rest > 0 && hint(`and ${counted(rest, "more column")}`),
    curlBox(request),
  ];
}

export async function datasetView({ id, signal }) {
  const place = path`v1/datasets/${id}`;
  const dataset = await call({ path: place }, signal);
  const size = `${counted(dataset.rows, "row")} · ${counted(dataset.columns.length, "column")}`;
  return [
    heading(dataset.name, {
      about: `${size} · uploaded ${moment(dataset.created_at)}`,
      actions: h("a", { class: "button primary", href: trainLink(dataset.id) }, "Train a model"),
    }),
    notes(dataset.notes),
    card("Columns", columnTable(dataset), curlBox({ path: place })),
    gallery(
      place,
      signal,
      dataset.columns.map(({ name }) => name),
    ),
    card("First rows", later(firstRows(place, dataset.columns, signal))),
    action({
      label: "Delete this dataset",
      tone: "danger",
      question: `Delete "${dataset.name}"? Models trained on it keep working.`,
      request: () => ({ method: "DELETE", path: place }),
      done: () => go("#/"),
    }),
  ];
}
