"""The HTTP service: a thin layer over a durable recommender."""
