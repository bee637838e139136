// Finding users and items.

import { get } from "./api.js";
import { address, counted, element, field, hint } from "./dom.js";
import { pages } from "./waiting.js";

const PAGE_ROWS = 20;
const TYPING_MS = 150;
let pickers = 0;

/** The server reads a stretch of the ids for each request, so a rare text takes several. */
async function find(what, text, cursor, isWanted) {
  const found = [];
  do {
    const limit = PAGE_ROWS - found.length;
    const page = await get(`v1/${what}`, { q: text, limit, ...(cursor && { cursor }) });
    found.push(...page[what]);
    cursor = page.cursor;
  } while (cursor !== null && found.length < PAGE_ROWS && isWanted());
  return { found, cursor };
}

/** Calls `search(text, isWanted)` once typing pauses. */
function onTyping(input, search) {
  let timer;
  input.oninput = () => {
    const text = input.value;
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MS, text, () => input.isConnected && input.value === text);
  };
}

/** A search box over a list of "users" or "items". `row` gives the content of a row. */
export function searchList(what, label, firstText, row) {
  const box = field(label, { type: "search", value: firstText, maxLength: 256 });
  const results = element("div");

  function show(text, isWanted) {
    const list = pages(async (from) => {
      const { found, cursor } = await find(what, text, from, isWanted);
      const rows = found.map((each) => element("li.row", row(each)));
      const nothing = element("li", hint(`No ${from ? "more " : ""}${what} match.`));
      return { rows: rows.length ? rows : [nothing], cursor, more: "Show more" };
    });
    results.replaceChildren(list);
  }

  onTyping(box.control, (text, isWanted) => {
    if (!isWanted()) return;
    history.replaceState(null, "", address(what, { q: text }));
    show(text, isWanted);
  });
  show(firstText, () => box.isConnected && box.control.value === firstText);
  return element("div", box, results);
}

/** A field for an id, which suggests "users" or "items". With `multiple`, ids are split by commas. */
export function picker(what, label, properties, help) {
  const box = field(label, properties, help);
  const options = element("datalist", { id: `picker-${++pickers}` });
  box.control.setAttribute("list", options.id);

  onTyping(box.control, async (text, isWanted) => {
    const done = properties.multiple ? text.slice(0, text.lastIndexOf(",") + 1) : "";
    const typed = text.slice(done.length).trim();
    const { found } = await find(what, typed, null, isWanted).catch(() => ({ found: [] })); // an id can still be typed
    if (isWanted()) options.replaceChildren(...found.map((each) => suggestion(done, each)));
  });
  box.control.onfocus = box.control.oninput;
  return element("div", box, options);
}

function suggestion(before, { user, items, item, title }) {
  const label = user ? counted(items, "item") : (title ?? "");
  return element("option", { value: before + (user ?? item), label });
}

/** A form with one picker. It shows what `show(id)` gives. */
export function lookup(what, label, buttonText, show) {
  const result = element("div");
  const form = element("form", picker(what, label, { name: "chosen", required: true }), element("button", buttonText));
  form.onsubmit = (event) => {
    event.preventDefault();
    result.replaceChildren(show(new FormData(form).get("chosen")));
  };
  return element("div", form, result);
}
