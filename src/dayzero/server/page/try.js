// A form for each surface of a site. None of them writes anything.

import { isKnownUser, post } from "./api.js";
import { address, card, element, field, hint, link, notice, userLink } from "./dom.js";
import { kindOf } from "./kinds.js";
import { LIKENESS, REACH, scoredList } from "./results.js";
import { picker } from "./search.js";
import { panel } from "./waiting.js";

const asIds = (text) => text.split(",").map((id) => id.trim()).filter(Boolean);
const asJson = (label) => (text) => {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`“${label}” is not JSON: ${error.message}`);
  }
};

/** `read` turns a field's text into its value in the body, which goes within `filter` if it `isFilter`. */
const FIELDS = {
  user: { label: "User", picks: "users", help: "Leave it empty for a logged-out visitor" },
  history: { label: "Clicks in this visit", picks: "items", read: asIds, help: "Split by commas, oldest first" },
  items: { label: "Items", picks: "items", read: asIds, required: true, help: "One or more, split by commas" },
  item: { label: "Item", picks: "items", required: true },
  k: { label: "How many", type: "number", read: Number },
  where: { label: "Only where", isFilter: true, read: asJson("Only where"), help: '{"price": {"max": 20}}' },
  max_age: { label: "No older than", isFilter: true, help: "Such as 2d or 12h" },
  max_per: { label: "At most, per value", read: asJson("At most, per value"), help: '{"author": 2}' },
  boost: { label: "Boost", read: asJson("Boost"), help: '[[{"brand": "own"}, 1.5]]' },
  diversity: { label: "Diversity", type: "number", read: Number, help: "From 0 to 1" },
  explore: { label: "Share for new items", type: "number", read: Number, help: "From 0 to 1" },
  repeats: { label: "Past items may come back", type: "checkbox", read: Boolean },
};
const RULES = ["where", "max_age", "max_per", "boost", "diversity"];

const SURFACES = {
  recommend: {
    title: "Home feed",
    about: "The best items for a user or a visitor. With neither a user nor clicks: what is trending.",
    fields: ["user", "history", "k"],
    rules: [...RULES, "explore", "repeats"],
    always: { titles: true },
  },
  similar: {
    title: "Related items",
    about: "What goes with an item, or with a basket.",
    fields: ["items", "k"],
    rules: RULES,
    always: { titles: true },
    scale: LIKENESS,
  },
  rank: {
    title: "Order candidates",
    about: "Your own items, such as search results, best first.",
    fields: ["user", "history", "items"],
  },
  audience: {
    title: "Audience",
    about: "Who should hear of an item.",
    fields: ["item", "k"],
    scale: REACH,
    name: ({ user }) => userLink(user),
  },
};

export function tryView(model, { surface: asked, ...texts }) {
  const route = Object.hasOwn(SURFACES, asked) ? asked : "recommend";
  const surface = SURFACES[route];
  const tabs = Object.entries(SURFACES).map(([name, { title }]) =>
    Object.assign(link(title, "try", { surface: name }), { ariaCurrent: name === route ? "page" : null }),
  );
  const form = queryForm(model, surface, texts);
  const results = panel(async () => {
    if (!form.checkValidity()) return hint("Fill in the form, and run it.");
    return answer(route, surface.scale ?? kindOf(model), bodyOf(surface, filledIn(form)));
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    history.replaceState(null, "", address("try", { surface: route, ...filledIn(form) }));
    results.replaceChildren(hint("Loading…"));
    results.reload();
  };
  const columns = [card(surface.title, hint(surface.about, " Nothing is saved."), form), card("Results", results)];
  return [element("h1", "Try it"), element("nav", tabs), element("div.columns.form-first", columns)];
}

function queryForm(model, { fields, rules }, texts) {
  const inputs = (names) => names.map((name) => input(name, texts[name]));
  const columns = Object.entries(model.features.item).map(([name, kind]) => `${name} (${kind})`);
  const ruleFields =
    rules &&
    element(
      "details",
      { open: rules.some((name) => name in texts) },
      element("summary", "Rules"),
      hint(`The items' columns: ${columns.join(", ") || "none"}.`),
      inputs(rules),
    );
  return element("form", inputs(fields), ruleFields, element("button", "Run"));
}

function input(name, text = "") {
  const { label, picks, read, type = "text", required = false, help } = FIELDS[name];
  const filled = type === "checkbox" ? { checked: text !== "" } : { value: text };
  const properties = { name, type, required, step: "any", multiple: read === asIds, ...filled };
  return picks ? picker(picks, label, properties, help) : field(label, properties, help);
}

function filledIn(form) {
  return Object.fromEntries([...new FormData(form)].filter(([, text]) => text !== ""));
}

function bodyOf(surface, texts) {
  const body = { ...surface.always };
  for (const [name, text] of Object.entries(texts)) {
    const { read = String, isFilter } = FIELDS[name];
    const holder = isFilter ? (body.filter ??= {}) : body;
    holder[name] = read(text);
  }
  return body;
}

async function answer(route, scale, body) {
  const reply = await post(`v1/${route}`, body);
  const unknown = reply.unknown_items ?? [];
  const isColdStart = body.user && !(await isKnownUser(body.user));
  return [
    isColdStart && notice("No user has this id, so this is a cold start."),
    unknown.length > 0 && notice(`Not in the catalogue: ${unknown.join(", ")}.`),
    scoredList(scale, reply, { name: SURFACES[route].name }),
    element("h3", "The request"),
    element("pre", `POST /v1/${route}\n${JSON.stringify(body)}`),
  ];
}
