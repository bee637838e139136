"""The users, or the items, that a model is trained with."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Rows, Times
from dayzero.base.log import Tokens
from dayzero.base.units import NEVER
from dayzero.data.entities import EncodedEntities, Entities
from dayzero.data.features import Features


@dataclass(frozen=True)
class EntityIndex:
    ids: pl.Series
    """Sorted. The first has row 1."""
    features: Features
    tokens: Tokens
    """By row."""
    listed: Entities
    """Those that are in the table of features."""
    others: EncodedEntities
    """The rest of that table, which is added after training."""

    @classmethod
    def fit(
        cls,
        ids: pl.Series,
        table: Entities,
        left_out: Iterable[str] = (),
        text_encoder: str | None = None,
        device: str = "auto",
    ) -> Self:
        ids = ids.unique().sort()
        is_trained = table.among(ids)
        listed = table.filter(is_trained)
        others = table.filter(~is_trained)
        usable = replace(listed.features, frame=listed.features.frame.drop(left_out))
        features, tokens = Features.fit(usable, text_encoder, device)
        by_row = Tokens.blank(len(ids) + 1, tokens.key.shape[1])
        index = cls(ids, features, by_row, listed, others.encoded(features))
        rows = index.rows(listed.ids)
        for whole, part in zip(by_row, tokens, strict=True):
            whole[rows] = part
        return index

    def rows(self, ids: pl.Series) -> Rows:
        return self.numbered(ids.to_frame("id").lazy(), "id").collect().to_series().to_numpy()

    def published(self) -> Times:
        """By row."""
        published = np.full(len(self.ids) + 1, NEVER)
        published[self.rows(self.listed.ids)] = self.listed.published
        return published

    def numbered(self, frame: pl.LazyFrame, name: str) -> pl.LazyFrame:
        """With a column's ids replaced by their rows, which sort as the ids do."""
        numbers = pl.LazyFrame({name: self.ids, "number": np.arange(1, len(self.ids) + 1, dtype=np.int32)})
        joined = frame.join(numbers, on=name, how="left", maintain_order="left")
        return joined.with_columns(pl.col("number").alias(name)).drop("number")
