"""The rating tasks as arrays, so that every contender gets the same rows and the same item features."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.log import Log, Tokens
from dayzero.data.entities import read_entities
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.models.ratings.model import RatingModel
from dayzero.models.ratings.settings import RatingSettings
from dayzero.runtime.job import Job

TASKS = ("movielens", "movietweetings")


class Task(NamedTuple):
    train: Log
    test: Log
    tokens: Tokens
    vocabulary: int
    users: int

    @property
    def items(self) -> int:
        return len(self.tokens.index)

    def rmse(self, predictions: Array) -> float:
        clipped = np.clip(predictions, self.train.value.min(), self.train.value.max())
        return float(np.sqrt(np.mean(np.square(clipped - self.test.value))))

    def inputs(self) -> Any:
        """The part of `TrainingInputs` that the rating models read."""
        return SimpleNamespace(
            whole_log=lambda: self.train,
            items=self.tokens,
            users=Tokens.blank(self.users),
            vocabularies=SimpleNamespace(item=self.vocabulary),
            asked=self.test.queries(),
        )

    def fit(self, name: str, **settings: Any) -> RatingModel:
        return RatingModel.fit(name, RatingSettings(**settings), self.inputs(), Job())


def load(folder: Path, name: str) -> Task:
    """Reads `ratings/NAME/{train,test}.parquet` and `feeds/NAME/items.parquet`."""
    train, test = (
        pl.read_parquet(folder / "ratings" / name / f"{part}.parquet").sort("time", "user", "item")
        for part in ("train", "test")
    )
    catalogue = read_entities(folder / "feeds" / name / "items.parquet", "item", DataOptions())
    users = _rows(train["user"], test["user"])
    items = _rows(train["item"], catalogue.ids, test["item"])
    features, _ = Features.fit(catalogue.filter(catalogue.among(train["item"])).features)
    encoded = features.encode(catalogue.features)
    tokens = Tokens.blank(len(items) + 1, encoded.index.shape[1])
    for column, values in zip(tokens, encoded, strict=True):
        column[catalogue.ids.replace_strict(items).to_numpy()] = values

    def log(frame: pl.DataFrame) -> Log:
        user = frame["user"].replace_strict(users, return_dtype=pl.Int32)
        item = frame["item"].replace_strict(items, return_dtype=pl.Int32)
        time = frame["time"].dt.epoch("us")
        return Log.plain(*(np.array(each) for each in (user, item, time, frame["rating"])))

    return Task(log(train), log(test), tokens, len(features.vocabulary), len(users) + 1)


def _rows(*ids: pl.Series) -> dict[str, int]:
    return {name: row for row, name in enumerate(pl.concat(ids).unique(maintain_order=True), 1)}
