// Scored lists, and the reasons for a score.

import { post } from "./api.js";
import { element, hint, itemLink } from "./dom.js";
import { panel } from "./waiting.js";

const SHOWN_REASONS = 3;

/** How the scores of `similar` and `audience` read, which are not those of the kind of log. */
export const LIKENESS = {
  scoreName: "Relatedness",
  scoreMeaning: "higher is closer, and only the order matters",
  score: (score) => score.toPrecision(2),
};
export const REACH = {
  scoreName: "Fit",
  scoreMeaning: "how well the item suits the user, and how likely they are to come back",
  score: (score) => score.toPrecision(2),
};

/** `name` gives the start of a result's row, and `details` what goes under it. */
export function scoredList(scale, { results, hints = [] }, { name = itemLink, details = () => [] } = {}) {
  if (!results.length) return hint(["Nothing to list.", ...hints].join(" "));
  const rows = results.map((result) => {
    const explored = result.explored && element("span.hint", "exploring");
    const score = element("span.score", { title: scale.scoreName }, scale.score(result.score));
    return element("li", element("div.row", name(result), explored, score), details(result));
  });
  return element("div", hint(`${scale.scoreName}: ${scale.scoreMeaning}.`), element("ol.rows", rows));
}

export function reasonsPanel(kind, user, item) {
  return panel(async () => {
    const { reasons } = await post("v1/explain", { user, item });
    const lines = reasons.slice(0, SHOWN_REASONS).map((reason) => reasonLine(kind, reason));
    return element("ul.reasons.hint", lines);
  });
}

function reasonLine(kind, { reason, item, title, effect }) {
  const direction = effect > 0 ? element("span.good", "For: ") : element("span.bad", "Against: ");
  const words = item ? `${reason} “${title ?? item}”` : reason;
  return element("li", direction, `${words} (${kind.effect(effect)})`);
}
