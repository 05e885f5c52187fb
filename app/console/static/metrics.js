// A model's scores, as headline figures and in full.

import { score, title } from "./format.js";
import { figures, table } from "./parts.js";

// The fairest first.
const SPLITS = ["test", "validation", "train"];
const HEADLINES = ["r2", "accuracy"];
const FIGURES_SHOWN = 4;
const COUNTS = ["rows"];

export const scoreNames = (scores) =>
  Object.keys(scores).filter((name) => typeof scores[name] === "number" && !COUNTS.includes(name));

/** The scores to judge by, and their split. A live model has just one set, with no split. */
export function fairest(metrics) {
  const split = SPLITS.find((name) => name in metrics);
  return split ? { split, scores: metrics[split] } : { split: "live", scores: metrics };
}

export function headline(metrics) {
  const { split, scores } = fairest(metrics);
  const name = HEADLINES.find((each) => scores[each] != null) ?? scoreNames(scores)[0];
  return name
    ? `${title(name)} ${score(scores[name])}${split === "test" ? "" : ` (${split})`}`
    : score(null);
}

export function scoreFigures(scores) {
  return figures(
    scoreNames(scores)
      .slice(0, FIGURES_SHOWN)
      .map((name) => [
        title(name),
        score(scores[name]),
        scores.baseline?.[name] != null && `baseline ${score(scores.baseline[name])}`,
      ]),
  );
}

export function scoreTable(metrics) {
  const { scores } = fairest(metrics);
  const sets = SPLITS.filter((split) => split in metrics).map((split) => [
    title(split),
    metrics[split],
  ]);
  if (!sets.length) sets.push(["All examples", scores]);
  if (scores.baseline) sets.push(["Baseline", scores.baseline]);
  const columns = sets.map(([name, set]) => [name, (metric) => score(set[metric]), "number"]);
  return table("Metrics", [["Metric", title], ...columns], scoreNames(scores));
}
