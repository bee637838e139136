"""What the examples in docstrings may use."""

import copy

import pytest

import dayzero as dz


@pytest.fixture(scope="session")
def _example_model():
    feed = dz.simulate(2000)
    return feed, dz.fit(feed.events, items=feed.items, epochs=1)


@pytest.fixture(autouse=True)
def _example_names(request):
    """`dz`, a simulated `feed`, and `rec`, a fresh model of it. The example runs in an empty folder."""
    if isinstance(request.node, pytest.DoctestItem):
        feed, rec = request.getfixturevalue("_example_model")
        request.getfixturevalue("doctest_namespace").update(dz=dz, feed=feed, rec=copy.deepcopy(rec))
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
