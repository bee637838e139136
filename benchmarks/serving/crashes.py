"""Kill the server at random moments under write load, and check that no acknowledged event is lost or doubled."""

import argparse
import tempfile
from pathlib import Path

import dayzero as dz
from tests.live.kills import survive
from tests.live.servers import Postgres

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills = parser.parse_args().kills
    feed = dz.simulate(20_000)
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        model = Path(folder, "feed.dz")
        dz.fit(feed.events, items=feed.items).save(model)
        for name, store in (("SQLite", f"{model}.db"), ("PostgreSQL", postgres.new_database())):
            events = survive(model, store, kills)
            print(f"{name}: {kills} kills, {events:,} events, none lost or doubled, equal scores")
