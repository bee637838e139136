import numpy as np
import pytest
from scipy.special import logit

import dayzero as dz


@pytest.mark.parametrize("user", ["u1", "u2", "stranger"])
def test_lwas_parts_sum_to_the_logit(user, fitted):
    rec = fitted("lwa")
    reasons = rec.explain(user, "a190")
    assert reasons["effect"].sum() == pytest.approx(logit(rec.rank(user, ["a190"])["score"][0]), abs=1e-5)
    assert sorted(reasons["item"].drop_nulls()) == sorted(rec.history(user)["item"])


def test_leaving_out_the_top_past_event_moves_nlba_as_claimed(feed):
    rec = dz.fit(feed.past, items=feed.items, model="nlba", ctr=False, epochs=2)
    events = [{"user": "all", "item": f"a{n}", "label": n % 2} for n in range(20, 28)]
    rec.observe(events)
    _, top, _, effect = rec.explain("all", "a190").row(0)
    rec.observe([event | {"user": "less"} for event in events if event["item"] != top])
    whole, less = (logit(rec.rank(user, ["a190"])["score"][0]) for user in ("all", "less"))
    assert whole - less == pytest.approx(effect, abs=1e-5)


@pytest.mark.parametrize("label", [0, 1])
def test_auto_states_a_planted_record_and_its_effect_matches_the_scores(label):
    feed = dz.simulate(20_000, users=100, items=400)
    rec = dz.fit(feed.events, items=feed.items, epochs=3)
    rec.add_items({"item": ["hit", "twin"], "title": ["Inside the new night train"] * 2})
    rec.observe([{"user": f"u{n}", "item": "hit", "label": label} for n in range(1, 25)])
    hit, twin = (dict(rec.explain("stranger", item)["reason", "effect"].rows()) for item in ("hit", "twin"))
    record = f"liked in {24 * label} of 24 impressions"
    assert np.sign(hit[record]) == 2 * label - 1
    assert abs(hit[record]) > 0.5
    moved = np.diff([logit(rec.rank("stranger", [item])["score"][0]) for item in ("twin", "hit")])[0]
    claimed = hit[record] + hit["first seen a moment ago, and last shown a moment ago"]
    assert claimed - twin["nobody has reacted to it yet"] - twin["new"] == pytest.approx(moved, rel=0.25)
