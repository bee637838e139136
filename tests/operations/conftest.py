from tests.actions.conftest import shop_tables
from tests.live.conftest import model, needs, postgres, replica, saved, store
from tests.live.store.test_format_1 import old_store

__all__ = ["model", "needs", "old_store", "postgres", "replica", "saved", "shop_tables", "store"]
