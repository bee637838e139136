// What the page does while a reply is on its way, and when none comes.

import { element, hint } from "./dom.js";

const MESSAGE_MS = 8000;
let messageTimer;

/** A failure stays until the next message. */
export function say(text, isFailure = false) {
  const message = document.getElementById("message");
  message.className = isFailure ? "bad" : "good";
  message.textContent = text;
  clearTimeout(messageTimer);
  if (!isFailure) messageTimer = setTimeout(() => message.replaceChildren(), MESSAGE_MS);
}

/** Shows what `load` gives, or why it failed. Its `reload` loads again, and only the latest reply is shown. */
export function panel(load) {
  const box = element("div", hint("Loading…"));
  let latest = 0;

  function failure(error) {
    const retry = element("button", { type: "button", onclick: box.reload }, "Try again");
    return element("p.bad", { role: "alert" }, `Could not load this. ${error.message} `, retry);
  }

  box.reload = async () => {
    const turn = ++latest;
    box.ariaBusy = "true";
    const content = await load().catch(failure);
    if (turn !== latest) return;
    box.replaceChildren(...[content].flat().filter(Boolean));
    box.ariaBusy = "false";
  };
  box.reload();
  return box;
}

/** A list that grows a page at a time. `load(cursor)` gives `rows`, and a `cursor` and a text for `more`, if any. */
export function pages(load, cursor) {
  return panel(async () => {
    const page = await load(cursor);
    const more = element("button", { type: "button" }, page.more);
    more.onclick = () => more.replaceWith(pages(load, page.cursor));
    return [element("ul.rows", page.rows), page.cursor !== null && more];
  });
}

/**
 * A handler that runs one action at a time among the buttons within `area`.
 * The second click of a double click is dropped, as another row may have moved under it.
 */
export function oneAtATime(area, action) {
  return async (event) => {
    event.preventDefault();
    if (event.detail > 1) return;
    const buttons = area.querySelectorAll("button");
    buttons.forEach((button) => (button.disabled = true));
    try {
      await action();
    } catch (error) {
      say(error.message, true);
    } finally {
      buttons.forEach((button) => (button.disabled = false));
    }
  };
}
