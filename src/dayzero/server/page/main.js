// Shows the view that the address names. Each visit gets new elements, so a late reply to an earlier one is lost.

import { get } from "./api.js";
import { itemsView, itemView } from "./items.js";
import { overviewView } from "./overview.js";
import { tryView } from "./try.js";
import { usersView, userView } from "./users.js";
import { panel } from "./waiting.js";

const VIEWS = {
  overview: { tab: "#overview", content: overviewView },
  users: { tab: "#users", content: usersView },
  user: { tab: "#users", content: userView },
  items: { tab: "#items", content: itemsView },
  item: { tab: "#items", content: itemView },
  try: { tab: "#try", content: tryView },
};

function show() {
  const [name, query] = location.hash.slice(1).split("?");
  const view = Object.hasOwn(VIEWS, name) ? VIEWS[name] : VIEWS.overview;
  const parameters = Object.fromEntries(new URLSearchParams(query));
  for (const tab of document.querySelectorAll("header a")) {
    tab.ariaCurrent = tab.hash === view.tab ? "page" : null;
  }
  const content = panel(async () => view.content(await get("v1/model"), parameters));
  document.querySelector("main").replaceChildren(content);
}

addEventListener("hashchange", show);
show();
