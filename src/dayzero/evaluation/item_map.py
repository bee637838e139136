"""A picture of the item embeddings, which Vartak et al. leave as future work."""

import numpy as np
import polars as pl

from dayzero.bundle import ModelBundle

_MOST_ITEMS = 1500


def item_map(bundle: ModelBundle) -> pl.DataFrame:
    """The most shown items on the two leading axes of their vectors: title, events, x and y."""
    names = bundle.catalogue.items.names
    metadata = bundle.catalogue.item_metadata
    events = metadata.events[: len(names)]
    count = min(_MOST_ITEMS, int(np.count_nonzero(events)))
    rows = np.argsort(-events, kind="stable")[:count].astype(np.int32)

    vectors = bundle.model.embed(rows).astype(np.float64)
    if min(vectors.shape) < 2 or not np.ptp(vectors, axis=0).any():
        return pl.DataFrame()
    vectors -= vectors.mean(axis=0)
    vectors /= np.sqrt(np.linalg.norm(vectors, axis=1, keepdims=True)) + 1e-9  # so that outliers leave room
    principal_axes = np.linalg.svd(vectors, full_matrices=False).Vh
    x, y = principal_axes[:2] @ vectors.T

    titles = [metadata.titles[row] or names[row] for row in rows.tolist()]
    return pl.DataFrame({"title": titles, "events": events[rows], "x": x, "y": y})
