"""A functional fit as plain data: its inputs, its settings and its draws."""

from dataclasses import asdict

import pandas as pd

from bayesift.analysis.storage.migrations import upgraded
from bayesift.data.curves.predictors import Predictors
from bayesift.data.curves.replicates import AveragedScans
from bayesift.data.record import Record
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.functional.posterior import Posterior
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.description import describe, inputs_from
from bayesift.models.functional.settings import Settings


def pack(
    data: Predictors,
    y: pd.Series,
    settings: Settings,
    posterior: Posterior,
    options: SamplerOptions | None,
) -> Record:
    """A functional fit as a record: its data, settings, draws and sampler options."""
    record = describe(data, y, settings)
    record.meta |= {"options": options and asdict(options), "draws": list(posterior.draws)}
    record.arrays |= {f"draws.{role}": values for role, values in posterior.draws.items()}
    if isinstance(data, AveragedScans):
        record.arrays |= {f"scans.{c}": data.scans[name] for c, name in enumerate(data.curves)}
    return record


def unpack(
    record: Record,
) -> tuple[Predictors, pd.Series, Settings, Posterior, SamplerOptions | None]:
    """Undo ``pack``, for a record of any format."""
    record = upgraded(record)
    meta, arrays = record.meta, record.arrays
    data, y, settings = inputs_from(record)
    if "scans.0" in arrays:
        scans = {name: arrays[f"scans.{c}"] for c, name in enumerate(data.curves)}
        data = AveragedScans(**vars(data), scans=scans)
    draws = {role: arrays[f"draws.{role}"] for role in meta["draws"]}
    posterior = Posterior(make_layout(data, arrays["y"], settings), draws)
    options = meta["options"] and SamplerOptions(**meta["options"])
    return data, y, settings, posterior, options
