// A job: its progress and cost while it runs, then how it ended.

import { action } from "./action.js";
import { call, events, path } from "./api.js";
import { liveChart } from "./chart.js";
import { curlBox } from "./curl.js";
import { diagnosisReport } from "./diagnosis.js";
import { fill, h } from "./dom.js";
import { moment, percent, title } from "./format.js";
import { fairest, scoreFigures } from "./metrics.js";
import { asJson, badge, card, failure, heading, hint, link, notes, problem } from "./parts.js";
import { gallery } from "./plots.js";
import { datasetLink, go, modelLink, referenceOf, trainLink } from "./routes.js";

const TONES = { succeeded: "good", failed: "bad", running: "accent" };

export const statusBadge = (status) => badge(status, TONES[status]);
const hasEnded = (job) => job.finished_at != null;

/** Shows a job's progress in `place` until it ends, and returns the ended job. */
async function follow(job, place, signal) {
  const request = { path: path`v1/jobs/${job.id}/events` };
  const bar = h("progress", { "aria-label": "Progress", value: 0 });
  const state = h("strong", title(job.status));
  const chart = liveChart("Cost of the fit under way", "seconds");
  const cancel = action({
    label: "Cancel",
    tone: "",
    request: () => ({ method: "POST", path: path`v1/jobs/${job.id}/cancel` }),
    done: () => null,
  });
  fill(place, h("section", { class: "card" }, state, bar, chart.node, curlBox(request)), cancel);
  const start = performance.now();
  for await (const { event, data } of events(request, signal)) {
    if (event === "end") return data;
    fill(
      state,
      data.status === "queued"
        ? "Waiting for a free worker"
        : `${title(data.status)}: ${percent(data.progress)}`,
    );
    bar.value = data.progress;
    chart.add([[Math.round((performance.now() - start) / 100) / 10, data.cost]]);
  }
}

function ending(job, signal) {
  const { status, kind, result, request } = job;
  const retry = [
    kind === "train" &&
      h(
        "a",
        { class: "button", href: trainLink(request.dataset, { job: job.id }) },
        "Change the settings",
      ),
    kind === "diagnose" &&
      h("button", { onclick: () => go(modelLink(request.model, "diagnosis")) }, "Start over"),
  ];
  if (status === "cancelled") return card("Cancelled", hint("Nothing of it was stored."), retry);
  if (status === "failed") return card("Failed", problem(job.error.detail), retry);
  if (kind === "diagnose") return diagnosisReport(job, signal);
  const place = path`v1/jobs/${job.id}`;
  const onward =
    kind === "predict"
      ? link(datasetLink(result.dataset), "Open the predictions")
      : result.version && link(modelLink(referenceOf(result)), `Open ${referenceOf(result)}`);
  return [
    result.metrics && scoreFigures(fairest(result.metrics).scores),
    notes(result.notes),
    card("Result", h("p", onward), asJson("In full", result), curlBox({ path: place })),
    gallery(place, signal),
  ];
}

/** A job's progress and then its outcome. A model that it makes meanwhile is opened. */
export function jobPanel(job, signal) {
  const place = h("div", { class: "stack" });
  if (hasEnded(job)) return fill(place, ending(job, signal));
  follow(job, place, signal).then(
    (ended) =>
      madeModel(ended) ? location.replace(madeModel(ended)) : fill(place, ending(ended, signal)),
    (error) => fill(place, failure(error)),
  );
  return place;
}

function madeModel({ kind, result }) {
  return ["train", "ocr"].includes(kind) && result && modelLink(referenceOf(result));
}

export async function jobView({ id, signal }) {
  const job = await call({ path: path`v1/jobs/${id}` }, signal);
  // A model's own page says all that there is to say of its training.
  if (madeModel(job)) location.replace(madeModel(job));
  return [
    heading(`${title(job.kind)} ${job.request.model ?? ""}`, {
      about: `Submitted ${moment(job.created_at)}`,
    }),
    !madeModel(job) && jobPanel(job, signal),
  ];
}
