"""Weighted sums of table rows, such as tokens into an item, or items into a history's mean."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Tokens


class Bag(NamedTuple):
    """Rows of a table and their weights, each [n, width]. Row 0 is padding."""

    index: Rows  # type: ignore[assignment]
    weight: Floats

    @classmethod
    def of(cls, tokens: Tokens) -> Self:
        return cls(tokens.index, tokens.weight)

    def take(self, rows: Rows) -> "Bag":
        return Bag(self.index.take(rows, axis=0), self.weight.take(rows, axis=0))


def pool(table: Floats, index: Rows, weight: Floats) -> Floats:
    """The weighted sum of each bag's rows."""
    out = np.zeros((len(index), table.shape[1]), np.float32)
    _add_rows(table, index, weight, out)
    return out


@kernel
def _add_rows(table: Floats, index: Rows, weight: Floats, out: Floats) -> None:
    for bag in range(index.shape[0]):
        for slot in range(index.shape[1]):
            row = np.uint32(index[bag, slot])
            share = weight[bag, slot]
            if row:
                for column in range(table.shape[1]):
                    out[bag, column] += share * table[row, column]


@kernel
def pool_table_gradient(gradient: Floats, index: Rows, weight: Floats, out: Floats) -> None:
    for bag in range(index.shape[0]):
        for slot in range(index.shape[1]):
            row = np.uint32(index[bag, slot])
            share = weight[bag, slot]
            if row:
                for column in range(out.shape[1]):
                    out[row, column] += share * gradient[bag, column]


@kernel
def pool_weight_gradient(gradient: Floats, index: Rows, table: Floats, out: Floats) -> None:
    for bag in range(index.shape[0]):
        for slot in range(index.shape[1]):
            row = np.uint32(index[bag, slot])
            if row:
                total = out[bag, slot]
                for column in range(table.shape[1]):
                    total += table[row, column] * gradient[bag, column]
                out[bag, slot] = total
