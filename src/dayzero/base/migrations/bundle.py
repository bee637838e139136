"""Migrations of a whole model file. Each family of models migrates its own section."""

import numpy as np

from dayzero.base.arrays import Arrays, Metadata, Packed, prefixed, under
from dayzero.base.migrations import catalogue, engagement, ratings
from dayzero.base.units import NEVER


def from_format_1(metadata: Metadata, arrays: Arrays) -> Packed:
    family = metadata["task"]
    section = {"engagement": engagement, "ratings": ratings}[family]
    model, model_arrays = section.from_format_1(metadata.pop("engine"), under("engine", arrays))
    metadata["spec"] = f"{family}/{metadata['summary']['model']}"
    metadata["model"] = model
    metadata["catalogue"], catalogue_arrays = catalogue.from_format_1(
        metadata["catalogue"], under("catalogue", arrays), metadata["newest"]
    )
    metadata["learned"], learned_arrays = _empty_digest(metadata)
    metadata["present"] = metadata["newest"]
    metadata["stamp"] = None

    arrays = prefixed("model", model_arrays)
    arrays |= prefixed("catalogue", catalogue_arrays)
    arrays |= prefixed("learned", learned_arrays)
    return metadata, arrays


def _empty_digest(metadata: Metadata) -> Packed:
    """Format 1 did not list the events that were learned, so all of them are beyond the digest."""
    period = metadata["summary"]["period"]
    first = int(np.datetime64(period[0], "us").astype(np.int64)) if period else NEVER
    learned = {"first": first, "digest_start": NEVER, "digest_end": NEVER, "end": metadata["newest"]}
    arrays: Arrays = {
        "pair": np.zeros(0, np.int64),
        "time": np.zeros(0, np.int64),
        "known_at": np.zeros(0, np.int64),
        "value": np.zeros(0, np.float32),
        "type": np.zeros(0, np.uint32),
        "claimed": np.zeros(0, bool),
    }
    return learned, arrays
