"""Settings of the model for logs of actions."""

from pydantic import Field

from dayzero.base.settings import Settings


class ActionSettings(Settings):
    history: int = Field(96, ge=1, le=1024)
    """The most distinct items in a user's history."""
    neighbours: int = Field(96, ge=16, le=4096, multiple_of=16)
    """The most neighbours that an item keeps, at 16 bytes each."""
    queries: int = Field(50_000, ge=100, le=2_000_000)
    """About how many of the log's actions the ranker learns from. State learns from them all."""
    negatives: int = Field(40, ge=1, le=400)
    """The most other candidates that each of those actions is set against."""
    hidden: int = Field(64, ge=2, le=1024)
    """Units in the ranker's first layer. The second has half as many."""
    epochs: float = Field(5, gt=0)
    """The most passes over the queries. Training may stop earlier."""
    patience: int = Field(2, ge=1)
    """Stop after this many checks without a better validation loss."""
    learning_rate: float = Field(0.008, gt=0)
    """AdamW's step size."""
    weight_decay: float = Field(0.05, ge=0)
    """AdamW's weight decay."""
    batch: int = Field(128, ge=1)
    """Queries in a step, for each worker."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds every random choice."""
