"""A durable copy of the log, in SQLite or PostgreSQL. State can always be rebuilt from it."""
