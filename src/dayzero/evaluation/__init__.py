"""Honest measures of a model: splits, metrics, reports and tuning."""
