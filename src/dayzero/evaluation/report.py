"""What `evaluate` returns."""

import io
import math
from typing import Any

from rich.console import Console, RenderableType

from dayzero.base.files import PathLike, replacing
from dayzero.evaluation import page, terminal
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.results import Results


class Report(Results):
    """The results of `evaluate`. It prints as tables, and a notebook shows it as HTML.

    Attributes:
        verdict: How the first model compares with the best baseline, in a sentence or two.
        protocol: How the rows were split and scored, in words.
        metrics: By model and then by metric, a `value` with the `low` and `high` ends of its 95% interval.
        baselines: Which of the models are baselines.
        slices: The headline metric by model and group of rows.
        calibration: The predicted and the observed mean in each tenth of each model's predictions.
        predictions: `user`, `item`, `time` and the first model's `prediction` for the test rows.
        data: What was understood of the data.
        models: Each model's settings, and how its training went.
        item_map: The most shown items on a plane, by the first model's embeddings.

    Example:
        >>> report = dz.evaluate(feed.events, models=["popular"])
        >>> auroc, low, high = report.metrics["popular"]["auroc"]
        >>> low < auroc < high
        True
    """

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON.

        Returns:
            All attributes but `predictions` and `item_map`. A figure that the rows cannot give is None.

        Example:
            >>> report = dz.evaluate(feed.events, models=["popular"])
            >>> list(report.to_dict()["metrics"]["popular"]["auroc"])
            ['value', 'low', 'high']
        """
        metrics = {
            model: {name: _as_json(estimate) for name, estimate in estimates.items()}
            for model, estimates in self.metrics.items()
        }
        return {
            "verdict": self.verdict,
            "protocol": self.protocol,
            "metrics": metrics,
            "baselines": self.baselines,
            "slices": self.slices.fill_nan(None).to_dicts(),
            "calibration": self.calibration.to_dicts(),
            "data": self.data,
            "models": self.models,
        }

    def save_html(self, path: PathLike) -> None:
        """Write one page, with charts, that needs no other file. It takes the `plot` extra.

        Args:
            path: The file to write.

        Example:
            >>> dz.evaluate(feed.events, models=["popular"]).save_html("report.html")
        """
        with replacing(path) as draft:
            draft.write_text(page.whole_page(self), "utf-8")

    def for_terminal(self, slices: bool = False) -> RenderableType:
        """The verdict and the tables, as `print(report)` shows them.

        Args:
            slices: Also give the headline metric for each group of items and users.

        Returns:
            Something for `rich.print`.

        Example:
            >>> import rich
            >>> report = dz.evaluate(feed.events, models=["popular"])
            >>> rich.print(report.for_terminal(slices=True))  # doctest: +ELLIPSIS
            popular ...AUROC by item's age...
        """
        return terminal.render(self, slices)

    def __rich__(self) -> RenderableType:
        return self.for_terminal()

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=120, force_jupyter=False).print(self)
        return text.getvalue()

    def _repr_html_(self) -> str:
        return page.notebook_cell(self)


def _as_json(estimate: Estimate) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in estimate._asdict().items()}
