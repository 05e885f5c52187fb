// How good a version is, and what it learned.

import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { cell } from "./format.js";
import { fairest, scoreFigures, scoreNames, scoreTable } from "./metrics.js";
import { asJson, card, hint, notes } from "./parts.js";
import { gallery } from "./plots.js";

const SOURCES = {
  test: "Scored on rows that the fit never saw. A baseline always gives the mean or the commonest class.",
  validation: "Scored on held-out rows that also chose a setting, so a little hopeful.",
  train: "Scored on the training rows only, so new rows may fare worse.",
  live: "Each example was scored before it was learned.",
};

export function overviewTab({ model, place, signal }) {
  const { split, scores } = fairest(model.metrics);
  const scored = scoreNames(scores).length > 0;
  const positive =
    model.positive != null && ` Precision and recall speak of “${cell(model.positive)}”.`;
  return [
    scored
      ? h("div", { class: "stack tight" }, scoreFigures(scores), hint(SOURCES[split], positive))
      : hint("This version has no scores."),
    notes(model.notes),
    gallery(place, signal, model.features),
    h(
      "div",
      { class: "pair" },
      scored && card("Metrics", scoreTable(model.metrics)),
      card(
        "Details",
        asJson("What it learned", model.summary),
        asJson("Its settings", model.algorithm),
        asJson("The request that made it", model.request),
        curlBox({ path: place }),
      ),
    ),
  ];
}
