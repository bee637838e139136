"""Migrations of a whole model file. Each family of models migrates its own section."""

from dayzero.base.arrays import Arrays, Metadata, Packed, prefixed, under
from dayzero.base.migrations import catalogue, engagement, ratings


def from_format_1(metadata: Metadata, arrays: Arrays) -> Packed:
    family = metadata["task"]
    section = {"engagement": engagement, "ratings": ratings}[family]
    model, model_arrays = section.from_format_1(metadata.pop("engine"), under("engine", arrays))
    metadata["spec"] = f"{family}/{metadata['summary']['model']}"
    metadata["model"] = model
    metadata["catalogue"], catalogue_arrays = catalogue.from_format_1(
        metadata["catalogue"], under("catalogue", arrays), metadata["newest"]
    )
    return metadata, prefixed("model", model_arrays) | prefixed("catalogue", catalogue_arrays)
