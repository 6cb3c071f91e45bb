"""Single models: the most probable ones, the median, and the best for prediction."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesift.analysis.selection.prediction import points_of
from bayesift.data.errors import DataError
from bayesift.inference.selection.posterior import Posterior
from bayesift.inference.selection.tally import log_sum
from bayesift.models.selection.problem import Problem, pad

# The search starts from the best of so many probable models, and tries so many probable terms.
_STARTS, _TERMS = 32, 40
_MOST_TOP = 2**20


def term_names(problem: Problem, model: np.ndarray) -> tuple[str, ...]:
    """The names of a model's candidates and of the forced-in terms, in the design's order."""
    numbers = [*problem.free[model[model >= 0]], *problem.forced]
    return tuple(problem.table.design.terms[i] for i in sorted(numbers))


def top_models(posterior: Posterior, n: int, least: float = 0.0) -> pd.DataFrame:
    """The ``n`` most probable models, with their probabilities, log Bayes factors and R².

    If all are less probable than ``least``, their probabilities may be too high, since the further
    work that finds the total weight of a diffuse posterior is then spared.
    """
    problem = posterior.problem
    if posterior.engine.method != "mcmc" and min(np.log2(n), problem.restricted.log2_count) > 20:
        raise DataError(f"top_models lists at most {_MOST_TOP:,} models. Ask for fewer.")
    models = posterior.best(min(n, _MOST_TOP))
    scores, empty = (
        posterior.scorer.scores(models),
        posterior.scorer.scores(pad([[]])).log_evidence[0],
    )
    log_total = float(posterior.summaries.log_total)
    if np.exp(min(scores.log_weight.max() - log_total, 0)) >= least:
        log_total = posterior.log_total
    # A quadrature's error, or a sampler's, must not leave the probabilities a sum above 1.
    log_total = max(log_total, float(log_sum(scores.log_weight)))
    columns = {
        "terms": [term_names(problem, model) for model in models],
        "probability": np.exp(np.minimum(scores.log_weight - log_total, 0)),
        "log_bf": scores.log_evidence - (empty if np.isfinite(empty) else np.nan),
        "r2": scores.r2,
    }
    if posterior.mixing is not None:
        columns["frequency"] = posterior.sample.frequency(models)
    table = pd.DataFrame(columns)
    if named := problem.named_models:
        terms = {
            name: term_names(problem, np.array(problem.model_of(name, "models"), int))
            for name in named
        }
        names = [", ".join(k for k in terms if terms[k] == held) for held in table["terms"]]
        table.insert(0, "name", names)
    return table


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
