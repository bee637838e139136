"""The commands that work on files. Results go to standard output; progress and messages go to standard error."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import dayzero as dz
from dayzero.base.files import PathLike, check_writable
from dayzero.cli.list_rules import Boost, Diversity, MaxAge, MaxPer, Where, rule_options
from dayzero.cli.options import (
    AsJson,
    Device,
    Events,
    Html,
    Log,
    Model,
    NewItems,
    NewUsers,
    RayAddress,
    Slices,
    Store,
    TempDir,
    TestFrom,
    Workers,
    key_values,
    running,
    with_fit_options,
)
from dayzero.errors import InputError, import_extra

if TYPE_CHECKING:
    import polars as pl

logger = logging.getLogger(__name__)
_MODELS = (
    "auto, lwa, lwa-star, nlba, popular, user-rate, base, mf, mf-deep or trees. "
    "For ratings: auto, rbm, bellkor, factors or bias."
)
Context = Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="The query's context.")]
At = Annotated[str | None, Option(metavar="TIME", help="The query's moment. Default: just after the newest event.")]
TableOut = Annotated[Path | None, Option("--output", "-o", help="A .csv, .parquet or .jsonl file. Default: print CSV.")]


def demo(
    folder: Annotated[Path, Option(help="Where to leave the tables and the model.")] = Path("dayzero-demo"),
    events: Annotated[int, Option(min=5000, help="How many impressions to simulate.")] = 60_000,
) -> None:
    """Run the whole job on a simulated news feed."""
    from dayzero.cli.demo import run_demo

    run_demo(folder, events)


@with_fit_options
def fit(
    options: dict[str, Any],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    events: Events = None,
    store: Store = None,
    model: Annotated[str | None, Option(help=f"{_MODELS} Default: the store's last model, or auto.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Learn only from events known before this.")] = None,
    checkpoint: Annotated[
        Path | None, running("FOLDER", "Where a long fit keeps its place. Default: beside the output.")
    ] = None,
    temp_dir: TempDir = None,
    device: Device = "auto",
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    """Learn a model from a log, and save it. After a kill, the same command resumes."""
    check_writable(output, inputs=[events, store, options.get("items"), options.get("users")])
    options |= {"checkpoint": checkpoint, "temp_dir": temp_dir, "device": device}
    options |= {"workers": workers, "ray_address": ray_address}
    dz.fit(events, store=store, model=model, until=until, output=output, **options)
    logger.info(f"Saved {output}.")


@with_fit_options
def evaluate(
    options: dict[str, Any],
    events: Events = None,
    store: Store = None,
    model: Annotated[list[str] | None, Option(help=f"Repeat to compare: {_MODELS}")] = None,
    test_from: TestFrom = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Test on these rows instead.")] = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Write the first model's predictions.")] = None,
    html: Html = None,
    slices: Slices = False,
    as_json: AsJson = False,
    temp_dir: TempDir = None,
    device: Device = "auto",
) -> None:
    """Measure models on the latest part of a log, beside cheap baselines."""
    inputs = [events, store, test, options.get("items"), options.get("users")]
    check_writable(predictions, inputs)
    check_page(html, inputs)
    options |= {"predictions": predictions, "temp_dir": temp_dir, "device": device}
    report = dz.evaluate(events, store=store, models=model or ["auto"], test_from=test_from, test=test, **options)
    show_report(report, html, slices, as_json)


def check_page(html: Path | None, inputs: Iterable[PathLike | None]) -> None:
    """Refuse a page that cannot be drawn or written before the work, not after it."""
    check_writable(html, inputs)
    if html:
        import_extra("matplotlib", "plot")


def show_report(report: "dz.Report", html: Path | None, slices: bool, as_json: bool) -> None:
    if html:
        report.save_html(html)
    _show(report.to_dict() if as_json else report.for_terminal(slices))


@with_fit_options
def tune(
    events: Log,
    options: dict[str, Any],
    output: Annotated[Path, Option("--output", "-o", help="The JSON file for `fit --settings`.")],
    model: Annotated[str, Option(help="auto, lwa, lwa-star, nlba, base, mf or mf-deep.")] = "auto",
    budget: Annotated[str, Option(metavar="DURATION", help="Start no trial after this long.")] = "10m",
    trials: Annotated[int | None, Option(min=1, help="Stop when the search holds this many.")] = None,
    test_from: TestFrom = None,
) -> None:
    """Search for settings on the validation period. Run it again to go on."""
    check_writable(output, inputs=[events, options.get("items"), options.get("users")])
    _show(dz.tune(events, model=model, output=output, budget=budget, trials=trials, test_from=test_from, **options))


def predict(
    model: Model,
    pairs: Annotated[str, Argument(help="Rows of user and item, with time and context if wanted.")],
    items: NewItems = None,
    users: NewUsers = None,
    events: Annotated[str | None, Option(metavar="FILE", help="Later events. A pair sees those before it.")] = None,
    distribution: Annotated[bool, Option("--distribution", help="Ratings: add each level's chance.")] = False,
    output: TableOut = None,
    temp_dir: TempDir = None,
) -> None:
    """Score pairs of a user and an item."""
    check_writable(output, inputs=[model, events, items, users])
    recommender = load_with(model, items, users)
    blocks = recommender.predict_all(
        pairs, events=events, distribution=distribution, keep_events=True, temp_dir=temp_dir
    )
    write_blocks(blocks, output)


def recommend(
    model: Model,
    user: Annotated[list[str] | None, Option(metavar="ID", help="Repeat for several. Default: every user.")] = None,
    visitor: Annotated[bool, Option("--visitor", help="One list, for no user. Alone: what is trending.")] = False,
    history: Annotated[
        list[str] | None, Option(metavar="ID", help="An item just liked; repeat, oldest first. No user: a visitor's.")
    ] = None,
    k: Annotated[int, Option("-k", min=1, help="Items for each user.")] = 10,
    items: NewItems = None,
    users: NewUsers = None,
    events: Annotated[str | None, Option(metavar="FILE", help="Later events to count first.")] = None,
    context: Context = None,
    at: At = None,
    where: Where = None,
    max_age: MaxAge = None,
    max_per: MaxPer = None,
    diversity: Diversity = 0,
    boost: Boost = None,
    repeats: Annotated[bool, Option("--repeats", help="Let a user's own past items come back.")] = False,
    output: TableOut = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    """List each user's best items."""
    check_writable(output, inputs=[model, events, items, users])
    if visitor and user:
        raise InputError("Give --user or --visitor, not both.")
    recommender = load_with(model, items, users)
    if events:
        recommender.catch_up(events)
    if not user and (visitor or history):
        user = [""]
    blocks = recommender.recommend_all(
        user or None,
        k,
        history=history,
        context=key_values(context, "--context"),
        at=at,
        repeats=repeats,
        workers=workers,
        ray_address=ray_address,
        **rule_options(where, max_age, max_per, diversity, boost),
    )
    if output and not user:
        blocks = _with_progress(blocks, recommender.describe()["known_users"])
    write_blocks(blocks, output)


def explain(
    model: Model,
    user: Annotated[str, Option(metavar="ID")],
    item: Annotated[str, Option(metavar="ID")],
    items: NewItems = None,
    context: Context = None,
    at: At = None,
    output: TableOut = None,
) -> None:
    """Say which past likes, skips and other signals moved a score."""
    check_writable(output, inputs=[model, items])
    recommender = load_with(model, items, None)
    reasons = recommender.explain(user, item, context=key_values(context, "--context"), at=at)
    write_blocks([reasons], output)


def inspect(model: Model, as_json: AsJson = False) -> None:
    """Say what a model is and what it was fitted on."""
    from dayzero.cli.printing import description_table

    description = dz.load(model).describe()
    _show(description if as_json else description_table(description))


def load_with(model: Path, items: str | None, users: str | None) -> "dz.Recommender":
    recommender = dz.load(model)
    if items:
        recommender.add_items(items)
    if users:
        recommender.add_users(users)
    return recommender


def _with_progress(blocks: "Iterable[pl.DataFrame]", users: int) -> "Iterator[pl.DataFrame]":
    from dayzero.runtime.progress import progress_bar

    with progress_bar() as progress:
        done = 0
        for block in blocks:
            done += block["user"].n_unique()
            progress("Recommending", done, users)
            yield block


def write_blocks(blocks: "Iterable[pl.DataFrame]", path: Path | None) -> None:
    from dayzero.data.output import write_csv, write_table

    if path:
        write_table(blocks, path)
    else:
        write_csv(blocks, sys.stdout.buffer)


def _show(result: object) -> None:
    from dayzero.cli.printing import console

    if isinstance(result, dict):
        print(json.dumps(result, indent=2))
    else:
        console().print(result)
