"""From tables to a Recommender."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from dayzero.api.recommender import Recommender
from dayzero.api.sources import read_sources
from dayzero.base import model_file
from dayzero.base.files import PathLike, check_writable
from dayzero.base.settings import checked
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source
from dayzero.data.times import Moment
from dayzero.models.specs import find_spec
from dayzero.runtime.checkpoints import DEFAULT_ENDING, checkpoints_in
from dayzero.runtime.job import Job
from dayzero.runtime.progress import progress_bar
from dayzero.runtime.temporary import TempFolder
from dayzero.training.prepared import PreparedData


def fit(
    events: Source | None = None,
    *,
    store: PathLike | None = None,
    items: Source | None = None,
    users: Source | None = None,
    model: str = "auto",
    validate_from: Moment | None = None,
    until: Moment | None = None,
    output: PathLike | None = None,
    checkpoint: PathLike | None = None,
    temp_dir: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray_address: str | None = None,
    **options: Any,
) -> Recommender:
    """Learn from a log of `user`, `item`, `time` and `label` or `rating`, in a table, a store or both.

    Training stops by the rows from `validate_from` on (by default the latest tenth), then learns them too.
    Only events known before `until` are used. `options` are the fields of `DataOptions`, such as `context`
    and `label_delay`, and of the model's settings, such as `seed` and `history`.

    The model is saved to `output`, if that is given. A long fit writes checkpoints to the folder `checkpoint`,
    by default beside `output`, and the same call resumes from them. A large log is sorted in `temp_dir`.
    Networks train on `device`, in this process or on `workers` of the Ray cluster at `ray_address`.
    """
    data_options, settings = split_options(options)
    check_writable(output)
    if checkpoint is None and output is not None and (Path(output).is_file() or not Path(output).exists()):
        checkpoint = f"{output}{DEFAULT_ENDING}"
    with contextlib.ExitStack() as stack:
        temp = stack.enter_context(TempFolder(temp_dir))
        job = Job(stack.enter_context(progress_bar()), temp, device=device, workers=workers, ray_address=ray_address)
        data = read_sources(events, items, users, store, data_options, temp)
        spec = find_spec(data.kind, model)
        spec.checked_settings(settings)
        spec.check_job(job)
        training = PreparedData(data, validate_from, until)
        del data
        if checkpoint is not None:
            kept = checkpoints_in(Path(checkpoint).absolute(), training.fingerprint(model, settings, job))
            job = replace(job, checkpoints=stack.enter_context(kept))
        bundle = training.fit(model, settings, job, last=True)
        del training  # which leaves room to pack the model
        packed = bundle.pack()
        bundle.version = packed[0]["version"] = model_file.fingerprint(*packed)
        if output is not None:
            model_file.write(output, *packed)
    return Recommender(bundle)


def split_options(options: dict[str, Any]) -> tuple[DataOptions, dict[str, Any]]:
    """The options about the data, and the rest, which are the model's."""
    given = {key: value for key, value in options.items() if value is not None}
    about_data = {key: given.pop(key) for key in DataOptions.model_fields if key in given}
    return checked(DataOptions, about_data), given
