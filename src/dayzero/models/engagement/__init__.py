"""Engagement models: the chance that a user likes an item."""
