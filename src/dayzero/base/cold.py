"""When an item counts as cold. Models, lists and reports all draw the line here."""

COLD_BELOW = 5
"""An item with fewer events than this is cold: it may be explored, and it counts in the figures for new items."""
