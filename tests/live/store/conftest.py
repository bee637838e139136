import itertools

import pytest

import dayzero as dz
from dayzero.store import upkeep


@pytest.fixture(autouse=True)
def _quick_upkeep(monkeypatch):
    monkeypatch.setattr(upkeep, "POLL_SECONDS", 0.02)


@pytest.fixture
def refit(tmp_path):
    """Fits the quickest model, and gives its file."""
    numbers = itertools.count()

    def fit(events=None, model="popular", **options):
        path = tmp_path / f"refit-{next(numbers)}.dz"
        dz.fit(events, model=model, **options).save(path)
        return path

    return fit
