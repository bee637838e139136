"""Weighted sums of table rows: tokens into an item, and items into a history's representative."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import kernel


class Bag(NamedTuple):
    """Rows of a table and their weights, each [n, width]. Row 0 is padding."""

    index: Rows  # type: ignore[assignment]
    weight: Floats


@kernel
def pool(table: Floats, index: Rows, weight: Floats, out: Floats) -> None:
    """Add each bag's weighted rows to `out`."""
    for bag in range(index.shape[0]):
        for slot in range(index.shape[1]):
            row, share = np.uint32(index[bag, slot]), weight[bag, slot]
            if row:
                for column in range(table.shape[1]):
                    out[bag, column] += share * table[row, column]


@kernel
def pool_table_gradient(gradient: Floats, index: Rows, weight: Floats, out: Floats) -> None:
    for bag in range(index.shape[0]):
        for slot in range(index.shape[1]):
            row, share = np.uint32(index[bag, slot]), weight[bag, slot]
            if row:
                for column in range(out.shape[1]):
                    out[row, column] += share * gradient[bag, column]


@kernel
def pool_weight_gradient(gradient: Floats, index: Rows, table: Floats, out: Floats) -> None:
    for bag in range(index.shape[0]):
        for slot in range(index.shape[1]):
            row, total = np.uint32(index[bag, slot]), out[bag, slot]
            if row:
                for column in range(table.shape[1]):
                    total += table[row, column] * gradient[bag, column]
                out[bag, slot] = total
