// The addresses of the console's views.

import { path } from "./api.js";

export const referenceOf = ({ name, model, version }) => `${name ?? model}@${version}`;
export const datasetLink = (id) => path`#/datasets/${id}`;
export const trainLink = (id, query = {}) => `${path`#/train/${id}`}?${new URLSearchParams(query)}`;
export const jobLink = (id) => path`#/jobs/${id}`;
export const modelLink = (reference, tab = "overview") => path`#/models/${reference}/${tab}`;

/** Opens a view, or draws it afresh if it is the one that is open. */
export function go(link) {
  if (link === location.hash) refresh();
  else location.hash = link;
}

export function refresh() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
