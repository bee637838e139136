"""Every setting of the rating models."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dayzero.base.settings import Settings

PAPER: dict[str, Any] = {
    "hidden": 200,
    "passes": 90,
    "user_rate": 0.0025,
    "day_rate": 0.008,
    "frequency_rate": 0.0002,
    "frequency_weight_rate": 1e-5,
    "day_unit_rate": 0.005,
    "day_unit_decay": 0.01,
    "decay": 0.001,
    "shrinkage": 0.0,
    "bias_shrinkage": 0.0,
    "level_sharing": 0.0,
    "averaging": 0.0,
}
"""The constants of Koren's section VI, with what dayzero adds for small data switched off."""


class RatingSettings(Settings):
    """Settings of `auto`, `rbm`, `bellkor`, `factors` and `bias`. Equation numbers are Koren's."""

    seed: int = Field(0, ge=0)
    """Seeds every random draw."""
    threads: int | None = Field(None, ge=1)
    """Threads for training. By default NUMBA_NUM_THREADS, or else every core."""
    preset: Literal["default", "paper"] = "default"
    """`paper` starts from the RBM constants of the report, which suit 100 million ratings."""
    contest: bool = False
    """Netflix Prize rules: frequency counts the whole day, and the RBMs see which pairs will be asked."""

    rank: int = Field(0, ge=0)
    """`factors`: latent factors besides the bias. 0 chooses by size: 15, or 31 from a million ratings."""
    sweeps: int = Field(130, ge=1)
    """`factors`: Gibbs sweeps, burn-in included."""
    ordinal: bool = False
    """`factors`: treat ratings as ordered levels (a probit), not as numbers."""

    equation: int = Field(21, ge=19, le=21)
    """RBM biases: 19 has the item's, 20 adds user and user-day, 21 adds item-frequency."""
    side: Literal["user", "item"] = "user"
    """One machine per user, as in the report, or the transposed machine, one per item."""
    hidden: int = Field(0, ge=0)
    """Hidden units, F. 0 chooses by size: from 48 up to 192 at 100 million ratings."""
    day_units: int = Field(0, ge=0)
    """Day-specific hidden units, G (eq. 22)."""
    conditional: bool = True
    """Whether hidden units see which items were rated, through D."""
    frequency_weights: bool = False
    """Whether weights depend on frequency, as W (1 + C)."""
    passes: int = Field(40, ge=1)
    """Passes over the ratings."""
    steps: int = Field(2, ge=1)
    """The T of contrastive divergence in the last pass. It rises to this from 1."""
    batch: int = Field(0, ge=0)
    """Ratings in a mini-batch, rounded to whole machines. 0 chooses a sixth of them, at most 16,384."""
    rate: float = Field(0.01, gt=0, le=1)
    """Learning rate of W, D and the hidden biases, per rating."""
    item_rate: float = Field(0.04, ge=0, le=1)
    """Learning rate of the item biases."""
    user_rate: float = Field(0.05, ge=0, le=1)
    """Learning rate of the user biases."""
    day_rate: float = Field(0.008, ge=0, le=1)
    """Learning rate of the user-day biases."""
    frequency_rate: float = Field(0.0002, ge=0, le=1)
    """Learning rate of the item-frequency biases."""
    frequency_weight_rate: float = Field(1e-5, ge=0, le=1)
    """Learning rate of C."""
    day_unit_rate: float = Field(0.005, gt=0, le=1)
    """Learning rate of all that belongs to the day-specific units."""
    day_unit_decay: float = Field(0.01, ge=0, le=1)
    """Weight decay of the day-specific units."""
    decay: float = Field(0.003, ge=0, le=1)
    """Weight decay per rating."""
    shrinkage: float = Field(5.0, ge=0)
    """Adds this, over a visible unit's number of ratings, to the decay of its weights."""
    bias_shrinkage: float = Field(1.5, ge=0)
    """The same for the biases of the visible units."""
    level_sharing: float = Field(0.9, ge=0, le=1)
    """How far a rating also moves the biases of nearby levels. 0 treats levels as unordered."""
    averaging: float = Field(0.8, ge=0, lt=1)
    """Predict from a moving average of the weights that keeps this share at each pass."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("preset") == "paper":
            return PAPER | given
        return given

    @model_validator(mode="after")
    def _check_side(self) -> Self:
        if self.day_units and self.is_transposed:
            raise ValueError("day_units belong to a user's days. Set side=user or day_units=0.")
        return self

    @property
    def is_transposed(self) -> bool:
        return self.side == "item"

    def sized(self, ratings: int) -> Self:
        """With the sizes that were left open chosen for this many ratings."""
        growth = min(max(ratings / 1e5, 1), 1000) ** 0.2
        hidden = 16 * round(3 * growth)
        rank = 15 if ratings < 1e6 else 31
        batch = min(ratings // 6 + 1, 2**14)
        return self.but(hidden=self.hidden or hidden, rank=self.rank or rank, batch=self.batch or batch)

    def but(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return self.model_copy(update=changes)
