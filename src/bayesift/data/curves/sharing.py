"""Rows that share their curves, such as the birds of one year, are one group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesift.data.curves.grid import Curves
from bayesift.data.errors import DataError
from bayesift.data.groupings import recoded, warn_of_new
from bayesift.data.response import is_copied
from bayesift.data.rows import NEW, Grouping, Rows

# Up to this share of the rows may be plain copies of others and still count as independent.
_FEW_COPIES = 0.2


def with_shared_groups(rows: Rows, curves: Mapping[str, Curves], y: np.ndarray) -> Rows:
    """Add the years of weather to the groupings, or else identical curves if there is none."""
    if added := _new_clusters(rows.groups, _clusters(curves)):
        names = " and by ".join(cluster.name.replace(":", " and ") for cluster in added)
        return replace(rows, groups=(*rows.groups, *added)).noting(
            f"The rows are grouped by {names}, whose weather they share. groups=False treats "
            "them as independent."
        )
    return rows if rows.groups else _group_by_curves(rows, curves, y)


def shared_groups_of_new(
    rows: Rows, known: Mapping[str, Curves], new: Mapping[str, Curves], fitted: Rows
) -> Rows:
    """Give new rows their groups in the groupings that ``with_shared_groups`` added."""
    if fitted.grouped_by_curves:
        code = dict(zip(_fingerprints(known), fitted.groups[0].codes.tolist(), strict=True))
        codes = np.array([code.get(key, NEW) for key in _fingerprints(new)], dtype=np.int64)
        return replace(rows, groups=(replace(fitted.groups[0], codes=codes),))
    labels = {cluster.name: cluster.levels[cluster.codes] for cluster in _clusters(new)}
    groups = list(rows.groups)
    for i in range(len(fitted.groupings), len(groups)):
        if (own := labels.get(groups[i].name)) is not None:
            groups[i] = recoded(groups[i], [pd.Series(own)], len(own))
            warn_of_new(groups[i], [pd.Series(own)])
    return replace(rows, groups=tuple(groups))


def _clusters(curves: Mapping[str, Curves]) -> tuple[Grouping, ...]:
    return max((item.clusters for item in curves.values()), key=len)


def _new_clusters(given: Sequence[Grouping], clusters: Sequence[Grouping]) -> list[Grouping]:
    """Those that join some rows and not all, and that no other grouping repeats."""
    added: list[Grouping] = []
    for cluster in clusters:
        used, codes = np.unique(cluster.codes, return_inverse=True)
        pattern = pd.factorize(codes)[0]
        repeated = any(
            other.name == cluster.name or (pd.factorize(other.codes)[0] == pattern).all()
            for other in (*given, *added)
        )
        if 1 < len(used) < len(codes) and not repeated:
            added.append(Grouping(cluster.name, cluster.levels[used], codes))
    return added


def _group_by_curves(rows: Rows, curves: Mapping[str, Curves], y: np.ndarray) -> Rows:
    """A level is named after its first row."""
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


def _fingerprints(curves: Mapping[str, Curves]) -> np.ndarray:
    # Adding zero makes -0.0 the same bytes as 0.0.
    values = np.hstack([item.raw for item in curves.values()]) + 0.0
    return np.array([row.tobytes() for row in values], dtype=object)
