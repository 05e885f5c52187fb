// One version of a model, under tabs.

import { call, path } from "./api.js";
import { diagnosisTab } from "./diagnosis.js";
import { h } from "./dom.js";
import { counted, title } from "./format.js";
import { liveTab } from "./live.js";
import { overviewTab } from "./overview.js";
import { heading } from "./parts.js";
import { predictTab } from "./predict.js";
import { readerTab, readTab } from "./read.js";
import { modelLink, referenceOf, trainLink } from "./routes.js";
import { versionBadges, versionsTab } from "./versions.js";

const TABLE_TABS = new Map([
  ["overview", overviewTab],
  ["diagnosis", diagnosisTab],
  ["predict", predictTab],
  ["versions", versionsTab],
  ["live", liveTab],
]);
const READER_TABS = new Map([
  ["overview", readerTab],
  ["read", readTab],
  ["versions", versionsTab],
]);

export async function modelView({ id, tab = "overview", signal }) {
  const model = await call({ path: path`v1/models/${id}` }, signal);
  const isReader = model.task === "reading";
  const tabs = isReader ? READER_TABS : TABLE_TABS;
  if (!tabs.has(tab)) throw new Error("A model has no such tab.");
  const reference = referenceOf(model);
  const facts = [
    title(model.algorithm.name),
    model.target && `predicts ${model.target}`,
    isReader ? "reads text in images" : !model.live && counted(model.examples_seen, "row"),
  ];
  const retrain =
    model.training_request &&
    h(
      "a",
      { class: "button", href: trainLink(model.training_request.dataset, { model: reference }) },
      "Train again",
    );
  return [
    heading([model.name, " ", versionBadges(model)], {
      about: facts.filter(Boolean).join(" · "),
      actions: retrain,
    }),
    h(
      "nav",
      { class: "tabs", "aria-label": "Model" },
      [...tabs.keys()].map((name) =>
        h("a", { href: modelLink(id, name), "aria-current": name === tab && "page" }, title(name)),
      ),
    ),
    await tabs.get(tab)({ model, place: path`v1/models/${reference}`, signal }),
  ];
}
