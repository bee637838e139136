// The list of users, and one user's page.

import { getHistory, getItem, isKnownUser, newEventId, post } from "./api.js";
import { card, count, counted, date, element, hint, itemLink, link, notice, userLink } from "./dom.js";
import { kindOf } from "./kinds.js";
import { reasonsPanel, scoredList } from "./results.js";
import { lookup, searchList } from "./search.js";
import { oneAtATime, pages, panel, say } from "./waiting.js";

const HISTORY_ROWS = 20;

export function usersView(model, { q = "" }) {
  const row = ({ user, items }) => [userLink(user), element("span.hint", counted(items, "item"))];
  const list = searchList("users", "Search by id", q, row);
  return [element("h1", "Users"), card(counted(model.known_users, "user"), list)];
}

export function userView(model, { id }) {
  const page = panel(async () => {
    const known = await isKnownUser(id);
    return known ? new UserPage(model, id).content : unknownUser(id);
  });
  return [element("h1", `User ${id}`), page];
}

function unknownUser(id) {
  const search = link("Search the users", "users", { q: id });
  const coldStart = link("see what a new visitor gets", "try");
  return notice("No user has this id. ", search, ", or ", coldStart, ".");
}

/** Each page belongs to one user for good, so a late reply can never reach another's. */
class UserPage {
  constructor(model, user) {
    this.user = user;
    this.kind = kindOf(model);
    this.outcomes = this.kind.outcomes(model);
    this.tried = [];
    this.saving = element("input", { type: "checkbox", onchange: () => this.startAgain() });
    this.mode = element("div");
    this.list = panel(() => this.recommendations());
    this.past = panel(async () => pages((offset) => this.historyPage(offset), 0));
    this.chosen = null;

    const anyItem = lookup("items", "Item", "Score it", (item) => (this.chosen = panel(() => this.scored(item))));
    const choice = element("label", this.saving, " Save my clicks to the real log");
    this.content = element(
      "div.columns",
      card(`Recommended for ${user}`, choice, this.mode, this.list),
      element("div", card("Any item", anyItem), card("History", this.past)),
    );
    this.showMode();
  }

  showMode() {
    if (this.saving.checked) {
      this.mode.replaceChildren(notice(`Each click is saved as a real event of ${this.user}, and the model learns it.`));
    } else if (this.tried.length) {
      const names = this.tried.map(({ item, title }) => `“${title || item}”`).join(", ");
      const reset = element("button", { onclick: () => this.startAgain() }, "Start again");
      this.mode.replaceChildren(notice(`As if ${this.user} had also liked ${names}. Nothing is saved. `, reset));
    } else {
      this.mode.replaceChildren(hint("Nothing is saved. Try a like to see how the list would change."));
    }
  }

  startAgain() {
    this.tried = [];
    this.list.replaceChildren(hint("Loading…")); // its buttons are those of the other mode
    this.chosen?.replaceChildren(hint("Loading…"));
    return this.refresh();
  }

  refresh() {
    this.showMode();
    return Promise.all([this.list.reload(), this.chosen?.reload()]);
  }

  query() {
    return { user: this.user, history: this.tried.map(({ item }) => item) };
  }

  async recommendations() {
    return this.withButtons(await post("v1/recommend", { ...this.query(), titles: true }));
  }

  async scored(id) {
    const item = await getItem(id);
    if (!item) return notice("No item has this id.");
    const { results } = await post("v1/rank", { ...this.query(), items: [id] });
    return this.withButtons({ results: [{ ...item, ...results[0] }] });
  }

  /** Reasons are about the saved history, so they are left out while likes are being tried. */
  withButtons(reply) {
    const details = (result) => [
      !this.tried.length && reasonsPanel(this.kind, this.user, result.item),
      element("div.buttons", this.saving.checked ? this.saveButtons(result) : this.tryButton(result)),
    ];
    return scoredList(this.kind, reply, { details });
  }

  tryButton(result) {
    const onclick = oneAtATime(this.content, () => {
      this.tried.push(result);
      return this.refresh();
    });
    return element("button", { onclick }, "Try a like");
  }

  saveButtons(result) {
    return this.outcomes.map((outcome) => {
      const id = newEventId();
      const onclick = oneAtATime(this.content, () => this.save(id, result, outcome));
      return element("button", { onclick }, outcome.text);
    });
  }

  async save(id, { item, title }, { text, fields }) {
    const what = `“${text}” by ${this.user} on “${title || item}”`;
    try {
      await post("v1/events", { events: [{ id, user: this.user, item, ...fields }] });
    } catch (error) {
      throw new Error(`${what} may not have been saved. ${error.message} Click again: it will count only once.`);
    }
    say(`Saved ${what}.`);
    await Promise.all([this.refresh(), this.past.reload()]);
  }

  async historyPage(offset) {
    const { history, total } = await getHistory(this.user, { offset, limit: HISTORY_ROWS });
    const rows = history.map((entry) => {
      const when = entry.time ? date(entry.time) : "date not kept";
      return element("li", itemLink(entry), element("div.hint", `${this.kind.past(entry)} · ${when}`));
    });
    const shown = offset + history.length;
    return {
      rows: total ? rows : [element("li", hint("Nothing yet."))],
      cursor: shown < total ? shown : null,
      more: `Show more (${count(total - shown)} of ${count(total)} left)`,
    };
  }
}
