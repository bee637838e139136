"""Keep large arrays out of memory while a model, which needs the room, is trained or tested."""

import copy
from pathlib import Path

from dayzero.base import model_file
from dayzero.base.arrays import Arrays, Metadata, Packed
from dayzero.runtime.temporary import TempFolder

MOST_BYTES_IN_MEMORY = 2**26


class SetAside:
    """Arrays and their metadata, in a temporary file unless they are small."""

    def __init__(self, metadata: Metadata, arrays: Arrays, temp: TempFolder) -> None:
        self._temp = temp  # its folder lasts only while it is held
        self._held: Packed | Path = (metadata, arrays)
        size = sum(array.nbytes for array in arrays.values())
        if size > MOST_BYTES_IN_MEMORY:
            with temp.room_for(size):
                self._held = temp.new_path()
                model_file.write_draft(self._held, metadata, arrays)

    def load(self) -> Packed:
        """A new copy, which the caller may change."""
        if isinstance(self._held, Path):
            return model_file.read(self._held).contents
        return copy.deepcopy(self._held)
