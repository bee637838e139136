"""What sets the tasks apart, whichever model is used."""

from typing import Literal, NamedTuple

Task = Literal["engagement", "ratings"]

LogKind = Literal["impressions", "actions", "ratings"]
"""An engagement log holds impressions with labels, or only actions such as clicks and purchases."""


class TaskRules(NamedTuple):
    outcome: Literal["label", "rating"]
    """The role of the column that holds an event's value."""
    is_timeline: bool
    """Whether State is a fold in time order, which needs times and cannot be rewound.

    Otherwise it holds the latest value of each pair, and an event that comes again changes nothing.
    """


TASKS: dict[Task, TaskRules] = {
    "engagement": TaskRules(outcome="label", is_timeline=True),
    "ratings": TaskRules(outcome="rating", is_timeline=False),
}


def log_kind(task: Task, likes_only: bool) -> LogKind:
    if task == "ratings":
        return "ratings"
    return "actions" if likes_only else "impressions"
