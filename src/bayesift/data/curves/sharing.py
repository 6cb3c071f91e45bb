"""Rows that share their curves, such as the birds of one year, are one group."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesift.data.curves.grid import Curves
from bayesift.data.errors import DataError
from bayesift.data.response import is_copied
from bayesift.data.rows import NEW, Grouping, Rows

# Up to this share of the rows may be plain copies of others and still count as independent.
_FEW_COPIES = 0.2


def group_by_curves(rows: Rows, curves: Mapping[str, Curves], y: np.ndarray) -> Rows:
    """Add the grouping by identical curves, if any are. A level is named after its first row."""
    codes, seen = pd.factorize(_fingerprints(curves))
    repeats = len(y) - len(seen)
    if repeats == 0:
        return rows
    first = np.unique(codes, return_index=True)[1]
    # Copies say nothing of the noise within a group: they would put its correlation at 1.
    if len(np.unique(y)) > 2 and is_copied(y, codes):
        found = f"{repeats:,} of the {len(y):,} rows repeat the curve and the response of another."
        if repeats > _FEW_COPIES * len(y):
            raise DataError(
                f"{found} Keep one of each, or pass groups=False if they are separate observations."
            )
        return rows.noting(f"{found} If they are copies, remove them.")
    names = next(iter(curves.values())).index[first].to_flat_index()
    levels = (names if names.is_unique else pd.Index(first)).rename("curve")
    rows = replace(
        rows,
        groups=(Grouping("curve", levels, codes.astype(np.int64)),),
        recipe={**rows.recipe, "grouped_by_curves": True},
    )
    return rows.noting(
        f"The {len(y):,} rows have {len(seen):,} distinct curves, and rows with identical curves "
        "are one group. groups=False treats them as independent."
    )


def match_curves(
    grouping: Grouping, known: Mapping[str, Curves], new: Mapping[str, Curves]
) -> Grouping:
    """The group of each new curve that the fit has seen."""
    code = dict(zip(_fingerprints(known), grouping.codes.tolist(), strict=True))
    codes = [code.get(fingerprint, NEW) for fingerprint in _fingerprints(new)]
    return replace(grouping, codes=np.array(codes, dtype=np.int64))


def _fingerprints(curves: Mapping[str, Curves]) -> np.ndarray:
    # Adding zero makes -0.0 the same bytes as 0.0.
    values = np.hstack([item.values for item in curves.values()]) + 0.0
    return np.array([row.tobytes() for row in values], dtype=object)
