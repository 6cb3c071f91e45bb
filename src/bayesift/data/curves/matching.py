"""The pairing of curves with the other data of their rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesift.data.arguments import Column, Tabular
from bayesift.data.curves.grid import CurveData, Curves
from bayesift.data.curves.resampling import Recorded
from bayesift.data.errors import DataError
from bayesift.data.source import Source, as_frame, check_same_rows, is_labelled, listing


def match_rows(
    curves: Mapping[str, Curves], **others: Any
) -> tuple[dict[str, Curves], dict[str, Any], pd.Index]:
    """Put curves and other data with a row per observation, such as y, in one order.

    With recorded curves, whatever has an index is matched by id, in the order of the first of
    ``others`` that has one. Otherwise rows pair by position, and indexes must agree. Arguments
    that are None are passed through.

    Returns the curves, the others, and the labels of the rows.
    """
    present = {name: data for name, data in others.items() if data is not None}
    for name, data in present.items():
        if isinstance(data, Mapping):
            listed = any(map(pd.api.types.is_list_like, data.values()))
            frame = as_frame(data if listed else [data], name)[0]
            labelled = any(map(is_labelled, data.values()))
            present[name] = frame if labelled else {key: frame[key].array for key in frame}
    rows = {name: _rows(data) for name, data in present.items()}
    for name, item in curves.items():
        rows[f"the curves {name!r}"] = _rows(item.values) if item.rows == "position" else item.index
    indexes = {name: index for name, index in rows.items() if isinstance(index, pd.Index)}
    first = next(iter(curves.values()))
    leader, index = next(iter(indexes.items()), ("", first.index))
    moved = []
    if any(item.rows.endswith("id") for item in curves.values()):
        moved = [name for name, ids in indexes.items() if not ids.equals(index)]
        for name in moved:
            _check_ids(name, indexes[name], leader, index)
        unlabelled = [name for name in rows if name not in indexes]
        if unlabelled and (moved or any(item.rows == "id" for item in curves.values())):
            raise DataError(
                f"{unlabelled[0]} has no ids, so its rows cannot be matched with the recorded "
                "curves. Pass a Series or a DataFrame indexed by id."
            )
    check_same_rows(
        {
            name: pd.DataFrame(index=index if name in moved else ids) if name in indexes else ids
            for name, ids in rows.items()
        }
    )
    for name in set(moved).intersection(present):
        present[name] = present[name].iloc[indexes[name].get_indexer(index)]
    matched = {}
    for name, item in curves.items():
        if f"the curves {name!r}" in moved:
            item = item.take(item.index.get_indexer(index))
        matched[name] = replace(item, index=index.copy(deep=True))
    return matched, {**others, **present}, index.copy(deep=True)


def _rows(data: Any) -> Any:
    """An index for labelled data, a range for other rows, None for a single value."""
    if is_labelled(data):
        return data.index
    if isinstance(data, Mapping):
        return _rows(next(iter(data.values()), None))
    return range(len(data)) if pd.api.types.is_list_like(data) else None


def _check_ids(name: str, ids: pd.Index, leader: str, wanted: pd.Index) -> None:
    for owner, index in ((name, ids), (leader, wanted)):
        if not index.is_unique:
            twice = listing(index[index.duplicated()].unique())
            raise DataError(f"The ids of {owner} repeat: {twice}. Give each id one row.")
    faults = [
        f"{listing(a[~a.isin(b)])} in {has} but not in {lacks}"
        for a, b, has, lacks in ((wanted, ids, leader, name), (ids, wanted, name, leader))
        if not a.isin(b).all()
    ]
    if faults:
        raise DataError(
            f"The ids do not match: {'; '.join(faults)}. Index both by the same ids, and remove "
            "those that only one has."
        )


def unanswered(y: Column, curves: Mapping[str, CurveData]) -> pd.Index:
    """The ids that have a curve and no response yet: they are not in ``y``, or end it as NaN."""
    if not isinstance(y, pd.Series) or not y.index.is_unique or not y.notna().any():
        return pd.Index([])
    if isinstance(y.index, pd.RangeIndex) and y.index.start == 0:
        # Such an index only counts the rows, and says nothing of which are which.
        return pd.Index([])
    answered = y.index[: np.flatnonzero(y.notna())[-1] + 1]
    waiting = y.index[len(answered) :]
    for ids in map(_ids, curves.values()):
        if ids is None or not ids.is_unique or not answered.isin(ids).all():
            return pd.Index([])
        waiting = waiting.union(ids.difference(answered), sort=False)
    return waiting


def without_ids(data: Any, ids: pd.Index) -> Any:
    """Curves or other labelled rows, less those with these ids."""
    own = _ids(data)
    if own is None or not len(ids):
        return data
    kept = ~own.isin(ids)
    if isinstance(data, Recorded):
        return data.keep(kept)
    return data.take(kept) if isinstance(data, Curves) else data[kept]


def only_ids(data: Any, ids: pd.Index) -> Any:
    """Curves or other labelled rows, less those whose ids are not among these."""
    own = _ids(data)
    return data if own is None else without_ids(data, own.difference(ids))


def _ids(data: Any) -> pd.Index | None:
    if isinstance(data, Recorded):
        return data.ids if data.labelled else None
    return data.index if is_labelled(data) or isinstance(data, Curves) else None


def complete_rows(
    curves: Mapping[str, Curves], covariates: Tabular | None, columns: Mapping[str, pd.Series]
) -> np.ndarray:
    """A mask of the rows that lack nothing."""
    lacking = [np.isnan(item.values).any(axis=1) for item in curves.values()]
    lacking += [values.isna().to_numpy() for values in columns.values()]
    if covariates is not None:
        source = Source(as_frame(covariates, "covariates")[0], "covariates")
        lacking.append(source.incomplete(source.names))
    return ~np.any(lacking, axis=0)


def rows_of(covariates: Tabular, keep: np.ndarray) -> Tabular:
    """The rows of a table where a mask is true. Columns without names stay so."""
    frame, named = as_frame(covariates, "covariates")
    return frame[keep] if named else frame[keep].to_numpy()
