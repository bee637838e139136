import copy
import functools
import logging
import sys
from types import SimpleNamespace

import pytest

import dayzero as dz
from dayzero import cli

# Whether a test is the one to compile a kernel depends on what ran before it.
logging.getLogger("dayzero.base.kernels").disabled = True


@pytest.fixture(scope="session")
def feed():
    """A small simulated feed, cut in two by time."""
    events, items, _, _ = dz.simulate(4000, users=40, items=200, seed=1)
    return SimpleNamespace(
        events=events, items=items, past=events[:3200], future=events[3200:], cut=events["time"][3200]
    )


@pytest.fixture(scope="session")
def fitted(feed):
    """A fresh copy of a model that was fitted once on the feed's past."""

    @functools.cache
    def fit(model):
        return dz.fit(feed.events, items=feed.items, model=model, until=feed.cut, epochs=1)

    return lambda model="auto": copy.deepcopy(fit(model))


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command line in a scratch folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("dayzero"), "handlers", [])  # put back afterwards

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["dayzero", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return command
