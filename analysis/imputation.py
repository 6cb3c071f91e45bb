"""What a fit says of its missing predictors, and what they add to the predictions of new rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from bayesift.analysis.display.printed import counted, dropped_rows, listed
from bayesift.data.errors import DataError
from bayesift.data.gaps import Gaps, Spread
from bayesift.data.rows import Rows
from bayesift.data.source import suggestion

_GOLDEN = (np.sqrt(5) - 1) / 2


def gaps_of(rows: Rows) -> Gaps:
    """Those of a fit that has any."""
    if rows.gaps is None or not rows.incomplete:
        raise DataError("The fit has no imputed values. Those come with impute=True.")
    return rows.gaps


def missing_table(gaps: Gaps) -> pd.DataFrame:
    """See ``Fit.missing_values``."""
    variable, size = gaps.cells[1], len(gaps.names)
    counts, is_number = np.bincount(variable, minlength=size), ~np.isin(gaps.names, [*gaps.labels])
    imputed = np.bincount(variable, gaps.drawn.mean(axis=0), size) / np.maximum(counts, 1)
    columns = {
        "missing": counts,
        "share": counts / len(gaps.values),
        "observed_mean": pd.DataFrame(gaps.values).mean().where(is_number).to_numpy(),
        "imputed_mean": np.where(is_number, imputed, np.nan),
        "r_hat": np.nan if gaps.r_hat is None else gaps.r_hat,
    }
    table = pd.DataFrame(columns, pd.Index(gaps.names, name="variable"))
    return table[counts > 0].sort_values("missing", ascending=False, kind="stable")


def imputed_values(gaps: Gaps, name: str, index: pd.Index) -> pd.DataFrame:
    """See ``Fit.imputed``."""
    holed = [gaps.names[j] for j in np.unique(gaps.cells[1])]
    if name not in holed:
        raise DataError(f"{name!r} has no imputed values. {suggestion(str(name), holed)}")
    own = gaps.cells[1] == (variable := gaps.names.index(name))
    values = gaps.labelled(variable, gaps.drawn[:, own].T)
    return pd.DataFrame(values, index[gaps.cells[0][own]]).rename_axis(columns="table")


def row_sentences(rows: Rows, dropped: int, kept: int) -> list[str]:
    """Which rows were left out, and what the others lack."""
    if (gaps := rows.gaps) is None:
        return dropped_rows(dropped, kept)
    said = []
    if dropped:
        verb = "was" if dropped == 1 else "were"
        said.append(
            f"{counted(dropped, 'row')} of the {dropped + kept:,} given had no response, or lacked "
            f"another value that cannot be imputed, and {verb} dropped."
        )
    if rows.incomplete:
        counts = listed([f"{name} {n:,}" for name, n in missing_table(gaps)["missing"].items()])
        holed = f"{len(np.unique(gaps.cells[0])):,} of the {kept:,} rows"
        opening = (
            f"Values are missing in {holed}: {counts}. They were drawn with the posterior, and"
        )
        if gaps.pooled:
            tables = counted(len(gaps.drawn), "completed table")
            opening = f"The {tables} differ in {holed}: {counts}. Those values"
        said.append(
            f"{opening} are taken as missing at random: given the rest of its row, a value's "
            'absence says nothing of its size. "From missing" is the share of a coefficient\'s '
            "variance that is due to them."
        )
    return said


def with_information(summary: pd.DataFrame, rows: Rows, columns: list[str]) -> pd.DataFrame:
    """A table of coefficients, with the share of each one's variance that the gaps cause."""
    if rows.gaps is None or not rows.incomplete:
        return summary
    return summary.assign(missing_information=pd.Series(rows.gaps.information, columns, float))


def spread_of_linear(
    spread: Spread,
    slopes: Callable[[np.ndarray, np.ndarray], np.ndarray],
    count: int,
    draws: np.ndarray,
) -> np.ndarray:
    """What the missing cells of ``count`` new rows add to η at some draws: (rows, draws).

    ``slopes(draws, columns)`` gives those coefficients. Each draw has a completed table of its own.
    """
    added, (columns, place) = np.zeros((count, len(draws))), np.unique(spread.column, False, True)
    drawn, starts = slopes(draws, columns), np.searchsorted(spread.row, np.arange(count + 1))
    tables = (draws * _GOLDEN % 1 * len(spread.deviations)).astype(int)
    for table in np.unique(tables) if len(columns) else ():
        cells = sparse.csr_array((spread.deviations[table], place, starts), (count, len(columns)))
        added[:, tables == table] = cells @ drawn[tables == table].T
    return added
