"""Train SASRec on the tables in a folder, and write each checkpoint's lists there. `sasrec.py` runs it."""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
import pytorch_lightning
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

TOP = 10


def read(path: Path) -> Dataset:
    """The rows are in time order, which is all that the model takes from times."""
    rows = pd.read_csv(path).rename(columns={"user": "user_id", "item": "item_id"})
    return Dataset.construct(rows.assign(weight=1.0, datetime=pd.to_datetime(rows.index, unit="s")))


def recommend(model: SASRecModel, users: Dataset, repeats: bool) -> pd.DataFrame:
    ids = users.user_id_map.external_ids
    return model.recommend(ids, users, TOP, filter_viewed=not repeats, on_unsupported_targets="ignore")


def main(folder: Path, epochs: list[int], window: int, repeats: bool) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    pytorch_lightning.seed_everything(0)
    log, windows, histories = (read(folder / f"{name}.csv") for name in ("log", "windows", "histories"))
    model = SASRecModel(n_factors=64, n_blocks=2, n_heads=2, session_max_len=window, loss="softmax", lr=0.003)

    checkpoints = []
    fit_seconds = 0.0
    for done, goal in zip([0, *epochs], epochs, strict=False):
        started = time.process_time()
        model.fit_partial(windows, min_epochs=goal - done, max_epochs=goal - done)
        fit_seconds += time.process_time() - started
        lists = recommend(model, histories, repeats).groupby("user_id")["item_id"].agg(list).to_dict()
        checkpoints.append({"epochs": goal, "fit_seconds": fit_seconds, "lists": lists})
        print(f"SASRec: {goal} epochs in {fit_seconds:.0f} s", file=sys.stderr)

    started = time.process_time()
    listed = recommend(model, log, repeats)["user_id"].nunique()
    rate = listed / (time.process_time() - started)
    (folder / "result.json").write_text(json.dumps({"checkpoints": checkpoints, "lists_per_second": rate}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), **json.loads(sys.argv[2]))
