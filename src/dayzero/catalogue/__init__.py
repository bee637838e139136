"""The users and items that a recommender knows: ids, item metadata and seen sets."""
