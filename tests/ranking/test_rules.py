"""A list obeys every rule, is full whenever enough items are allowed, and has true scores."""

import copy
import functools
import io
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.base.log import Query
from dayzero.ranking.filters import AllowedItems
from dayzero.ranking.lists import ranked_list
from dayzero.ranking.rules import ListRules

KINDS = ["impressions", "actions", "ratings"]
ITEMS = 300
START = datetime(2024, 1, 1)
TAGS = ["red", "green", "blue", "adult", "sale"]
STORY = "Mars rover finds signs of an ancient lake"


@functools.cache
def shop_items():
    """Half of the items are by one author, and a few have no author, price or date."""
    random = np.random.default_rng(0)
    return [
        {
            "item": f"i{n}",
            "title": f"Word{n} thing{n} {random.choice(['news', 'notes'])}",
            "author": None if n % 50 == 1 else f"w{n % 2 * random.integers(12)}",
            "tags": random.choice(TAGS, random.integers(1, 3), replace=False).tolist(),
            "price": None if n % 20 == 3 else float(random.integers(1, 40)),
            "published": None if n % 30 == 7 else START - timedelta(days=n),
        }
        for n in range(ITEMS)
    ]


@functools.cache
def fitted_shop(kind):
    random = np.random.default_rng(1)
    size = 1500
    log = pl.DataFrame(
        {
            "user": [f"u{n}" for n in random.integers(40, size=size)],
            "item": [f"i{int(n)}" for n in ITEMS * random.random(size) ** 2],
            "time": [START + timedelta(minutes=n) for n in range(size)],
        }
    )
    if kind == "impressions":
        return dz.fit(log.with_columns(label=random.integers(2, size=size)), items=shop_items(), epochs=1)
    if kind == "ratings":
        return dz.fit(log.with_columns(rating=random.integers(-5, 6, size=size)), items=shop_items(), model="bias")
    return dz.fit(log, items=shop_items())


def shop(kind="ratings"):
    return copy.deepcopy(fitted_shop(kind))


def listed(rec, k=ITEMS, **rules):
    return rec.recommend("u1", k, **rules)["item"].to_list()


def random_filter(random):
    """A `where`, and the same as a test of an item."""
    low, high = sorted(random.integers(0, 45, 2).tolist())
    since = START - timedelta(days=int(random.integers(ITEMS)))
    tag = str(random.choice(TAGS))
    choices = [
        ("price", {"min": low, "max": high}, lambda price: price is not None and low <= price <= high),
        ("price", {"not": {"min": high}}, lambda price: price is None or price < high),
        ("price", [low, high], lambda price: price in (low, high)),
        ("published", {"min": since.isoformat()}, lambda published: published is not None and published >= since),
        ("tags", {"not": [tag]}, lambda tags: tag not in tags),
        ("tags", {"in": ["red", "sale"], "not": tag}, lambda tags: {"red", "sale"} & set(tags) and tag not in tags),
        ("author", {"not": "w0"}, lambda author: author != "w0"),
    ]
    picked = random.choice(len(choices), random.integers(3), replace=False)
    chosen = {choices[place][0]: choices[place][1:] for place in picked}
    where = {column: rule for column, (rule, _) in chosen.items()}
    return where, lambda item: all(test(item[column]) for column, (_, test) in chosen.items())


def random_arrangement(random):
    caps = {"author": int(random.integers(1, 4)), "tags": int(random.integers(2, 9))}
    return {
        "max_per": {column: cap for column, cap in caps.items() if random.random() < 0.6},
        "diversity": float(random.choice([0, 0, 0.3, 1])),
        "boost": [(random_filter(random)[0], float(random.choice([0.2, 3]))) for _ in range(random.integers(3))],
    }


def within_caps(items, caps):
    authors = Counter(item["author"] for item in items if item["author"])
    tags = Counter(tag for item in items for tag in item["tags"])
    counts = {"author": authors, "tags": tags}
    return all(count <= cap for column, cap in caps.items() for count in counts[column].values())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("verb", ["recommend", "explore", "rank"])
def test_a_list_obeys_every_rule_is_full_and_has_true_scores(kind, verb):
    rec = fitted_shop(kind)
    by_id = {item["item"]: item for item in shop_items()}
    unseen = listed(rec)
    truth = dict(rec.rank("u1", unseen).rows())
    random = np.random.default_rng(2)
    for _ in range(40):
        where, passes = random_filter(random)
        rules = {"where": where, "exclude": unseen[:3], **random_arrangement(random)}
        k = int(random.choice([0, 1, 5, 10, 40]))
        if verb == "rank":
            found = rec.rank("u1", unseen, k=k, **rules)
        else:
            found = rec.recommend("u1", k, explore=0.3 * (verb == "explore"), **rules)

        names = found["item"].to_list()
        chosen = [by_id[name] for name in names]
        allowed = {name for name in unseen[3:] if passes(by_id[name])}
        assert len(set(names)) == len(names) <= k, rules
        assert set(names) <= allowed, rules
        assert within_caps(chosen, rules["max_per"]), rules
        if len(names) < k:
            assert not any(within_caps([*chosen, by_id[name]], rules["max_per"]) for name in allowed - set(names))
        assert found["score"].to_list() == pytest.approx([truth[name] for name in names], abs=1e-5)


class StingyScorer:
    """Retrieves no more than it must, as the sources of a large catalogue do. Lower rows score higher."""

    def retrieve(self, allowed, k):
        rows = np.flatnonzero(allowed.mask()).astype(np.int32)
        assert allowed.among(np.arange(len(allowed.mask()), dtype=np.int32)).nonzero()[0].tolist() == rows.tolist()
        return rows[:k]

    def score(self, items):
        return (2 - items / 1000).astype(np.float32)


def stingy_list(rec, k, **asked):
    bundle = rec._shared.bundle
    catalogue = bundle.catalogue
    rules = ListRules(**asked)
    allowed = AllowedItems(catalogue, Query(0, bundle.now(), catalogue.contexts.of_query({})), rules)
    found = ranked_list(bundle.model, catalogue, StingyScorer(), allowed, rules, k)
    return [catalogue.items.names[row] for row in found.items]


def test_rules_reach_past_the_first_candidates():
    rec = shop()
    rec.add_items([{"item": f"x{n:03}", "title": STORY, "author": "one", "tags": ["new"]} for n in range(200)])
    rec.add_items([{"item": f"y{n}", "title": f"Other{n}", "author": f"y{n}", "tags": ["new"]} for n in range(3)])
    new = {"tags": "new"}
    assert stingy_list(rec, 3, where=new) == ["x000", "x001", "x002"]
    assert stingy_list(rec, 5, where=new, max_per={"author": 2}) == ["x000", "x001", "y0", "y1", "y2"]
    assert stingy_list(rec, 2, boost=[({"author": "y2"}, 2)])[0] == "y2"
    assert stingy_list(rec, 2, where=new, boost=[({"author": "one"}, 0.5)]) == ["y0", "y1"]
    assert stingy_list(rec, 5, where=new, diversity=0.01) == ["x000", "y0", "y1", "y2", "x001"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_boost_orders_by_the_multiplied_score(kind):
    rec = fitted_shop(kind)
    on_sale = {item["item"] for item in shop_items() if "sale" in item["tags"]}
    found = rec.recommend("u1", ITEMS, boost=[({"tags": "sale"}, 1.5)])
    boosted = [max(score * 1.5, score / 1.5) if item in on_sale else score for item, score in found.rows()]
    assert np.diff(boosted).max() < 1e-6
    assert not found["score"].is_sorted(descending=True)


@pytest.mark.parametrize("kind", KINDS)
def test_more_diversity_gives_less_alike_items(kind):
    rec = fitted_shop(kind)
    by_id = {item["item"]: item for item in shop_items()}

    def shared_values(diversity):
        lists = pl.concat(rec.recommend_all(k=6, diversity=diversity))
        counts = Counter(
            (user, value)
            for user, name in lists.select("user", "item").rows()
            for value in (by_id[name]["author"], *by_id[name]["tags"])
        )
        return sum(count * (count - 1) for count in counts.values())

    assert shared_values(0.9) < shared_values(0.3) < shared_values(0)


@pytest.mark.parametrize(
    ("first", "second", "is_copy"),
    [
        (STORY, f"{STORY.upper()} (updated)", True),
        ("火星で古代の湖の跡を発見", "火星で古代の湖の跡を発見か", True),
        ("Episode 1 of the show", "Episode 2 of the show", False),
        ("", "", False),
    ],
)
def test_near_identical_titles_are_kept_apart(first, second, is_copy):
    rec = shop()
    rec.add_items({"item": ["x1", "x2", "x3"], "title": [first, second, "Unrelated"]})
    found = rec.rank("u1", ["x1", "x2", "x3"], diversity=0.001)["item"].to_list()
    assert found == (["x1", "x3", "x2"] if is_copy else ["x1", "x2", "x3"])


def test_numbers_follow_an_item_through_changes_and_a_file(tmp_path):
    rec = shop()
    rec.add_items([{"item": "i0", "price": "$1,000.50"}, {"item": "i2"}])
    rec.add_items([{"item": f"x{n}", "price": 2000 if n == 400 else None} for n in range(500)])
    rec.save(tmp_path / "m.dz")
    for each in (rec, dz.load(tmp_path / "m.dz")):
        assert set(listed(each, where={"Price": {"min": 1000.5}}, repeats=True)) == {"i0", "x400"}
        priced = listed(each, 1000, where={"price": {"min": 0}}, repeats=True)
        assert not {"i2", "x0", "x499"} & set(priced)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"cost": {"max": 3}}}, '"cost" is not a .* They are: author, price, tags, published'),
        ({"where": {"author": {"min": 3}}}, 'on author has a range.* Its values include "w0"'),
        ({"where": {"price": {"over": 3}}}, 'on price takes .*"min" and "max". Its values run from 1 to 39'),
        ({"where": {"price": {"min": "cheap"}}}, 'on price has "cheap", which is not a number. Its values run'),
        ({"where": {"price": {"min": 9, "max": 2}}}, "on price has a min of 9, which is above its max of 2"),
        ({"where": {"published": {"min": "soon"}}}, "is not a date.* run from 2023-03-08T00:00:00 to 2024-01-01"),
        ({"where": {"tags": {"not": {"not": "red"}}}}, 'on tags has a "not" within'),
        ({"max_per": {"price": 2}}, '"price" is not a category or tags column.* They are: author, tags'),
        ({"max_per": {"author": 0}}, "max_per.author"),
        ({"boost": [({"brand": "own"}, 2)]}, '"brand" is not a category'),
        ({"boost": [({"author": "w0"}, 0)]}, "boost.0.1"),
        ({"boost": [({}, 2)] * 17}, "at most 16"),
        ({"diversity": 1.5}, "diversity"),
        ({"diversity": 0.5, "k": 1001}, "With diversity, the limit is 1,000"),
    ],
)
def test_a_bad_rule_names_the_column_and_what_exists(rules, message):
    with pytest.raises(dz.InputError, match=message):
        fitted_shop("ratings").recommend("u1", **rules)


def test_a_misspelled_value_of_not_or_of_a_boost_gets_a_warning(caplog):
    listed(shop(), where={"tags": {"not": "adutl"}}, boost=[({"author": "w 0"}, 2)])
    assert 'No item has tags = "adutl". Its values include "adult"' in caplog.text
    assert 'No item has author = "w 0". Its values include "w0"' in caplog.text


def test_a_file_of_format_1_refuses_only_the_rules_that_it_lacks_the_data_for(tmp_path):
    dz.load(Path(__file__).parents[1] / "formats" / "v1" / "auto.dz").save(tmp_path / "m.dz")
    rec = dz.load(tmp_path / "m.dz")
    for rules in ({"where": {"published": {"min": "2020-01-01"}}}, {"max_per": {"author": 1}}):
        with pytest.raises(dz.InputError, match="Fit the model again"):
            listed(rec, **rules)
    own = listed(rec, where={"author": "desk-1"})
    others = listed(rec, where={"author": {"not": "desk-1"}}, diversity=0.3)
    assert own
    assert sorted(own + others) == sorted(listed(rec))
    assert listed(rec, 1, boost=[({"author": "desk-1"}, 1000)]) == own[:1]


def test_the_command_line_takes_the_same_rules(run):
    rec = fitted_shop("ratings")
    rec.save("m.dz")
    expected = listed(
        rec,
        8,
        where={"price": {"min": 5, "max": 30}, "tags": {"in": ["red", "blue"], "not": ["adult"]}},
        max_per={"author": 2},
        diversity=0.3,
        boost=[({"author": ["w3", "w4"]}, 4), ({"price": {"max": 9}}, 0.5)],
    )
    wheres = [f"--where={rule}" for rule in ("price>=5", "price<=30", "tags=red|blue", "tags!=adult")]
    boosts = ["--boost=author=w3|w4:4", "--boost=price<=9:0.5"]
    result = run("recommend", "m.dz", "--user=u1", "-k8", *wheres, "--max-per=author=2", "--diversity=.3", *boosts)
    assert pl.read_csv(io.StringIO(result.out))["item"].to_list() == expected
    assert "COLUMN>=" in run("recommend", "m.dz", "--where=price>5").err
    assert "write tags=A|B" in run("recommend", "m.dz", "--where=tags=red", "--where=tags=blue").err
    assert "two rules that start price<=" in run("recommend", "m.dz", "--where=price<=5", "--where=price<=9").err
    assert "RULE:FACTOR" in run("recommend", "m.dz", "--boost=author=w3").err
