"""Reasons come in a useful order, and what they state is true."""

import re

import polars as pl
import pytest

import dayzero as dz
from tests.contract.cases import CASES, ITEMS

AUTO = {case.kind: case for case in CASES if case.spec.name == "auto"}


def explained(rec):
    for user in ("u1", "u2", "u3"):
        for item in rec.recommend(user, 3)["item"]:
            yield user, item, rec.explain(user, item)


@pytest.mark.parametrize("kind", AUTO)
def test_a_recommendation_leads_with_a_reason_for_it_that_is_about_the_item(kind):
    for _, _, reasons in explained(AUTO[kind].fitted()):
        assert reasons["effect"][0] > 0
        assert not re.match(r"the usual rating|how this user rates|this user liked \d", reasons["reason"][0])


def test_the_counts_and_shared_categories_of_impressions_are_true():
    case = AUTO["impressions"]
    rec = case.fitted()
    authors = dict(ITEMS["item", "author"].rows())
    checked = set()
    for user, item, reasons in explained(rec):
        for reason, past, _, _ in reasons.rows():
            if found := re.fullmatch(r"liked in (\d+) of (\d+) impressions?", reason):
                labels = case.log.past.filter(item=item)["label"]
                assert found.groups() == (str(labels.sum()), str(len(labels)))
                checked.add("record")
            if found := re.match(r"shares a category with (\d+) of the (\d+) .* (liked|skipped) lately", reason):
                history = rec.history(user).filter(label=float(found[3] == "liked"))["item"]
                sharing = [each for each in history if authors[each] == authors[item]]
                assert (len(sharing), len(history)) == (int(found[1]), int(found[2]))
                assert past in sharing
                checked.add("category")
    assert checked == {"record", "category"}


def test_ratings_name_the_past_rating_that_mattered_and_still_add_up():
    likes = {"even": ("x1", "x2", "x3"), "odd": ("y1", "y2", "y3")}
    rows = [
        {"user": f"{camp}{number}", "item": item, "rating": 5 if item in liked else 1}
        for camp, liked in likes.items()
        for number in range(40)
        for item in (*likes["even"], *likes["odd"])
    ]
    rec = dz.fit(rows, model="factors", sweeps=20)
    rec.observe([{"user": "ana", "item": "x1", "rating": 5}, {"user": "ana", "item": "y1", "rating": 2}])
    for item, sign in (("x2", 1), ("y2", -1)):
        reasons = rec.explain("ana", item)
        named = reasons.drop_nulls("item").sort("item")
        assert named["reason", "item"].rows() == [("this user gave 5 to", "x1"), ("this user gave 2 to", "y1")]
        assert named.select(pl.col("effect").sign() == sign).to_series().all()
        assert reasons["effect"].sum() == pytest.approx(rec.rank("ana", [item])["score"][0], abs=1e-5)
