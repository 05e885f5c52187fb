// A text reader's tabs: an image in, and its words and stages out; and how it was trained.

import { call } from "./api.js";
import { curlBox } from "./curl.js";
import { fill, h } from "./dom.js";
import { percent } from "./format.js";
import { scoreFigures } from "./metrics.js";
import { asJson, card, checkbox, hint, later, notes, table } from "./parts.js";
import { gallery, picture } from "./plots.js";

const EXAMPLE_FILE = { name: "photo.jpg" };
const WORD_COLUMNS = [
  ["Word", (word) => word.text],
  ["Confidence", (word) => percent(word.confidence), "number"],
  ["Box", (word) => word.box.join(", "), "number optional"],
];

function wordsOf({ text, words }) {
  if (!words.length) return hint("No text was found.");
  return [
    h("pre", { "aria-label": "Text", tabindex: 0 }, text),
    table("Words", WORD_COLUMNS, words),
  ];
}

export function readTab({ place, signal }) {
  let file;
  const crop = checkbox("The image is one line of text");
  const sending = (action) => ({
    method: "POST",
    path: `${place}/${action}`,
    query: { crop: crop.input.checked || null },
    file: file ?? EXAMPLE_FILE,
  });
  const input = h("input", { type: "file", accept: "image/png,image/jpeg,image/webp" });
  input.hidden = true;
  const curl = curlBox(sending("read"));
  const outcome = h("div", { class: "stack", "aria-live": "polite" });
  const zone = h(
    "div",
    { class: "drop" },
    h("strong", "Drop an image here"),
    hint("PNG, JPEG or WebP. It is read and not kept."),
    h("button", { class: "primary", onclick: () => input.click() }, "Choose an image"),
    input,
  );

  function read(chosen = file) {
    file = chosen;
    curl.show(sending("read"));
    if (!file) return;
    const [name, drawing] = [file.name, sending("plots/stages")];
    const shown = (answer) => [
      card(name, wordsOf(answer)),
      h(
        "div",
        { class: "gallery" },
        card("Stages", later(picture(drawing, "Stages", signal), "Drawing…")),
      ),
    ];
    fill(outcome, later(call(sending("read"), signal).then(shown), `Reading ${name}…`));
    // Else choosing the same file again, once mended, would do nothing.
    input.value = "";
  }

  input.onchange = () => read(input.files[0]);
  crop.input.onchange = () => read();
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    zone.classList.remove("over");
    read(event.dataTransfer.files[0]);
  };
  return [h("div", { class: "stack tight" }, zone, crop.node, curl), outcome];
}

export function readerTab({ model, place, signal }) {
  return [
    h(
      "div",
      { class: "stack tight" },
      scoreFigures(model.metrics.validation),
      hint("Scored on synthetic text. An `ocr_evaluate` job scores it on your own photos."),
    ),
    notes(model.notes),
    gallery(place, signal),
    card(
      "Details",
      asJson("What it learned", model.summary),
      asJson("The request that made it", model.request),
      curlBox({ path: place }),
    ),
  ];
}
