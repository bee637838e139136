"use strict";
// Everything from the server goes into the page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
let model;
let user;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`v1/${path}`, body ? post : {});
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.detail[0].msg ?? reply.detail);
  return reply;
}

// Runs an action, and shows what it returns or why it failed.
const acting = (action) => async (event) => {
  event?.preventDefault();
  try {
    byId("message").replaceChildren((await action()) ?? "");
  } catch (error) {
    byId("message").replaceChildren(element("span", "down", error.message));
  }
};

function outcomes() {
  if (model.task === "ratings") return model.levels.map((rating) => [String(rating), { rating }]);
  return [["Like", { label: 1 }], ["Skip", { label: 0 }]];
}

function reasonLine({ reason, item, title, effect }) {
  const size = element("span", effect > 0 ? "up" : "down", `${effect > 0 ? "+" : "−"}${Math.abs(effect).toFixed(2)} `);
  return element("li", "", size, item ? `${reason} “${title ?? item}”` : reason);
}

async function recommendation({ item, title, score }) {
  const { reasons } = await call("explain", { user, item });
  const buttons = outcomes().map(([text, outcome]) => {
    const send = async () => {
      await call("events", { events: [{ user, item, ...outcome }] });
      await refresh();
      return `Recorded “${text}” for ${title || item}.`;
    };
    return Object.assign(element("button", "", text), { onclick: acting(send) });
  });
  const name = element("span", "name", title || item, " ", element("span", "id", title ? item : ""));
  const row = element("div", "row", element("span", "score", score.toFixed(2)), name, ...buttons);
  return element("li", "", row, element("ul", "reasons", ...reasons.slice(0, 3).map(reasonLine)));
}

function pastLine({ item, title, label, rating }) {
  const mark = rating === undefined ? [label ? "up" : "down", label ? "liked " : "skipped "] : ["", `${rating} `];
  return element("li", "", element("span", ...mark), title ?? item);
}

async function refresh() {
  const [{ results }, { history }] = await Promise.all([
    call("recommend", { user, titles: true }),
    call(`users/${encodeURIComponent(user)}`),
  ]);
  byId("recommendations").replaceChildren(...(await Promise.all(results.map(recommendation))));
  const liked = history.filter((past) => past.label !== 0).slice(0, 12);
  const skipped = history.filter((past) => past.label === 0).slice(0, 8);
  const lines = [...liked, ...skipped].map(pastLine);
  byId("history").replaceChildren(...(lines.length ? lines : [element("li", "hint", "Nothing yet.")]));
}

byId("lookup").onsubmit = acting(() => {
  user = byId("user").value;
  return refresh();
});

byId("add").onsubmit = acting(async () => {
  const row = Object.fromEntries([...new FormData(byId("add"))].filter(([, value]) => value !== ""));
  await call("items", { items: [row] });
  byId("add").reset();
  if (user === undefined) return `Added ${row.item}.`;
  await refresh();
  const { results } = await call("rank", { user, items: [row.item] });
  return `Added ${row.item}. It scores ${results[0].score.toFixed(2)} for ${user}.`;
});

acting(async () => {
  model = await call("model");
  byId("model").textContent = `${model.model} · ${model.version} · ${model.live_items.toLocaleString()} live items`;
  const fields = Object.entries({ item: "id", ...model.features.item }).map(([name, kind]) => {
    const input = Object.assign(document.createElement("input"), { name, required: name === "item" });
    return element("label", "", `${name} (${kind})`, input);
  });
  byId("fields").replaceChildren(...fields);
})();
