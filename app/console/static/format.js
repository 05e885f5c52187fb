// Numbers, times and names as people read them.

const NOTHING = "–";
const LONGEST_VALUE = 80;
const TITLES = {
  rmse: "RMSE",
  mae: "MAE",
  r2: "R²",
  f1: "F1",
  roc_auc: "ROC AUC",
  roc: "ROC",
  svm: "SVM",
  knn: "Nearest neighbours",
  kmeans: "k-means",
  pca: "PCA",
  ica: "ICA",
  ocr: "OCR",
  ocr_evaluate: "OCR evaluation",
  kfold: "k-fold",
  naive_bayes: "Naive Bayes",
};

export function number(value) {
  if (value == null) return NOTHING;
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  const digits = size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

/** A metric. What is left of a zero after rounding errors is zero. */
export function score(value) {
  return number(value != null && Math.abs(value) < 1e-14 ? 0 : value);
}

export function percent(share) {
  return share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function moment(text) {
  const style = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  return new Date(text).toLocaleString(undefined, style);
}

/** One of the API's own snake_case names. Never a user's. */
export function title(name) {
  return TITLES[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** A cell or label as it was uploaded, cut short if it is long. */
export function cell(value) {
  if (value == null) return NOTHING;
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

/** A cell of this type as people write it: a date has no midnight after it. */
export function written(value, type) {
  return type === "datetime" ? value?.replace("T00:00:00Z", "") : value;
}
