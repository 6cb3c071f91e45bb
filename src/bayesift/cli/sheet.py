"""Where the table lies among a sheet's cells: its header, and the lines that are observations."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesift.cli.cells import Cells, is_number
from bayesift.data.errors import DataError
from bayesift.data.source import listing
from bayesift.data.tables.roles import UNNAMED

_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)


class Found(NamedTuple):
    """The columns' names, the codes of their cells, the rows' lines, and what was passed over."""

    names: list[str]
    codes: np.ndarray
    lines: pd.Index
    notes: list[str]


def find_table(path: Path, cells: Cells, skip: Collection[int], keep_empty: bool) -> Found:
    """Find the header and the lines of observations among the cells of a sheet.

    ``keep_empty`` keeps an empty line between two others, as a row whose values are all missing.
    """
    filled = (cells.texts != "")[cells.codes]
    lines = np.arange(1, len(filled) + 1)
    wanted = ~np.isin(lines, list(skip))
    counts = np.where(wanted, filled.sum(axis=1), 0)
    if not counts.any():
        raise DataError(f"{path} is empty. It needs a line of column names, then the rows.")
    first = cells.texts[cells.codes[np.arange(len(filled)), filled.argmax(axis=1)]]
    comment = np.array([text.startswith("#") for text in first])
    top = _header(counts, comment)
    notes = [f"The header is on line {top + 1}; what is above it is ignored."] * bool(
        counts[:top].any()
    )
    header = cells.texts[cells.codes[top]]
    rows = (lines > top + 1) & (counts > 0)
    if counts[top] > 1:
        repeated = (cells.codes[:, header != ""] == cells.codes[top, header != ""]).all(axis=1)
        ignored = rows & (repeated | _remarks(counts, first, comment, top))
        notes += [f"Not data, and ignored: line {listing(lines[ignored])}."] * bool(ignored.any())
        rows &= ~ignored
    if not rows.any():
        raise DataError(f"{path} has a header but no rows. Check the file.")
    names = header.tolist()
    row_names = [str(i + 1) for i in range(rows.sum())], names[:-1]
    if (
        first[rows].tolist() in row_names
        and (cells.lengths[rows] == cells.lengths[top] + 1).all()
        and filled[rows, -1].any()
    ):
        # R's write.table gives no header to its row numbers, or to the labels of a matrix.
        names = ["", *names[:-1]]
    kept = np.flatnonzero(np.array(list(map(bool, names))) | filled[rows].any(axis=0))
    names[kept[0]] = names[kept[0]] or UNNAMED
    for j in kept:
        if not names[j]:
            raise DataError(
                f"Line {lines[rows & filled[:, j]][0]} of {path} has a value in column {j + 1}, "
                "which has no name. Name the column, put quotes round text that holds the "
                "separator, or use --skip to ignore a line that is not the header or not data."
            )
    if keep_empty:
        inside = (lines > top + 1) & (lines < lines[rows][-1]) & wanted
        rows |= inside & (counts == 0) & ((cells.lengths > 1) | (len(kept) == 1))
    index = pd.Index(lines[rows], name="line")
    return Found([names[j] for j in kept], cells.codes[rows][:, kept], index, notes)


def _header(counts: np.ndarray, comment: np.ndarray) -> int:
    """The first line that is about as full as the table, which a title is not."""
    width = np.sort(counts[counts > 0])[2 * np.count_nonzero(counts) // 3]
    full = counts >= max(min(2, width), min(width - 1, 0.75 * width))
    plausible = full & ((counts >= width) | ~comment)
    return int(np.argmax(plausible if plausible.any() else full))


def _remarks(counts: np.ndarray, first: np.ndarray, comment: np.ndarray, top: int) -> np.ndarray:
    """Flag comment lines, and notes set off below the table. Each has a single cell."""
    last = np.flatnonzero(counts > 1).max(initial=top)
    flagged = (counts == 1) & comment
    for i in last + 1 + np.flatnonzero(counts[last + 1 :]):
        set_off = " " in first[i] or not any(map(str.isalnum, first[i])) or not counts[last:i].all()
        flagged[i] |= set_off and not is_number(first[i])
    return flagged


def check_no_totals(path: Path, cells: Cells, found: Found) -> None:
    """Refuse a last line of totals or means, which would pass for an observation."""
    if len(found.lines) < 5:
        return
    last = found.codes[-1]
    labelled = any(
        _SUMMARY.fullmatch(cells.texts[last[j]]) and (found.codes[:, j] == last[j]).sum() == 1
        for j in np.flatnonzero(cells.is_word[last])
    )
    values = cells.numbers[found.codes[:, np.flatnonzero(np.isfinite(cells.numbers[last]))[:50]]]
    with np.errstate(all="ignore"):
        # Two terms at least: in sparse columns, the last value may equal the one other by chance.
        telling = (np.nan_to_num(values[:-1]) != 0).sum(axis=0) > 1
        summed = np.isclose(values[-1], np.nansum(values[:-1], axis=0), rtol=1e-3, atol=0)
        averaged = np.isclose(values[-1], values[:-1].mean(axis=0), rtol=1e-3, atol=0)
    # The centre point of a designed experiment equals the mean in all but the response.
    labelled |= len(averaged) > 2 and bool(averaged.all())
    if labelled or 2 * np.count_nonzero(summed & telling) > max(values.shape[1], 2):
        line = found.lines[-1]
        raise DataError(
            f"Line {line} of {path} holds totals or means, not an observation. "
            f"Pass --skip {line} to ignore it."
        )
