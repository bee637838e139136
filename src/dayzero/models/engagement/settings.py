"""Settings of the engagement models."""

from typing import Literal

from pydantic import Field

from dayzero.base.settings import Duration, Settings


class EngagementSettings(Settings):
    history: int = Field(32, ge=1, le=512)
    """k: the most likes, and the most skips, in a user's history."""
    sampling: Literal["recent", "uniform"] = "recent"
    """Whether the history is the latest k events of each class or a uniform sample."""
    window: Duration | None = None
    """Events older than this leave the history."""
    classes: Literal["both", "likes", "skips"] = "both"
    """Which classes the history holds."""
    mean: Literal["weighted", "plain"] = "weighted"
    """G: a mean with learned weights by recency, or the plain mean."""
    ctr: bool = True
    """Give the paper's models and `mf` the user's true engagement rate."""
    width: int = Field(32, ge=2, le=1024)
    """The size of F(t)."""
    depth: int | None = Field(None, ge=1, le=16)
    """Layers in F. By default 2, but 1 for `mf` and 5 for `mf-deep`."""
    hidden: int = Field(32, ge=2, le=1024)
    """Units in each hidden layer of the head. In `auto`, layers after the first have half as many."""
    layers: int = Field(2, ge=1, le=8)
    """H: hidden layers in the head."""
    members: int = Field(1, ge=1, le=16)
    """Heads that `auto` trains side by side and averages."""

    epochs: float = Field(8, gt=0)
    """The most passes over the training rows. Training usually stops earlier."""
    patience: int = Field(2, ge=1)
    """Stop after this many checks without a better validation loss."""
    learning_rate: float = Field(0.005, gt=0)
    """AdamW's step size."""
    weight_decay: float = Field(0.3, ge=0)
    """AdamW's weight decay."""
    token_decay: float = Field(2.0, ge=0)
    """The same for the weights of items' tokens."""
    token_dropout: float = Field(0.3, ge=0, lt=1)
    """The share of an item's tokens that is hidden at each training step."""
    batch: int | None = Field(None, ge=1)
    """Rows in a step, for each worker. By default from 2,048 to 16,384, by the log's size. Small logs use fewer."""
    block: int = Field(32, ge=1)
    """Consecutive rows of one user that stay together in a batch. 1 shuffles single rows."""
    keep_skips: float = Field(1, gt=0, le=1)
    """The share of skips to train on. State still sees them all, and probabilities stay calibrated."""
    negatives: int = Field(12, ge=1, le=200)
    """With likes only: live items sampled against each like."""
    memory_slots: int | None = Field(None, ge=4, le=2**31)
    """Slots of 16 bytes in `auto`'s user-by-token table. By default sized from the log."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds every random choice."""
