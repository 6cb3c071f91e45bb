"""The models that stand for the whole posterior: the median, and the best for prediction."""

from collections.abc import Iterator

import numpy as np

from bayesift.analysis.selection.prediction import points_of
from bayesift.inference.selection.posterior import Posterior

# The search starts from the best of so many probable models, and tries so many probable terms.
_STARTS, _TERMS = 32, 40


def median_model(posterior: Posterior) -> np.ndarray:
    """The terms with inclusion of at least ½, less any that the likelier ones rule out."""
    log_in, problem = posterior.summaries.log_in, posterior.problem
    chosen = np.flatnonzero(log_in >= np.log(0.5) - 1e-9)
    if not problem.allows(chosen):
        order = np.lexsort([np.diff(problem.space.parent_starts), -log_in.round(9)])[: len(chosen)]
        chosen = chosen[:0]
        for term in order:
            if problem.allows(larger := np.union1d(chosen, term)):
                chosen = larger
    return chosen


def predictive_model(posterior: Posterior) -> np.ndarray:
    """The model whose linear predictor on the data is nearest to the average's, by local search."""
    problem, table = posterior.problem, posterior.problem.table
    points = points_of(table)
    average, unit = points.linear(posterior.means), problem.regression.unit[0]
    known: dict[tuple[int, ...], float] = {}

    def distance(model: tuple[int, ...]) -> float:
        if model not in known:
            gap = (points.linear(posterior.model_mode(np.array(model, int))) - average) / unit
            known[model] = float(np.average(gap**2, weights=table.weights))
        return known[model]

    def neighbours(model: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        yield model
        for term in np.argsort(-posterior.summaries.log_in, kind="stable")[:_TERMS]:
            if posterior.knows(other := np.setxor1d(np.array(model, int), term)):
                yield tuple(other.tolist())

    starts = posterior.best(_STARTS if problem.listed is None else len(problem.listed))
    best = min((tuple(model[model >= 0].tolist()) for model in starts), key=distance)
    while problem.listed is None and (better := min(neighbours(best), key=distance)) != best:
        best = better
    return np.array(best, int)
