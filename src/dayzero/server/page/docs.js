// The API's reference, from the OpenAPI document.

import { get } from "./api.js";
import { element, hint } from "./dom.js";
import { panel } from "./waiting.js";

const LIMITS = {
  minimum: "at least",
  maximum: "at most",
  maxLength: "most characters:",
  maxItems: "most entries:",
  maxProperties: "most fields:",
  default: "by default",
};
let schemas;

const resolved = (schema) => (schema.$ref ? schemas[schema.$ref.split("/").pop()] : schema);
const choices = (schema) => (schema.anyOf ?? [schema]).map(resolved).filter((choice) => choice.type !== "null");

function typeName(schema) {
  const names = choices(schema).map((choice) => {
    if (choice.anyOf) return typeName(choice);
    if (choice.prefixItems) return `[${choice.prefixItems.map(typeName).join(", ")}]`;
    return choice.items ? `list of ${typeName(choice.items)}` : (choice.type ?? "any");
  });
  return names.join(" or ");
}

function notes(schema) {
  const all = Object.assign({}, ...choices(schema), schema);
  const limits = Object.entries(LIMITS)
    .filter(([key]) => key in all && Math.abs(all[key]) <= Number.MAX_SAFE_INTEGER && all[key] !== "")
    .map(([key, words]) => `${words} ${all[key].toLocaleString("en")}`);
  const example = all.examples && `for example ${JSON.stringify(all.examples[0])}`;
  return [all.description, ...limits, example].filter(Boolean).join(" · ");
}

/** The fields of an object, and of the objects within it, each with its whole path. */
function fieldsOf(schema, path = "") {
  return choices(schema).flatMap((choice) => {
    if (choice.items) return fieldsOf(choice.items, `${path}[]`);
    return Object.entries(choice.properties ?? {}).flatMap(([key, inner]) => {
      const name = path ? `${path}.${key}` : key;
      return [{ name, schema: inner, required: choice.required?.includes(key) }, ...fieldsOf(inner, name)];
    });
  });
}

function fieldList(title, fields) {
  const rows = fields.map(({ name, schema, required }) => {
    const type = element("span.hint", typeName(schema), !required && ", optional");
    return element("li", element("div.row", element("code", name), type), element("div.hint", notes(schema)));
  });
  return rows.length ? [element("h3", title), element("ul.rows", rows)] : [];
}

function bodyFields(message) {
  const schema = message?.content?.["application/json"]?.schema;
  return schema ? fieldsOf(schema) : [];
}

function operationCard(method, path, { description, parameters = [], requestBody, responses }) {
  const statuses = Object.entries(responses).map(([status, reply]) => `${status}: ${reply.description}`);
  return element(
    "details.card",
    element("summary", element("strong", `${method.toUpperCase()} ${path}`), hint(description)),
    fieldList("Parameters", parameters),
    fieldList("Body", bodyFields(requestBody)),
    fieldList("Reply", bodyFields(responses[200])),
    hint(statuses.join(" · ")),
  );
}

async function reference() {
  const { info, paths, components } = await get("openapi.json");
  schemas = components.schemas;
  const cards = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => operationCard(method, path, operation)),
  );
  const source = element("a", { href: "openapi.json" }, "openapi.json");
  const about = hint("Bodies are JSON. If the server has a key, send Authorization: Bearer KEY. From ", source, ".");
  return [element("h1", `API of dayzero ${info.version}`), about, ...cards];
}

document.querySelector("main").replaceChildren(panel(reference));
