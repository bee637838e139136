"""From raw files to a saved model at growing sizes: `auto`, one whole epoch, every core, at most 8 GB."""

import argparse
import json
from pathlib import Path

from benchmarks.common import print_table
from benchmarks.scale import logs, watch

CAP = 8
WARM_UP_EVENTS = 50_000
ONE_EPOCH = ("--set", "epochs=1", "--set", "patience=1000", "--device", "cpu")


def measure(root: Path, events: int) -> dict[str, str]:
    folder, model = logs.impressions(root, events), root / "model.dz"
    data = folder / "events", "--items", folder / "items.parquet"
    fit = watch.run(["fit", *data, *ONE_EPOCH, "-o", model], root, CAP)
    replay, closing = fit.marks["Replaying the log"], fit.marks["Learning the latest rows"]
    trained = fit.marks["Training"]
    stages = {
        "Reading, features and sorting": replay[0],
        "Replay": replay[-1] - replay[0],
        "The epoch": trained[-1] - replay[-1],
        "The latest rows": closing[-1] - trained[-1],
        "Catalogue and saving": fit.seconds - closing[-1],
    }
    figures = {
        "`fit`": f"{fit.seconds:,.0f} s",
        "Time per event": f"{fit.seconds / events * 1e6:.1f} µs",
        **{f"{name}, events/s": f"{round(events / seconds, -3):,.0f}" for name, seconds in stages.items()},
        "Peak memory": f"{fit.peak:.1f} GB",
        "Peak disk": f"{fit.disk:.1f} GB",
        "Model file": f"{model.stat().st_size / 1e9:.2f} GB",
    }
    model.unlink()
    return figures


def evaluate(root: Path, events: int) -> dict[str, str]:
    """With default settings, and every prediction written."""
    folder, predictions = logs.impressions(root, events), root / "predictions.parquet"
    data = folder / "events", "--items", folder / "items.parquet"
    run = watch.run(["evaluate", *data, "--device", "cpu", "--json", "--predictions", predictions], root, 2 * CAP)
    predictions.unlink()
    aurocs = {
        f"AUROC of `{name}`": f"{own['auroc']['value']:.4f}" for name, own in json.loads(run.output)["metrics"].items()
    }
    return {"`evaluate`": f"{run.seconds:,.0f} s", "Peak memory": f"{run.peak:.1f} GB", **aurocs}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the logs and work: 45 GB for the largest")
    parser.add_argument("sizes", type=int, nargs="*", default=[10**6, 10**7, 10**8])
    parser.add_argument("--evaluate", action="store_true", help="measure `evaluate` instead")
    given = parser.parse_args()
    work = evaluate if given.evaluate else measure
    work(given.folder, WARM_UP_EVENTS)  # so that no figure includes compiling
    columns = [work(given.folder, size) for size in given.sizes]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table("Impressions", ["", *(f"{size:,}" for size in given.sizes)], rows)
