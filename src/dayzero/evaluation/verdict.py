"""A report's opening sentences: how a model compares with the best baseline."""

from collections.abc import Sequence

import numpy as np

from dayzero.evaluation.glossary import GLOSSARY
from dayzero.evaluation.metrics import Estimate, Metrics


def verdict(
    metrics: dict[str, Metrics], model: str, baselines: Sequence[str], called: str = "the best baseline, {}"
) -> str:
    """Overall, then on new items. A lead counts only if its paired 95% interval excludes 0.

    `called` is a template for the baseline's name.
    """
    measured = [name for name, values in metrics[model].items() if np.isfinite(values[0]) and len(values) > 1]
    if not measured:
        return f"The test rows are too few to judge {model}."
    headline = measured[0]
    rivals = {name: metrics[name] for name in baselines if name != model}
    sentences = [f"{model} {_comparison(headline, metrics[model], rivals, called)}."]

    cold = GLOSSARY[headline].on_new_items
    if cold in measured:
        sentences.append(f"On new items it {_comparison(cold, metrics[model], rivals, called)}.")
    elif cold:
        sentences.append("The test has too few new items to judge it on those.")
    return " ".join(sentences)


def _comparison(metric: str, own: Metrics, baselines: dict[str, Metrics], called: str) -> str:
    definition = GLOSSARY[metric]
    figure = f"{definition.title} {own[metric][0]:.3f}"
    if not baselines:
        return f"has {figure}"
    best = max(baselines, key=lambda name: definition.merit(baselines[name][metric][0]))
    theirs = baselines[best][metric]
    lead = Estimate.of(definition.merit(own[metric]) - definition.merit(theirs))
    if lead.low > 0:
        relation = "beats"
    elif lead.high < 0:
        relation = "loses to"
    else:
        relation = "is within noise of"
    return f"{relation} {called.format(best)}: {figure} against {theirs[0]:.3f}"
