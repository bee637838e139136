"""Migrations that keep a model reading its tables as it did when it was fitted."""

import re

from dayzero.base.arrays import Metadata

_CREATION = re.compile(r"creation(timestamp|time|date)|created(at)?ts|createtime")


def from_format_1(options: Metadata, item_features: Metadata) -> Metadata:
    """The data options. A column such as CREATION_TIMESTAMP was a feature, and must not become the publication."""
    names = (re.sub(r"[\W_]", "", column["name"]).casefold() for column in item_features["columns"])
    if not any(map(_CREATION.fullmatch, names)):
        return options
    return options | {"columns": {"published": "published"} | options.get("columns", {})}
