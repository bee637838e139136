// Health, live results, and what the model is.

import { get } from "./api.js";
import { card, count, date, element, figures, hint, link, percent } from "./dom.js";
import { kindOf } from "./kinds.js";
import { reportCard } from "./report.js";
import { panel } from "./waiting.js";

const REFRESH_MS = 5000;
const decimal = (value) => value.toFixed(3);
const LIVE_FIGURES = {
  hit_rate: ["Hit rate", percent, "Actions on an item of the user's top 10. Higher is better."],
  popular_hit_rate: ["Popularity's hit rate", percent, "The same for the 10 most popular. The model should beat it."],
  hit_rate_samples: ["Actions checked", (samples) => count(Math.round(samples))],
  log_loss: ["Log loss", decimal, "Lower is better. A rise means that it is time to retrain."],
  rmse: ["Rating error (RMSE)", decimal, "Lower is better. A rise means that it is time to retrain."],
  calibration: ["Calibration", decimal, "Predicted over observed. It should be near 1."],
};

export function overviewView(model) {
  const status = panel(async () => statusCards(await get("v1/status")));
  const timer = setInterval(() => {
    if (!status.isConnected) clearInterval(timer);
    else if (status.ariaBusy === "false") status.reload();
  }, REFRESH_MS);
  const start = hint("Pick a ", link("user", "users"), " or an ", link("item", "items"), ". Looking saves nothing.");
  return [element("h1", "Overview"), start, status, reportCard(), card("Model", modelFigures(model))];
}

function statusCards(status) {
  const store = status.store_up
    ? ["Store", element("span.good", "Up"), "Events are being saved."]
    : ["Store", element("span.bad", "Down"), "Writes are refused. Ranking goes on."];
  const health = figures([
    store,
    ["Items on offer", count(status.live_items)],
    ["Live events", count(status.events), "Learned since this model was loaded."],
    ["On unknown items", count(status.unlisted_events), "Events on items that were never added."],
    ["Model swaps", count(status.swaps.done), `${count(status.swaps.refused)} refused.`],
  ]);
  return [card("Health", health), card("Live accuracy", liveFigures(status.live))];
}

function liveFigures(live) {
  if (Object.values(live).every((value) => !value)) return hint("No live events have been scored yet.");
  const measured = Object.entries(live).filter(([, value]) => value !== null);
  const entries = measured.map(([key, value]) => {
    const [name, format, meaning] = LIVE_FIGURES[key];
    return [name, format(value), meaning];
  });
  return [hint("Over recent events, each scored before it was learned."), figures(entries)];
}

function modelFigures(model) {
  return figures([
    ["Model", model.model, `Version ${model.version}`],
    ["Its score", kindOf(model).scoreName],
    ["Fitted on", `${count(model.events)} events`],
    ["Users", count(model.known_users)],
    ["Newest event", date(`${model.newest_event}Z`)],
  ]);
}
