"""The most that one request may hold."""

BODY_BYTES = 16 * 2**20
BRACKETS = 1_000_000
"""Of `[` and `{` in a body. Three bytes of JSON can be an empty list, which takes seventy in memory."""
BATCH = 10_000
CANDIDATES = 10_000
RESULTS = 1000
TEXT_CHARACTERS = 100_000
LIST_LENGTH = 8192
COLUMNS = 200
"""Of a row, and of all the rows of a batch together, as they become one table."""
NAME_CHARACTERS = 256
"""Of an id, or of a column's whole name."""
DEPTH = 8
"""Of objects within an item or a user."""
