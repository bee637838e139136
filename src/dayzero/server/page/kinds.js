// What sets the three kinds of log apart: how a score reads, and what a user can do.

const chance = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;
const factor = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const timesTheOdds = (effect) => `${factor(Math.exp(effect))} times the odds`;
const outcome = (text, fields) => ({ text, fields });

const KINDS = {
  impressions: {
    scoreName: "Chance of a like",
    scoreMeaning: "how likely the user is to like the item, if it is shown",
    score: chance,
    effect: timesTheOdds,
    outcomes: () => [outcome("Like", { label: 1 }), outcome("Skip", { label: 0 })],
    past: ({ label }) => ({ 1: "Liked", 0: "Skipped" })[label] ?? "Shown",
  },
  actions: {
    scoreName: "Chance of being next",
    scoreMeaning: "roughly how likely the item is to be the user's very next choice, so even the best are small",
    score: chance,
    effect: timesTheOdds,
    outcomes(model) {
      const types = Object.keys(model.types ?? {}).filter((type) => type !== "(none)");
      const actions = types.length ? types.map((type) => outcome(type, { type })) : [outcome("Like", {})];
      return [...actions, outcome("Skip", { label: 0 })];
    },
    past: ({ label, type }) => type ?? (label === 0 ? "Turned down" : "Chose"),
  },
  ratings: {
    scoreName: "Expected rating",
    scoreMeaning: "what the model thinks the user would give the item",
    score: (rating) => rating.toFixed(2),
    effect: (effect) => `rating ${effect > 0 ? "+" : "−"}${Math.abs(effect).toFixed(2)}`,
    outcomes: (model) => model.levels.map((rating) => outcome(`★ ${rating}`, { rating })),
    past: ({ rating }) => (rating === null ? "Rated" : `Rated ${Number(rating.toFixed(2))}`),
  },
};

export function kindOf(model) {
  if (model.task === "ratings") return KINDS.ratings;
  return model.options.likes_only ? KINDS.actions : KINDS.impressions;
}
