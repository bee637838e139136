"""Times are whole microseconds since 1970, UTC."""

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

NEVER = -(2**62)
"""A time before all others, which subtracting cannot overflow."""
