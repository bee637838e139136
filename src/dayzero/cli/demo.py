"""`dayzero demo`: the surfaces of a site in one screen, on a simulated feed."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

import dayzero as dz
from dayzero.cli.printing import console
from dayzero.data.output import write_table
from dayzero.data.simulator import SUBJECTS, Simulation
from dayzero.evaluation.metrics import Resampler

_STORIES = {
    "new-space": "Mars rover finds ice",
    "new-cooking": "Sourdough loaf wins prize",
    "new-football": "Cup final sells out",
    "new-money": "Interest rate falls again",
    "new-music": "Jazz quartet goes on tour",
    "new-health": "Sleep study surprises doctors",
    "new-software": "Compiler bug fixed at last",
    "new-travel": "Night train returns",
}
_SHOWN = 3
_PRIOR_IMPRESSIONS = 30
_MARK = ".dayzero-demo"


def run_demo(folder: Path, size: int) -> None:
    feed = _up_to_now(dz.simulate(size))
    _claim(folder)
    events = folder / "events.csv"
    items = folder / "items.csv"
    model = folder / "feed.dz"
    write_table([feed.events], events)
    write_table([feed.items], items)
    report = dz.evaluate(events, items=items)
    recommender = dz.fit(events, items=items)
    recommender.save(model)

    say = console().print
    say(f"This data is simulated: {len(feed.events):,} impressions of {len(feed.items):,} news stories.")
    say(_accuracy(feed, report))
    reader = _show_list(recommender, feed)
    _show_visitor(recommender, feed)
    _show_new_story(recommender, reader)
    say(f"\nThe tables and the model are in {folder}. Try:", style="bold")
    for command in (["serve", model], ["evaluate", events, "--items", items, "--model", "auto", "--model", "nlba"]):
        say(f"  dayzero {shlex.join(map(str, command))}")


def _up_to_now(feed: Simulation) -> Simulation:
    now = datetime.now(UTC).replace(tzinfo=None)
    shift = now - max(feed.events["time"][-1], feed.items["published"][-1])
    events = feed.events.with_columns(pl.col("time") + shift)
    return feed._replace(events=events, items=feed.items.with_columns(pl.col("published") + shift))


def _accuracy(feed: Simulation, report: "dz.Report") -> str:
    test = feed.events.with_columns(feed.truth).tail(len(report.predictions))
    labels = test["label"].to_numpy()
    resampler = Resampler(test["user"])
    own = resampler.auroc(labels, report.predictions["prediction"].to_numpy())[0]
    best = resampler.auroc(labels, test["truth"].to_numpy())[0]
    return f"Trained on the past and tested on the future: AUROC {own:.3f}. The best possible is {best:.3f}."


def _show_list(recommender: "dz.Recommender", feed: Simulation) -> str:
    """A reader's list, and the related box of its first story. Returns the reader."""
    reader, likes, impressions = fan(feed, "space")
    found = _distinct(recommender, recommender.recommend(reader, 10 * _SHOWN))
    _section(f"The list of {reader}, who liked {likes} of the {impressions} space stories shown lately", found)
    first, _, title = found.row(0)
    reasons = recommender.explain(reader, first).drop_nulls().filter(pl.col("effect") > 0)
    for reason, _, past, _ in reasons.head(1).rows():
        console().print(f'  Why the first: {reason} "{past}"')
    related = _distinct(recommender, recommender.similar(first, 30 * _SHOWN), but=[title])
    _section(f'Related to "{title}"', related)
    return reader


def _show_visitor(recommender: "dz.Recommender", feed: Simulation) -> None:
    clicks = feed.items.filter(_is_about("cooking")).tail(3)
    found = recommender.recommend(None, 10 * _SHOWN, history=clicks["item"])
    heading = "A logged-out visitor, after three clicks on cooking stories. Nothing is stored"
    _section(heading, _distinct(recommender, found, but=clicks["title"].to_list()))


def _show_new_story(recommender: "dz.Recommender", reader: str) -> None:
    recommender.add_items({"item": list(_STORIES), "title": list(_STORIES.values())})
    heading = f"{len(_STORIES)} stories published this second, ranked for {reader} with no retraining"
    _section(heading, _distinct(recommender, recommender.rank(reader, _STORIES)))
    users = ", ".join(recommender.audience("new-space", 5)["user"])
    console().print(f'  Who should get a push for "{_STORIES["new-space"]}"? {users}')


def fan(feed: Simulation, topic: str) -> tuple[str, int, int]:
    """The reader who most clearly likes a topic, with their likes and impressions of it in the log's later half.

    The simulator's own favourite will not do: it can lead by a hair, and only since the last days.
    """
    later = feed.events.tail(len(feed.events) // 2).join(feed.items, on="item")
    topics = pl.coalesce(pl.when(_is_about(each)).then(pl.lit(each)) for each in SUBJECTS)
    counts = later.group_by("user", topic=topics).agg(likes=pl.sum("label"), impressions=pl.len())
    usual = (pl.sum("likes") / pl.sum("impressions")).over("user")
    rate = (pl.col("likes") + _PRIOR_IMPRESSIONS * usual) / (pl.col("impressions") + _PRIOR_IMPRESSIONS)
    counts = counts.with_columns(rate=rate)
    runner_up = pl.col("rate").filter(pl.col("topic") != topic).max().over("user")
    leads = counts.with_columns(lead=pl.col("rate") - runner_up).filter(topic=topic)
    return leads.sort("lead", "user").select("user", "likes", "impressions").row(-1)


def _is_about(topic: str) -> pl.Expr:
    return pl.col("title").str.contains_any(SUBJECTS[topic])


def _distinct(recommender: "dz.Recommender", found: pl.DataFrame, but: Sequence[str] = ()) -> pl.DataFrame:
    """The first few results, with their titles. The simulator uses each title many times."""
    titled = found.with_columns(title=pl.Series(recommender.titles(found["item"]), dtype=pl.String))
    return titled.filter(pl.col("title").is_first_distinct(), ~pl.col("title").is_in(list(but))).head(_SHOWN)


def _section(heading: str, found: pl.DataFrame) -> None:
    console().print(f"\n{heading}", style="bold")
    for _, score, title in found.rows():
        console().print(f"  {score:.2f}  {title}")


def _claim(folder: Path) -> None:
    """The demo writes only to an empty folder or its own, as a user's files may have the same names."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARK).exists():
            raise dz.InputError(f"{folder} holds other files. Give an empty or new one with --folder.")
        (folder / _MARK).touch()
    except OSError as error:
        raise dz.InputError(f"{folder} cannot be written: {error.strerror}.") from None
