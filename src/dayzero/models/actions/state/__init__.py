"""All that was known strictly before a moment, as a fold over a log of actions."""
