"""The inputs of a functional regression as plain data, and back."""

import zlib

import numpy as np
import pandas as pd

from bayesift.data.curves.adjustment import Adjustment
from bayesift.data.curves.predictors import Predictors
from bayesift.data.record import Record
from bayesift.data.tables.design import Design
from bayesift.data.tables.factors import Factor
from bayesift.models.functional.settings import Settings


def describe(data: Predictors, y: pd.Series, settings: Settings) -> Record:
    """A record of the data and the settings."""
    meta = {
        "response": y.name,
        "curves": list(data.curves),
        "design": data.design and data.design.to_dict(),
        "by": data.by and {"label": data.by.label, "levels": data.levels},
        "settings": settings.to_dict(),
        "n_dropped": data.n_dropped,
        "adjustment": data.adjustment and data.adjustment.to_dict(),
    }
    arrays = {"y": y.to_numpy(), "covariates": data.covariates, "codes": data.codes}
    record = Record("functional", meta, arrays)
    record.put_rows(data.rows)
    for c, curves in enumerate(data.curves.values()):
        record.put_curves(curves, f"curves.{c}")
    return record


def inputs_from(record: Record) -> tuple[Predictors, pd.Series, Settings]:
    """Undo :func:`describe`."""
    meta, arrays = record.meta, record.arrays
    curves = {name: record.get_curves(f"curves.{c}") for c, name in enumerate(meta["curves"])}
    by = None
    if meta["by"]:
        levels = tuple(meta["by"]["levels"])
        by = Factor(meta["by"]["label"], {"column": "by"}, levels, levels[0])
    design = meta["design"] and Design.from_dict(meta["design"])
    index, rows = curves[meta["curves"][0]].index, record.get_rows()
    scalars = design, arrays["covariates"], by, arrays["codes"]
    adjustment = Adjustment.from_dict(meta["adjustment"]) if meta["adjustment"] else None
    data = Predictors(curves, *scalars, index, rows, meta["n_dropped"], adjustment)
    y = pd.Series(arrays["y"], index, name=meta["response"])
    return data, y, Settings.from_dict(meta["settings"])


def checksum(record: Record) -> int:
    """A number that changes with the record's predictors, which set the scale of the prior."""
    names = [*(f"curves.{c}" for c in range(len(record.meta["curves"]))), "covariates", "codes"]
    arrays = (np.ascontiguousarray(record.arrays[name], float) for name in names)
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))
