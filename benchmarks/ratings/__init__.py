"""Benchmarks of the rating models."""
