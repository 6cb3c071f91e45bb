"""From the labels of rows to a ``Grouping``."""

import inspect
import re
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError, NewGroupWarning
from bayesift.data.rows import NEW, Grouping
from bayesift.data.source import listing
from bayesift.data.spellings import check_one_spelling, respelt


def _text(label: object) -> str:
    """A label as text, so that the 7 of one file is the 7.0 or "7" of another."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label).strip().removesuffix(" 00:00:00")


def label_texts(parts: Sequence[pd.Series]) -> pd.Series:
    """Each row's label, or its labels joined by colons. Missing if any is."""
    joined = None
    for part in parts:
        codes, seen = pd.factorize(part)
        texts = [_text(label) for label in seen]
        if len(parts) > 1:
            texts = [text.replace("\\", "\\\\").replace(":", "\\:") for text in texts]
        column = pd.Series(np.array([*texts, np.nan], dtype=object)[codes], dtype=object)
        joined = column if joined is None else joined + ":" + column
    assert joined is not None
    return joined


def grouping_of(parts: Mapping[str, pd.Series]) -> Grouping:
    """The grouping by some named columns. Levels are sorted by the first, then the second."""
    name, columns = ":".join(parts), list(parts.values())
    try:
        ranks = [pd.factorize(column, sort=True)[0] for column in columns]
    except TypeError:
        raise DataError(f"The labels of {name!r} must be single values of one kind.") from None
    order = np.lexsort(ranks[::-1])
    texts = label_texts(columns)
    first = texts.iloc[order].dropna().drop_duplicates()
    labels = columns[0].iloc[first.index] if len(columns) == 1 else first
    levels = pd.Index(labels.tolist(), name=name, tupleize_cols=False)
    return Grouping(name, levels, pd.Index(first).get_indexer(texts).astype(np.int64))


def check_spellings(parts: Mapping[str, pd.Series]) -> None:
    """Refuse a column of labels in which one group is written in two ways."""
    for name, part in parts.items():
        if not pd.api.types.is_numeric_dtype(part):
            check_one_spelling(list(dict.fromkeys(map(_text, part.unique()))), name)


def recoded(grouping: Grouping, parts: Sequence[pd.Series], n_rows: int) -> Grouping:
    """The grouping of other rows, from their labels. With no ``parts`` they are all new."""
    codes = np.full(n_rows, NEW, dtype=np.int64)
    if parts:
        known = pd.Index(list(map(_text, grouping.levels)), dtype=object)
        fitted = [known] if len(parts) == 1 else zip(*map(_split, known), strict=True)
        parts = [_as_fitted(*pair, grouping.name) for pair in zip(parts, fitted, strict=True)]
        codes[:] = known.get_indexer(label_texts(parts))
    return Grouping(grouping.name, grouping.levels, codes)


def _split(level: str) -> list[str]:
    """Undo the joining in ``label_texts``."""
    return [re.sub(r"\\(.)", r"\1", text) for text in re.findall(r"(?:\\.|[^:\\])+", level)]


def _as_fitted(part: pd.Series, fitted: Sequence[str], name: str) -> pd.Series:
    codes, seen = pd.factorize(label_texts([part]))
    texts = respelt(list(seen), list(dict.fromkeys(fitted)), name)
    return pd.Series(np.array([*texts, np.nan], dtype=object)[codes], dtype=object)


def warn_of_new(grouping: Grouping, parts: Sequence[pd.Series]) -> None:
    """Say how many rows ``recoded`` found no group for, given the same ``parts``."""
    if not (new := grouping.codes == NEW).any():
        return
    labels = label_texts(parts)[new].fillna("(no label)").unique()
    warn_of_unrelated(
        f"The fit has not seen the {grouping.name!r} of {new.sum():,} of the {len(new):,} new "
        f"rows: {listing(labels)}. They are predicted as rows of new groups."
    )


def warn_of_unrelated(message: str) -> None:
    """Warn at the caller's line, so that Python shows it for each place that predicts."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("bayesift."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, NewGroupWarning, stacklevel=level)
