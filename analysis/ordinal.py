"""Forecasts of ordered classes, and the probability of each class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesift.analysis.forecast import Forecast
from bayesift.analysis.responses import Cases, IndependentResponses, Responses
from bayesift.data.errors import DataError
from bayesift.models.families import Ordinal
from bayesift.models.families.ordinal import class_numbers


@dataclass(frozen=True, eq=False)
class ClassForecast(Forecast):
    """A mean is that of the classes' scores, and so depends on the cut points as well as on η."""

    family: Ordinal

    def mean_draws(self) -> np.ndarray:
        scores = self.family.scores(np.arange(len(self.family.classes)))
        chances = zip(scores, class_chances(self), strict=True)
        return sum((score * chance for score, chance in chances), np.zeros(1))

    def mean(self) -> np.ndarray:
        return self.mean_draws().mean(axis=1)

    def mean_quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.quantile(self.mean_draws(), levels, axis=1).T

    def quantiles(self, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        upto = np.cumsum([chance.mean(axis=1) for chance in class_chances(self)], axis=0)
        return self.family.scores((upto[:-1, :, None] < levels).sum(axis=0))

    def working(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, upto = (tail[:, 0] for tail in self.tails(y))
        cubes = sum(chance[:, 0] ** 3 for chance in class_chances(self))
        information = np.maximum((1 - cubes) / 3, 1e-12)
        return (below + upto - 1) / information, information


class ClassResponses(IndependentResponses):
    forecast_type: type[Forecast] = ClassForecast


def class_chances(forecast: Forecast) -> Iterator[np.ndarray]:
    """Each class's probability in turn, (rows, draws), for two classes or for ordered ones."""
    family, below = forecast.family, np.zeros(1)
    for code in range(len(family.classes) if isinstance(family, Ordinal) else 2):
        upto = family.cdf(code, 1.0, forecast.eta, forecast.parameters, 1.0)
        yield upto - below
        below = upto


def class_table(responses: Responses, cases: Cases) -> pd.DataFrame:
    """See ``Fit.predict_proba``."""
    family, classes = responses.family, responses.observations.cases.rows.classes or ()
    if not (family.is_ordinal or (family.is_binary and family.has_intercept)):
        raise DataError(
            f"predict_proba is for an ordinal or a bernoulli fit, and this one is {family.name}. "
            "Use predict."
        )
    parts = [
        np.column_stack([chance.mean(axis=1) for chance in class_chances(forecast)])
        for forecast in responses.forecasts(cases)
    ]
    labels = classes if class_numbers(classes) is None else pd.to_numeric(list(classes))
    columns = pd.Index(labels, name=responses.observations.name)
    return pd.DataFrame(np.concatenate(parts), cases.index, columns)
