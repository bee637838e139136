from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import dayzero as dz
from dayzero.data import features as features_module
from dayzero.data.entities import read_entities
from dayzero.data.features import Features
from dayzero.data.options import DataOptions


def table(**columns):
    rows = len(next(iter(columns.values())))
    return read_entities({"item": [f"i{n:05}" for n in range(rows)], **columns}, "item", DataOptions()).features


def tokens_of(features, **columns):
    return [set(row) - {0} for row in features.encode(table(**columns)).key.tolist()]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("title", ["A tale of two", "Another long story"], "text"),
        ("title", ["今天的足球比赛", "股票市场新闻"], "text"),
        ("colour", ["red", "blue"], "category"),
        ("city", ["New York", "San Jose"] * 4, "category"),
        ("author_id", [17, 23], "category"),
        ("code", ["007", "120"], "category"),
        ("price", ["9,99", "10", "n/a"], "number"),
        ("kinds", ["news|sport", "news"], "tags"),
        ("tag", ["20,43", "39"], "tags"),
        ("kinds", ["{news,sport}", "{}"], "tags"),
        ("embedding", ["{0.1,0.2}", "{1.0,-4.5}"], "vector"),
        ("raw", ['{"a":1}', '{"a":2}'], "category"),
        ("released", ["2020-01-31", "2021-05-01"], "time"),
        ("embedding", ["[0.1, 2e-3]", "[1.0, -4.5]"], "vector"),
    ],
)
def test_kinds_are_inferred(name, values, kind):
    assert Features.fit(table(**{name: values}))[0].kinds() == {name: kind}


def test_tags_are_whole_however_they_are_written():
    features, _ = Features.fit(table(tags=["news", "sport"]))
    news, sport, *both = tokens_of(features, tags=["news", "sport", "news|sport", "Sport, News", "['news', 'sport']"])
    assert len(news) == len(sport) == 1
    assert both == tokens_of(features, tags=[["sport", "news"]]) * 3 == [news | sport] * 3


def test_columns_never_share_tokens():
    features, _ = Features.fit(table(a=[True, False], b=[True, False]))
    assert len(tokens_of(features, a=[True], b=[True])[0]) == 2
    assert tokens_of(features, a=["true"], b=["False"]) == tokens_of(features, a=[True], b=[False])


def test_number_spellings_agree_or_are_refused():
    features, expected = Features.fit(table(price=[9.99, 1234.5]))
    for spelled in (["9,99", "1.234,5"], ["$9.99", "1,234.50"]):
        assert_array_equal(features.encode(table(price=spelled)).weight, expected.weight)
    with pytest.raises(dz.InputError, match="decimal comma or a thousands separator"):
        features.encode(table(price=["1,234"]))


def test_a_vector_of_the_wrong_length_names_its_item():
    features, _ = Features.fit(table(v=[[1.0, 2.0], [2.0, 1.0]]))
    with pytest.raises(dz.InputError, match=r'item "i00001".*vector of 2'):
        features.encode(table(v=[[1.0, 2.0], [1.0]]))


def test_extreme_values_give_finite_tokens():
    odd = [1e30, float("inf"), float("nan"), None, -1e308, 1.0]
    _, tokens = Features.fit(table(n=odd, same=[1] * 6, v=[[x, 1.0] for x in odd]))
    assert np.isfinite(tokens.weight).all()


def test_the_vocabulary_is_bounded(monkeypatch):
    monkeypatch.setattr(features_module, "VOCABULARY_LIMIT", 100)
    features, tokens = Features.fit(table(author=[f"a{n // 2}" for n in range(5000)] + ["busy"] * 9))
    assert len(features.vocabulary) == 101
    assert tokens.index[-1, 0] > 0
    assert len(np.unique(tokens.key)) == 2501


def test_an_item_listed_twice():
    assert read_entities({"item": ["b", "a", "b"], "x": [1, 2, 1]}, "item", DataOptions()).ids.to_list() == ["a", "b"]
    with pytest.raises(dz.InputError, match='row 3: item "b" is listed twice'):
        read_entities({"item": ["b", "a", "b"], "x": [1, 2, 3]}, "item", DataOptions())


def test_lifetime_totals_are_left_out_and_honest_predictors_stay():
    feed = dz.simulate(20_000, items=300)
    totals = (
        feed.events.with_columns(feed.truth)
        .group_by("item")
        .agg(views=pl.len(), hearts=pl.col("label").sum(), critic=pl.col("truth").mean())
    )
    items, until = feed.items.join(totals, on="item"), feed.events["time"][16_000]
    metadata = dz.fit(feed.events, items=items, model="popular", until=until).describe()
    assert set(metadata["left_out"]) == {"views", "hearts"}
    assert set(metadata["features"]["item"]) == {"title", "author", "minutes", "critic"}
    forced = dz.fit(feed.events, items=items, model="popular", kinds={"views": "number"}).describe()
    assert "views" in forced["features"]["item"]


def test_a_stray_word_among_numbers_is_named_and_accountants_negatives_are_read():
    with pytest.raises(dz.InputError, match=r'row 4 .* price "about 5" is not a number.*--kind price=category'):
        Features.fit(table(price=["1", "2,5", "3", "about 5"]))
    (column,) = Features.fit(table(price=["(3.5)", "2-", "\u22121", "\uff14", "#DIV/0!"]))[0].columns
    assert column.knots == [-3.5, -2, -1, 4]


def test_a_record_where_text_belongs_is_refused():
    features, _ = Features.fit(table(title=["A tale of two", "Another long story"]))
    with pytest.raises(dz.InputError, match="nested too deeply"):
        features.encode(table(title=[{"en": "A tale"}]))


def test_postgresql_arrays_are_tags():
    features, _ = Features.fit(table(kinds=["{news,sport}", "{}"]))
    arrays = tokens_of(features, kinds=["{news,sport}", '{"sci-fi, old",NULL,news}', "{}"])
    assert arrays == tokens_of(features, kinds=[["news", "sport"], ["sci-fi, old", "news"], []])
    assert [len(each) for each in arrays] == [2, 2, 0]


@pytest.mark.parametrize(
    "columns",
    [
        {"item": ["a", "b", "Total"], "price": [1, 2, 3]},
        {"name": ["Ant", "Bee", "Grand total:"], "item": [1, 2, 3]},
    ],
)
def test_a_last_row_of_totals_is_refused(columns):
    with pytest.raises(dz.InputError, match=r"row 3: .* looks like a row of totals"):
        read_entities(columns, "item", DataOptions())
    assert len(read_entities(pl.DataFrame(columns).reverse(), "item", DataOptions()).ids) == 3


def test_a_lenient_table_loses_only_its_bad_cells(caplog):
    prices = ["1", "2", "3", "4"]
    vectors = ["[0.5, 1]", "[1.5, 2]", "[2.5, 0]", "[0.1, 3]"]
    bad = replace(table(price=[*prices, "ask"], v=[*vectors, "[0.5]"]), lenient=True)
    expected_features, expected = Features.fit(table(price=[*prices, None], v=[*vectors, None]))
    features, tokens = Features.fit(bad)
    assert features.columns == expected_features.columns
    assert_array_equal(tokens.weight, expected.weight)
    assert_array_equal(features.encode(bad).weight, expected.weight)
    assert 'item "i00004"): price "ask" is not a number' in caplog.text
