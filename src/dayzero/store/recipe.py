"""How a model was fitted, so that the next one can be fitted alike. A store keeps that of its latest model."""

import json
from typing import Any, NamedTuple, Self

from dayzero.base.settings import checked
from dayzero.bundle import ModelBundle
from dayzero.data.options import DataOptions
from dayzero.models.specs import find_spec
from dayzero.store.database import Database


class Recipe(NamedTuple):
    model: str
    settings: dict[str, Any]
    """Those that were chosen. The rest follow the defaults, some of which grow with the log."""
    options: DataOptions

    @classmethod
    def of(cls, bundle: ModelBundle) -> Self:
        settings = bundle.summary.get("settings")
        return cls(bundle.spec.name, _unusual_settings(bundle) if settings is None else settings, bundle.options)

    def suits(self, given: DataOptions) -> bool:
        """False if the options ask for another kind of log, about which this recipe says nothing."""
        return "likes_only" not in given.model_fields_set or given.likes_only == self.options.likes_only

    def options_under(self, given: DataOptions) -> DataOptions:
        return self.options.model_copy(update={name: getattr(given, name) for name in given.model_fields_set})


def _unusual_settings(bundle: ModelBundle) -> dict[str, Any]:
    """Format 1 did not note which settings were chosen, and its model's name may now stand for another family."""
    saved = bundle.spec.checked_settings(bundle.model.describe()["settings"])
    unusual = saved.model_dump(mode="json", exclude_defaults=True)
    return unusual if find_spec(bundle.kind, bundle.spec.name) is bundle.spec else {}


def remember(database: Database, recipe: Recipe) -> None:
    options = recipe.options.model_dump(mode="json", exclude_defaults=True)
    text = json.dumps({"model": recipe.model, "settings": recipe.settings, "options": options})
    database.query("UPDATE dayzero SET recipe = $1", text)


def remembered(database: Database) -> Recipe | None:
    ((text,),) = database.query("SELECT recipe FROM dayzero")
    if text is None:
        return None
    saved = json.loads(text)
    return Recipe(saved["model"], saved["settings"], checked(DataOptions, saved["options"]))
