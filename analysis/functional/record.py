"""A functional fit as plain data: its inputs, its settings and its draws."""

from dataclasses import asdict

import pandas as pd

from bayesift.analysis.functional.posterior import Posterior
from bayesift.analysis.sampling import SamplerOptions
from bayesift.data.curves.predictors import Predictors
from bayesift.data.record import Record
from bayesift.data.tables.design import Design
from bayesift.data.tables.factors import Factor
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.settings import Settings


def pack(
    data: Predictors,
    y: pd.Series,
    settings: Settings,
    posterior: Posterior,
    options: SamplerOptions | None,
) -> Record:
    """Everything that a fit is made from."""
    meta = {
        "response": y.name,
        "curves": list(data.curves),
        "design": data.design and data.design.to_dict(),
        "by": data.by and {"label": data.by.label, "levels": data.levels},
        "settings": settings.to_dict(),
        "options": options and asdict(options),
        "n_dropped": data.n_dropped,
        "draws": list(posterior.draws),
    }
    arrays = {"y": y.to_numpy(), "covariates": data.covariates, "codes": data.codes}
    arrays |= {f"draws.{role}": values for role, values in posterior.draws.items()}
    record = Record("functional", meta, arrays)
    record.put_rows(data.rows)
    for c, curves in enumerate(data.curves.values()):
        record.put_curves(curves, f"curves.{c}")
    return record


def unpack(
    record: Record,
) -> tuple[Predictors, pd.Series, Settings, Posterior, SamplerOptions | None]:
    """Undo ``pack``."""
    meta, arrays = record.meta, record.arrays
    curves = {name: record.get_curves(f"curves.{c}") for c, name in enumerate(meta["curves"])}
    by = None
    if meta["by"]:
        levels = tuple(meta["by"]["levels"])
        by = Factor(meta["by"]["label"], {"column": "by"}, levels, levels[0])
    design = meta["design"] and Design.from_dict(meta["design"])
    index = curves[meta["curves"][0]].index
    data = Predictors(
        curves,
        design,
        arrays["covariates"],
        by,
        arrays["codes"],
        index,
        record.get_rows(),
        meta.get("n_dropped", 0),
    )
    settings = Settings.from_dict(meta["settings"])
    draws = {role: arrays[f"draws.{role}"] for role in meta["draws"]}
    posterior = Posterior(make_layout(data, arrays["y"], settings), draws)
    chains, length = draws["intercept"].shape
    # Format 1 kept no options.
    stored = meta.get("options", {"chains": chains, "draws": length, "random_seed": 0})
    y = pd.Series(arrays["y"], index, name=meta["response"])
    return data, y, settings, posterior, stored and SamplerOptions(**stored)
