// A model's versions side by side, and the aliases that point at them.

import { action } from "./action.js";
import { allItems, path } from "./api.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { cell, moment, score, title } from "./format.js";
import { fairest, scoreNames } from "./metrics.js";
import { badge, card, checkbox, field, hint, link, option, suggesting, table } from "./parts.js";
import { go, modelLink, referenceOf, refresh } from "./routes.js";

const HIGHER_IS_BETTER = ["r2", "accuracy", "precision", "recall", "f1", "roc_auc"];
const LOWER_IS_BETTER = ["rmse", "mae", "log_loss"];

const marksOf = ({ aliases, live }) => [
  aliases.map((alias) => badge(alias, "accent")),
  live && badge("live", "good"),
];
export const versionBadges = (model) => [badge(`v${model.version}`), marksOf(model)];

/** Scores compare only when they come from the same rows, held out the same way. */
function trialOf({ training_request: request, target, positive, validation, metrics }) {
  const { split } = fairest(metrics);
  return (
    split === "test" &&
    JSON.stringify([request.dataset, request.seed, request.weights, target, positive, validation])
  );
}

function scoreColumn(name, rivals) {
  const valueOf = (version) => fairest(version.metrics).scores[name];
  const direction = HIGHER_IS_BETTER.includes(name) - LOWER_IS_BETTER.includes(name);
  const best = Math.max(
    ...rivals.map((version) => direction * (valueOf(version) ?? -direction * Infinity)),
  );
  const wins = (version) =>
    direction &&
    rivals.length > 1 &&
    rivals.includes(version) &&
    direction * valueOf(version) === best;
  return [
    title(name),
    (version) => h(wins(version) ? "mark" : "span", score(valueOf(version))),
    "number",
  ];
}

function settingsOf({ training_request, request }) {
  const { algorithm, prepare, features } = training_request ?? request;
  const given = Object.entries({ ...algorithm, ...prepare, features });
  return given
    .filter(([name, value]) => name !== "name" && value != null)
    .map(([name, value]) => `${name} ${cell(value)}`)
    .join(", ");
}

function comparison(model, versions) {
  const rivals = versions.filter(
    (version) => trialOf(version) && trialOf(version) === trialOf(model),
  );
  const names = new Set(versions.flatMap((version) => scoreNames(fairest(version.metrics).scores)));
  return [
    table(
      "Versions",
      [
        [
          "Version",
          (version) => [
            link(modelLink(referenceOf(version)), `Version ${version.version}`),
            marksOf(version),
          ],
        ],
        ...[...names].map((name) => scoreColumn(name, rivals)),
        ["Scored on", (version) => fairest(version.metrics).split, "muted"],
        [
          "Algorithm",
          (version) => [title(version.algorithm.name), hint(settingsOf(version))],
          "wrapping",
        ],
        ["Made", (version) => moment(version.created_at), "number muted"],
      ],
      versions,
    ),
    hint(
      rivals.length > 1
        ? `Marked: the best of the versions that were tested on the same rows as version ${model.version}.`
        : "Train again on the same dataset, or apply a piece of advice, to have a version to compare with.",
    ),
  ];
}

function aliasAction(model, versions) {
  const known = new Set(["production", "staging", ...versions.flatMap(({ aliases }) => aliases)]);
  const alias = suggesting({ value: "production", required: true }, [...known]);
  const version = h(
    "select",
    versions.map((each) => option(each.version, `Version ${each.version}`, model.version)),
  );
  const force = checkbox("Even if callers would break");
  return action({
    label: "Move the alias",
    fields: [
      h(
        "div",
        { class: "fields" },
        field("Alias", alias.input),
        field("Points at", version),
        alias.list,
      ),
      force.node,
    ],
    request: () => ({
      method: "PUT",
      path: path`v1/models/${model.name}/aliases/${alias.input.value}`,
      json: { version: Number(version.value), force: force.input.checked || undefined },
    }),
    done: refresh,
  });
}

export async function versionsTab({ model, place, signal }) {
  const request = { path: path`v1/models/${model.name}/versions` };
  const versions = await allItems(request, signal);
  return [
    card("Versions", comparison(model, versions), curlBox(request)),
    card(
      "Aliases",
      hint(
        "Callers who ask for ",
        h("code", model.name),
        " get production, or the latest version until that alias is set.",
      ),
      aliasAction(model, versions),
    ),
    action({
      label: `Delete version ${model.version}`,
      tone: "danger",
      question: `Delete ${referenceOf(model)}? This cannot be undone.`,
      request: () => ({ method: "DELETE", path: place }),
      done: () => go(versions.length > 1 ? modelLink(model.name, "versions") : "#/"),
    }),
  ];
}
