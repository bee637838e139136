"""What all settings share: they are declared once, frozen, and refuse unknown keys."""

import difflib
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, TypeVar

import pydantic

from dayzero.errors import InputError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_Settings = TypeVar("_Settings", bound=pydantic.BaseModel)


def _duration(value: object) -> object:
    if not isinstance(value, str) or value.startswith("P"):  # ISO 8601 is pydantic's to read
        return value
    text = value.strip().lower()
    if text == "0":
        return timedelta(0)
    match = re.fullmatch(r"(?P<amount>\d{1,6}(?:\.\d+)?)\s*(?P<unit>[smhdw])", text)
    if not match:
        raise ValueError("write a duration like 30s, 10m, 1h, 7d or 2w")
    return timedelta(**{_UNITS[match["unit"]]: float(match["amount"])})


Duration = Annotated[
    timedelta, pydantic.BeforeValidator(_duration), pydantic.Field(ge=timedelta(0), le=timedelta(days=36500))
]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def microseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


def checked(kind: type[_Settings], values: Mapping[str, Any]) -> _Settings:
    """Build settings, with an error that names the key and the way out."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            known = difflib.get_close_matches(key, kind.model_fields) or list(kind.model_fields)
            raise InputError(f'There is no setting "{key}". Try: {", ".join(known)}.') from None
        where = f'{key} = "{problem["input"]}": ' if key else ""
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{where}{reason}.") from None
