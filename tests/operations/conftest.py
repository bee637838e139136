from tests.actions.conftest import shop_tables
from tests.live.conftest import model, needs, postgres, replica, saved, store

__all__ = ["model", "needs", "postgres", "replica", "saved", "shop_tables", "store"]
