from tests.live.servers import Postgres, Server, postgres_folder, wait_for  # noqa: F401
