"""Columns that only name the rows. The header decides, and never the values alone."""

import re
from collections.abc import Sequence

import numpy as np

from bayesift.data.source import Source

#: What the command line calls a first column without a header.
UNNAMED = "(unnamed)"
# What R, pandas and spreadsheets call the names of the rows.
_SURE = re.compile(r"|\(unnamed\)|unnamed: 0(\.\d+)?|row[._ ]?(names?|labels?)|\.\.\.1", re.I)
# These name the rows if no value comes twice.
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|idx|row(id)?|obs|case|subject|patient|participant|sample|record"
    r"|respondent|no\.|nr\.?|#|unnamed: \d+)|.*[a-z]I[Dd]"
)
# These may be measurements, as "copy_number" is, so they must also count the rows.
_COUNTER = re.compile(r"(.*[\W_])?(index|row|line|n|no|nr|num|number)\.?", re.I)


def find_row_labels(source: Source) -> list[str]:
    """The columns that a dot leaves out, in Python and on the command line."""
    return [name for name in source.names if _names_rows(source, name)]


def row_label_notes(columns: Sequence[str]) -> list[str]:
    """Say which columns were left out."""
    return [f"Column {name!r} only names the rows, and is left out." for name in columns]


def _names_rows(source: Source, name: str) -> bool:
    header = name.strip()
    if _SURE.fullmatch(header):
        return True
    identifier = _IDENTIFIER.fullmatch(header)
    if not identifier and not _COUNTER.fullmatch(header):
        return False
    values = source.column(name)
    if not source.is_numeric(name):
        return bool(identifier) and values.astype(str).is_unique
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    if not values.is_unique or not np.isfinite(numbers).all() or (numbers % 1).any():
        return False
    # A table that was filtered after it was numbered has a few numbers missing.
    in_order = values.is_monotonic_increasing or values.is_monotonic_decreasing
    return bool(identifier) or (
        in_order and len(numbers) > 0 and np.ptp(numbers) < 2 * len(numbers)
    )
