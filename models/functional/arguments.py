"""The arguments that ``bayesift.functional`` and ``add_histogram`` share, checked."""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayesift.data.curves.inputs import make_predictors, per_curve
from bayesift.data.curves.predictors import Predictors
from bayesift.data.curves.preprocessing import is_auto
from bayesift.data.curves.replicates import average_replicates
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.data.tables.roles import ARGUMENTS
from bayesift.models.families import Family, choose_family
from bayesift.models.functional.corrections import choose_corrections
from bayesift.models.functional.priors import NIG
from bayesift.models.functional.settings import Settings, make_settings
from bayesift.models.noise import Noise, with_noise

_OF_THE_DATA = ("covariates", "by", "dropna", "impute", "auxiliary", "preprocess", *ARGUMENTS)


def read_arguments(
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    family: str | Family = "auto",
    noise: Noise | None = None,
    **choices: Any,
) -> tuple[Predictors, pd.Series, Settings]:
    """Return the predictors, the response as its family reads it, and the settings."""
    given = {name: choices.pop(name) for name in _OF_THE_DATA if name in choices}
    if noise is not None and given.get("groups") is None:
        # The caller has said how the rows are related, so none are grouped or averaged unasked.
        given["groups"] = False

    def is_gaussian(values: pd.Series, rows: Rows) -> bool:
        chosen = choose_family(family, values.to_numpy(), rows, str(values.name))
        return chosen.family.is_gaussian

    data, response = make_predictors(X, y, grid, is_gaussian=is_gaussian, **given)
    if given.get("groups") is not False:
        data, response = average_replicates(data, response)
    coded = choose_family(family, response.to_numpy(), data.rows, str(response.name))
    data = replace(data, rows=with_noise(coded.rows, noise))
    published = isinstance(choices.get("prior"), NIG) or choices.get("sampler") == "gibbs"
    if published and data.rows.grouped_by_curves:
        raise DataError(
            "Some rows have identical curves, so they are not independent, and the published prior "
            "and sampler take independent rows. Leave prior and sampler at their defaults, or pass "
            "groups=False if the rows are independent after all."
        )
    asked = per_curve(given.get("preprocess"), list(data.curves), "preprocess")
    automatic = [name for name, preprocess in asked.items() if is_auto(preprocess)]
    data = choose_corrections(data, coded.y, coded.family, automatic)
    settings = make_settings(data, family=coded.family, **choices)
    return data, pd.Series(coded.y, response.index, name=response.name), settings
