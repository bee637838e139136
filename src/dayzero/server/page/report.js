// Click-through of each model and experiment, from the store.

import { get } from "./api.js";
import { card, count, element, figures, hint, notice, percent } from "./dom.js";
import { panel } from "./waiting.js";

const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

export function reportCard() {
  const report = panel(async () => {
    const { impressions, verdict, truncated, models, experiments } = await get("v1/report", { since: "7d" });
    if (!impressions) return hint("No impressions yet. Once your site logs what it shows, click-through appears here.");
    return [
      element("p", verdict),
      truncated && notice("This covers only the latest impressions. Run dayzero report for all of them."),
      models.map((row) => group("Model", row)),
      experiments.map((row) => group("Experiment", row)),
    ].flat();
  });
  return card("Live results, last 7 days", report);
}

function group(kind, row) {
  const entries = [
    ["Click-through", percent(row.click_rate), interval(percent, row.click_rate_low, row.click_rate_high)],
    row.difference !== null && [
      "Against the baseline",
      `${points(row.difference)} points`,
      interval(points, row.difference_low, row.difference_high),
    ],
    ["Impressions", count(row.impressions), `To ${count(row.users)} users`],
    ["New items", percent(row.new_item_share), "Of the impressions"],
    ["Coverage", percent(row.coverage), `${count(row.items)} different items`],
  ];
  const title = element("h3", `${kind} ${row.name}`, row.is_baseline && element("span.hint", " (the baseline)"));
  return element("div", title, figures(entries.filter(Boolean)));
}

function interval(format, low, high) {
  return low === null ? "Too few users for an interval" : `95% interval: ${format(low)} to ${format(high)}`;
}
