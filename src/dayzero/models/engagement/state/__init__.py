"""All that was known strictly before a moment, as a fold over the log."""
