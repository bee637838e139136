// Building blocks. Text goes into the page as text nodes, never as markup.

/** `element("p.hint", { id: "x" }, "Text")`. The properties are optional, and a false child is left out. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(made, children.shift());
  made.append(...children.flat().filter(Boolean));
  return made;
}

export const hint = (...text) => element("p.hint", ...text);
export const notice = (...text) => element("p.notice", ...text);
export const card = (title, ...content) => element("section.card", element("h2", title), ...content);
export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function date(iso) {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** Where a view is. The address holds all that a reload needs. */
export const address = (view, parameters = {}) => `#${view}?${new URLSearchParams(parameters)}`;
export const link = (text, view, parameters) => element("a", { href: address(view, parameters) }, text);
export const userLink = (user) => element("span", link(user, "user", { id: user }));

export function itemLink({ item, title }) {
  const id = title && element("span.hint.id", item);
  return element("span", link(title || item, "item", { id: item }), " ", id);
}

export function field(label, properties, help) {
  const input = element("input", { autocomplete: "off", ...properties });
  return element("label.field", label, input, help && element("span.hint", help));
}

/** Each figure is a name, a value, and perhaps what it means. */
export function figures(entries) {
  const tiles = entries.map(([name, value, meaning]) =>
    element("div", element("dt", name), element("dd.value", value), meaning && element("dd.hint", meaning)),
  );
  return element("dl.figures", tiles);
}
