"""A live report as tables of text, which the terminal and the page both show."""

from dayzero.base.cold import COLD_BELOW
from dayzero.evaluation.click_rates import Group
from dayzero.evaluation.live_report import LiveReport

COLUMNS = {
    "Shown": "From its first impression to its last, in UTC.",
    "Users": "Those who were shown anything.",
    "Impressions": "Those that are still open count as not clicked.",
    "Click-through": "The share of impressions that were liked or acted on, with a 95% interval by user.",
    "Difference": "In points of click-through, from the baseline. An interval that holds 0 shows no difference.",
    "New items": f"The share of impressions whose item had fewer than {COLD_BELOW} events at the time.",
    "Coverage": "The different items shown, as a share of the most that were on offer at once.",
}


def tables_of(report: LiveReport) -> dict[str, list[list[str]]]:
    """By heading. A row is a group's name, and then its `COLUMNS`."""
    groups = {"Experiment": report.experiments, "Model": report.models}
    return {heading: [_row(group) for group in rows] for heading, rows in groups.items() if rows}


def _row(group: Group) -> list[str]:
    rate = f"{group.click_rate:.2%}"
    if group.click_rate_low is not None:
        rate += f" ({group.click_rate_low:.2%} to {group.click_rate_high:.2%})"
    difference = "baseline" if group.is_baseline else "not comparable"
    if group.difference is not None:
        difference = group.difference_in_points()
    return [
        group.name,
        f"{group.first_shown:%d %b %H:%M} to {group.last_shown:%d %b %H:%M}",
        f"{group.users:,}",
        f"{group.impressions:,}",
        rate,
        difference,
        f"{group.new_item_share:.1%}",
        f"{group.coverage:.1%}",
    ]
