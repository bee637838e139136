"""What each metric is called and means, and which way is better."""

from typing import Any, Literal, NamedTuple

from dayzero.base.cold import COLD_BELOW


class Definition(NamedTuple):
    title: str
    better: Literal["higher", "lower", "nearer 1"]
    meaning: str
    on_new_items: str | None = None
    """The name of the same metric for cold items."""

    def merit(self, value: Any) -> Any:
        """A number or an array on a scale where higher is better."""
        return {"higher": value, "lower": -value, "nearer 1": -abs(value - 1)}[self.better]


_NEW = f"with fewer than {COLD_BELOW} earlier events"

GLOSSARY = {
    "auroc": Definition(
        "AUROC", "higher", "The chance that a like scores above a skip. Guessing gives 0.5.", "cold_auroc"
    ),
    "cold_auroc": Definition("Cold AUROC", "higher", f"AUROC on new items: those {_NEW}."),
    "user_auroc": Definition("Per-user AUROC", "higher", "AUROC within each user's own rows, averaged."),
    "log_loss": Definition("Log loss", "lower", "The error of the predicted chances, in nats."),
    "calibration": Definition("Predicted / observed", "nearer 1", "The mean predicted chance over the like rate."),
    "gain_over_base": Definition("Gain over base, %", "higher", "The gain in AUROC over the model `base`."),
    "lead": Definition("Lead", "higher", "How much better than the baseline in the first metric, user for user."),
    "cold_lead": Definition("Cold lead", "higher", "The same on new items."),
    "rmse": Definition("RMSE", "lower", "The root of the mean squared error of the ratings.", "cold_rmse"),
    "cold_rmse": Definition("Cold RMSE", "lower", f"RMSE on new items: those {_NEW}."),
    "mae": Definition("MAE", "lower", "The mean absolute error of the ratings."),
    "recall@10": Definition(
        "Recall@10", "higher", "How often the list of ten held the item that the user chose next.", "cold_recall@10"
    ),
    "ndcg@10": Definition("nDCG@10", "higher", "The same, with a hit worth 1 in first place and 0.29 in tenth."),
    "cold_recall@10": Definition("Cold recall@10", "higher", f"Recall of new items: those {_NEW}."),
    "new_user_recall@10": Definition("New users' recall@10", "higher", f"Recall for users {_NEW}."),
    "new_user_ndcg@10": Definition("New users' nDCG@10", "higher", f"nDCG for users {_NEW}."),
    "coverage": Definition("Coverage", "higher", "The share of the items on offer that some list held."),
    "recall@10_with_repeats": Definition(
        "Recall@10 with repeats", "higher", "Recall of all actions, by lists that may hold the user's past items."
    ),
    "ndcg@10_with_repeats": Definition("nDCG@10 with repeats", "higher", "nDCG of those lists."),
}
