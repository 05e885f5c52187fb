// A line that grows as points arrive. Finished plots come from the service instead.

import { fill, h, svg } from "./dom.js";
import { number } from "./format.js";

const MOST_POINTS = 2000;
// Over this ratio, a straight scale would flatten all but the first steps.
const LOGARITHMIC_RATIO = 100;

export function liveChart(name, unit) {
  const line = svg("polyline");
  const [high, low, first, last] = [h("span"), h("span"), h("span"), h("span")];
  const caption = h("figcaption");
  const node = h(
    "figure",
    { class: "chart", hidden: true },
    caption,
    h("div", { class: "y" }, high, low),
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": name },
      line,
    ),
    h("div", { class: "x" }, first, last),
  );
  let points = [];

  function draw() {
    const values = points.map(([, y]) => y);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    const [start, end] = [points[0][0], points.at(-1)[0]];
    const logarithmic = least > 0 && most > LOGARITHMIC_RATIO * least;
    const scaled = logarithmic ? Math.log : Number;
    const height = (y) => (scaled(y) - scaled(least)) / (scaled(most) - scaled(least) || 1);
    line.setAttribute(
      "points",
      points.map(([x, y]) => `${(x - start) / (end - start || 1)},${1 - height(y)}`).join(" "),
    );
    fill(
      caption,
      `${name}${logarithmic ? " (log scale)" : ""}: `,
      h("strong", number(values.at(-1))),
    );
    fill(high, number(most));
    fill(low, number(least));
    fill(first, number(start));
    fill(last, `${number(end)} ${unit}`);
  }

  /** Takes [x, y] pairs in order of x. */
  function add(arrived) {
    points.push(...arrived.filter(([, y]) => y != null));
    if (points.length > MOST_POINTS) points = points.filter((_, index) => index % 2 === 0);
    node.hidden = points.length < 2;
    if (points.length) draw();
  }

  return { node, add };
}
