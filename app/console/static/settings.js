// Form fields made from JSON Schema. Each maker gives {node, read}; read() is undefined if unset.

import { fill, h } from "./dom.js";
import { title } from "./format.js";
import { field, hint, more, option, prose, suggesting } from "./parts.js";

// Shown at once, with whatever a schema requires or has in its example. The rest fold away.
const COMMON = [
  "kernel",
  "solver",
  "l2",
  "l1",
  "c",
  "k",
  "hidden_layers",
  "trees",
  "max_depth",
  "learning_rate",
  "factors",
  "covariance",
  "components",
];
const NAMING_A_COLUMN = ["user", "item", "group", "column", "weights"];

export function formsOf(schema) {
  return schema.anyOf?.flatMap(formsOf).filter((form) => form.type !== "null") ?? [schema];
}

function choicesOf(form) {
  if (form.type === "boolean") return [true, false];
  return form.enum ?? ("const" in form ? [form.const] : undefined);
}

/** What is not JSON is sent as text, for the service to take or to explain. */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function control(name, schema, { initial, columns }) {
  const forms = formsOf(schema);
  const usual = schema.default == null ? null : written(schema.default);
  // Where null is not the default, it is a choice of its own and must be possible to type.
  const takesNull = usual != null && schema.anyOf?.some(({ type }) => type === "null");
  const value = initial === undefined || (initial === null && !takesNull) ? null : written(initial);
  if (forms.every(choicesOf)) {
    const choices = forms
      .flatMap(choicesOf)
      .map(written)
      .map((text) => option(text, text, value));
    return {
      input: h("select", option("", usual ? `Default: ${usual}` : "Default"), choices),
      convert: parsed,
    };
  }
  const [{ type, minimum, exclusiveMinimum, maximum, exclusiveMaximum }] = forms;
  const attributes = { value, placeholder: usual ?? "default" };
  if (forms.length === 1 && !takesNull && ["number", "integer"].includes(type)) {
    const range = { min: minimum ?? exclusiveMinimum, max: maximum ?? exclusiveMaximum };
    const step = type === "integer" ? 1 : "any";
    return {
      input: h("input", { type: "number", step, ...range, ...attributes }),
      convert: Number,
    };
  }
  const isText = forms.every((form) => form.type === "string");
  return {
    ...suggesting(attributes, NAMING_A_COLUMN.includes(name) ? columns : []),
    convert: isText ? String : parsed,
  };
}

function settingField(name, schema, required, context) {
  const { input, list, convert } = control(name, schema, context);
  if (required) Object.assign(input, { required, placeholder: "" });
  const node = field(h("code", name), input, schema.description && prose(schema.description));
  if (list) node.append(list);
  return { name, node, read: () => (input.value === "" ? undefined : convert(input.value)) };
}

/** Fields for the named properties of an object's schema. With `folding`, rare ones fold away. */
export function objectFields(schema, names, { initial = {}, columns, folding = false }) {
  const required = schema.required ?? [];
  const fields = names.map((name) =>
    settingField(name, schema.properties[name], required.includes(name), {
      initial: initial[name],
      columns,
    }),
  );
  const first = [
    ...required,
    ...Object.keys(schema.examples?.[0] ?? {}),
    ...COMMON,
    ...Object.keys(initial),
  ];
  const grid = (some) =>
    h(
      "div",
      { class: "fields" },
      some.map(({ node }) => node),
    );
  const rare = fields.filter(({ name }) => folding && !first.includes(name));
  const common = fields.filter((each) => !rare.includes(each));
  const shown = common.length
    ? [grid(common), rare.length > 0 && more("More settings", grid(rare))]
    : grid(rare);
  function read() {
    const given = fields
      .map((each) => [each.name, each.read()])
      .filter(([, value]) => value !== undefined);
    return given.length ? Object.fromEntries(given) : undefined;
  }
  return { node: fields.length > 0 && shown, read };
}

/** A choice among schemas that the property `tag` tells apart, then the chosen one's fields. */
export function variantFields({ label, tag, schemas, groupOf, usual, initial, columns, folding }) {
  const nameOf = (schema) => schema.properties[tag].const;
  const optionOf = (schema) => option(nameOf(schema), title(nameOf(schema)), initial?.[tag]);
  const choices = groupOf
    ? [...Map.groupBy(schemas, groupOf)].map(([label, some]) =>
        h("optgroup", { label }, some.map(optionOf)),
      )
    : schemas.map(optionOf);
  const select = h("select", option("", "Default"), choices);
  const body = h("div", { class: "stack tight" });
  let chosen;
  function choose() {
    const schema = schemas.find((each) => nameOf(each) === select.value);
    const names = Object.keys(schema?.properties ?? {}).filter((name) => name !== tag);
    const kept = select.value === initial?.[tag] ? initial : {};
    chosen = schema && objectFields(schema, names, { initial: kept, columns, folding });
    fill(
      body,
      hint(prose((schema?.description ?? usual).split("\n\n").slice(0, 2).join(" "))),
      chosen?.node,
    );
  }
  select.oninput = choose;
  choose();
  return {
    node: [field(label, select), body],
    read: () => chosen && { [tag]: select.value, ...chosen.read() },
  };
}
