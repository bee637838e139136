// The list of items, the form that adds one, and one item's page.

import { getItem, isKnownUser, post } from "./api.js";
import {
  address, card, count, counted, date, element, field, figures, hint, itemLink, link, notice, userLink,
} from "./dom.js";
import { kindOf } from "./kinds.js";
import { LIKENESS, REACH, reasonsPanel, scoredList } from "./results.js";
import { lookup, searchList } from "./search.js";
import { oneAtATime, panel, say } from "./waiting.js";

const FIELD_HELP = { tags: "Split by commas", number: "A number", time: "A date, such as 2026-01-31" };

export function itemsView(model, { q = "" }) {
  const row = (item) => {
    const facts = [!item.on_offer && "not on offer", counted(item.events, "event")];
    return [itemLink(item), element("span.hint", facts.filter(Boolean).join(" · "))];
  };
  const list = card(`${count(model.live_items)} on offer`, searchList("items", "Search by title or id", q, row));
  return [element("h1", "Items"), element("div.columns", list, card("Add an item", addForm(model)))];
}

function addForm(model) {
  const kinds = model.features.item;
  const fields = Object.entries(kinds).map(([name, kind]) => field(name, { name }, FIELD_HELP[kind]));
  const warning = element("div");
  const form = element("form", field("Item id", { name: "item", required: true }), fields, element("button", "Add"));
  const area = element("div", hint("This adds it to the real catalogue, where it is offered at once."), form, warning);

  async function save(row, verb) {
    await post("v1/items", { items: [row] });
    say(`${verb} “${row.item}”.`);
    if (form.isConnected) location.hash = address("item", { id: row.item });
  }

  form.oninput = () => warning.replaceChildren();
  form.onsubmit = oneAtATime(area, async () => {
    const filled = [...new FormData(form)].filter(([, value]) => value !== "");
    const row = Object.fromEntries(filled.map(([name, value]) => [name, cell(kinds[name], value)]));
    const old = await getItem(row.item);
    if (!old?.listed) return save(row, "Added");
    const replace = element("button", { onclick: oneAtATime(area, () => save(row, "Replaced")) }, "Replace it");
    warning.replaceChildren(notice("This id is in use by ", itemLink(old), ". Its features would be lost. ", replace));
    warning.scrollIntoView({ block: "nearest" });
  });
  return area;
}

function cell(kind, text) {
  if (kind === "tags") return text.split(",").map((tag) => tag.trim());
  return text;
}

export function itemView(model, { id }) {
  const page = panel(async () => {
    const item = await getItem(id);
    return item ? itemPage(kindOf(model), item) : unknownItem(id);
  });
  return [page];
}

function unknownItem(id) {
  return [element("h1", `Item ${id}`), notice("No item has this id. ", link("Search the items", "items", { q: id }))];
}

function itemPage(kind, held) {
  const { item } = held;
  const related = panel(async () => scoredList(LIKENESS, await post("v1/similar", { item, titles: true })));
  const forUser = lookup("users", "User", "Score it", (user) => panel(() => scoreFor(kind, user, held)));
  const side = element("div", card("Score for a user", forUser), card("Who should hear of it", audience(item)));
  return [
    element("h1", held.title ?? item),
    element("section.card", facts(held)),
    element("div.columns", card("Related items", related), side),
  ];
}

/** It reads every user, so it waits to be asked. */
function audience(item) {
  async function load() {
    const reply = await post("v1/audience", { item, k: 10 });
    return scoredList(REACH, reply, { name: ({ user }) => userLink(user) });
  }
  const find = element("button", { onclick: () => find.replaceWith(panel(load)) }, "Find the audience");
  return find;
}

function facts({ item, on_offer, listed, published, age_from, events }) {
  const whyNot = listed ? "Deleted, expired or not yet published" : "Deleted, expired or never added";
  const since = published ?? age_from;
  return figures([
    ["Id", item],
    on_offer ? ["On offer", "Yes"] : ["On offer", "No", whyNot],
    [published ? "Published" : "Added or first shown", since ? date(since) : "Not known"],
    ["Events", count(events)],
  ]);
}

async function scoreFor(kind, user, { item }) {
  const known = await isKnownUser(user);
  const reply = await post("v1/rank", { user, items: [item] });
  const list = scoredList(kind, reply, { name: () => userLink(user), details: () => reasonsPanel(kind, user, item) });
  return [!known && notice("No user has this id, so this is the score for a new visitor."), list];
}
