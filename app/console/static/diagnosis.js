// Why a version falls short, with advice that can be applied.

import { action } from "./action.js";
import { call, path } from "./api.js";
import { h } from "./dom.js";
import { number, title } from "./format.js";
import { jobPanel } from "./job.js";
import { badge, card, hint, more, notes, table } from "./parts.js";
import { gallery } from "./plots.js";
import { go, jobLink, referenceOf, refresh } from "./routes.js";

const VERDICTS = {
  high_bias: ["Too simple", "warning"],
  high_variance: ["Fits noise", "warning"],
  good_fit: ["A good fit", "good"],
};
const DIAGNOSABLE = ["regression", "classification"];
const JOBS_SEARCHED = 50;

function adviceItem(advice, index) {
  const apply = action({
    label: "Apply",
    tone: index ? "" : "primary",
    request: () => ({ method: "POST", path: "v1/jobs/train", json: advice.request }),
    done: (job) => go(jobLink(job.id)),
  });
  return h("li", h("div", h("h3", advice.action), hint(advice.reason)), apply);
}

function moreData({ more_data: { would_help, estimated_gain }, metric }) {
  if (!would_help) return "More rows alone would not help much.";
  return `Twice the rows would lower the ${title(metric)} by about ${number(estimated_gain)}.`;
}

export function diagnosisReport({ id, result }, signal) {
  const [verdict, tone] = VERDICTS[result.verdict];
  const tried = table(
    "Remedies tried",
    [
      ["Remedy", (each) => each.action, "wrapping"],
      ["Training", (each) => number(each.train), "number"],
      ["Held out", (each) => number(each.validation), "number"],
    ],
    result.tried,
  );
  return [
    card(
      [verdict, " ", badge(result.verdict.replace("_", " "), tone)],
      h("p", result.reason),
      hint(moreData(result)),
    ),
    result.advice.length > 0 &&
      card(
        "Advice",
        hint("Best first. Applying one trains a new version and keeps this one."),
        h("ol", { class: "advice" }, result.advice.map(adviceItem)),
      ),
    notes(result.notes),
    gallery(path`v1/jobs/${id}`, signal),
    card(
      "Every remedy tried",
      more(`${title(result.metric)} of ${result.tried.length} remedies`, tried),
    ),
  ];
}

export async function diagnosisTab({ model, signal }) {
  if (!model.training_request || !DIAGNOSABLE.includes(model.task)) {
    return card(
      "Nothing to diagnose",
      hint(
        "A diagnosis refits a model on parts of its dataset, so it needs a regression or classification that was trained on one.",
      ),
    );
  }
  const reference = referenceOf(model);
  const { items } = await call({ path: "v1/jobs", query: { limit: JOBS_SEARCHED } }, signal);
  // The time rules out a deleted model of the same name.
  const earlier = items.find(
    (job) =>
      job.kind === "diagnose" &&
      (job.result ? referenceOf(job.result) : job.request.model) === reference &&
      !["failed", "cancelled"].includes(job.status) &&
      job.created_at > model.created_at,
  );
  if (earlier) return jobPanel(earlier, signal);
  return card(
    "Why does it fall short?",
    hint(
      "A diagnosis tries the classic remedies on held-out rows, and recommends only those that clearly help.",
    ),
    action({
      label: "Diagnose",
      request: () => ({ method: "POST", path: "v1/jobs/diagnose", json: { model: reference } }),
      done: refresh,
    }),
  );
}
