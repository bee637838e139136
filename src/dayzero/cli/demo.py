"""`dayzero demo`: the main job from end to end, on a simulated feed."""

import shlex
from pathlib import Path

import polars as pl

import dayzero as dz
from dayzero.cli.printing import console
from dayzero.data.output import write_table
from dayzero.data.simulator import SUBJECTS, Simulation
from dayzero.evaluation.metrics import Resampler

_STORIES = {f"new-{topic}": f"What comes next for the {subjects[0]}" for topic, subjects in SUBJECTS.items()}
_MARK = ".dayzero-demo"


def run_demo(folder: Path, size: int) -> None:
    say = console().print
    feed = dz.simulate(size)
    _claim(folder)
    events = folder / "events.csv"
    items = folder / "items.csv"
    model = folder / "feed.dz"
    write_table([feed.events], events)
    write_table([feed.items], items)
    say(f"This data is simulated: {len(feed.events):,} impressions of {len(feed.items):,} news stories.")

    say("\n1. Train on the past, and test on the future", style="bold")
    report = dz.evaluate(events, items=items, models=["auto", "nlba", "base"])
    say(report)
    test = feed.events.with_columns(feed.truth).tail(len(report.predictions))
    best = Resampler(test["user"]).auroc(test["label"].to_numpy(), test["truth"].to_numpy())[0]
    say(f"The best possible AUROC, from the simulator's own probabilities, is {best:.4f}.")

    say("\n2. Train on everything, and publish stories that nobody has seen", style="bold")
    recommender = dz.fit(events, items=items)
    recommender.save(model)
    recommender.add_items({"item": list(_STORIES), "title": list(_STORIES.values())})
    for topic in ("space", "cooking"):
        user = _fan(feed, topic)
        say(f"{user}, who likes {topic}:\n{_listing(recommender.rank(user, _STORIES))}")

    say("\n3. One like changes the ranking, with no retraining", style="bold")
    before = recommender.rank("newcomer", _STORIES)
    subject = SUBJECTS[before["item"][-1].removeprefix("new-")][0]
    liked, title = feed.items.filter(pl.col("title").str.contains(subject)).select("item", "title").row(-1)
    recommender.observe([{"user": "newcomer", "item": liked, "label": 1}])
    say(f"A newcomer, before:\n{_listing(before)}")
    say(f'After liking "{title}":\n{_listing(recommender.rank("newcomer", _STORIES))}')

    say(f"\nThe tables and the model are in {folder}. Try:", style="bold")
    for command in (
        ["recommend", model, "--user", user],
        ["inspect", model],
        ["evaluate", events, "--items", items, "--model", "lwa"],
    ):
        say(f"  dayzero {shlex.join(map(str, command))}")


def _claim(folder: Path) -> None:
    """The demo writes only to an empty folder or its own, as a user's files may have the same names."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARK).exists():
            raise dz.InputError(f"{folder} holds other files. Give an empty or new one with --folder.")
        (folder / _MARK).touch()
    except OSError as error:
        raise dz.InputError(f"{folder} cannot be written: {error.strerror}.") from None


def _fan(feed: Simulation, topic: str) -> str:
    """The most active user whose favourite this is."""
    users = feed.events["user"].value_counts().join(feed.favourites, on="user")
    return str(users.sort(pl.col("topic") == topic, "count", "user")["user"][-1])


def _listing(ranking: pl.DataFrame) -> str:
    return "\n".join(f"  {score:.2f}  {_STORIES[item]}" for item, score in ranking.rows())
