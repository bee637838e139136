"""A model together with its catalogue: what a model file holds, and what queries and changes work on."""

from dayzero.bundle.model_bundle import ModelBundle

__all__ = ["ModelBundle"]
