import contextlib
import os
import shutil

import pytest

import dayzero as dz
from tests.live.servers import Postgres, postgres_folder


@pytest.fixture(scope="session")
def needs():
    """Skip a test whose program is missing. In CI that is a failure."""

    def need(found, program):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
        return found

    return need


@pytest.fixture(scope="session")
def postgres(needs):
    needs(postgres_folder(), "PostgreSQL")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else str(tmp_path / "log.db")
    )


@pytest.fixture(scope="session")
def saved(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "feed.dz"
    fitted().save(path)
    return path


@pytest.fixture
def model(saved, tmp_path):
    return shutil.copy(saved, tmp_path / "feed.dz")


@pytest.fixture
def replica(model, store):
    """Opens another recommender on the same store."""
    with contextlib.ExitStack() as opened:
        yield lambda path=model, **settings: opened.enter_context(dz.load(path, store=store, **settings))
