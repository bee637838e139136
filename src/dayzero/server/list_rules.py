"""From a request's body to a list's rules."""

from typing import Any

from dayzero.server.schemas import RulesBody


def take_rules(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the rules from a body, and return them as the arguments of `recommend`."""
    rules = {name: options.pop(name) for name in RulesBody.__annotations__ if name in options}
    filters = rules.pop("filter", None) or {}
    return {**rules, **filters}
