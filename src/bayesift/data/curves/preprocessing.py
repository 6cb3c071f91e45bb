"""Corrections of spectra for scatter and baseline, learnt on some curves and repeated on others."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.source import is_constant, where

WINDOW = 11
_ORDERS = {"derivative": 1, "second-derivative": 2}
_STEP = re.compile(r"(snv|msc)|(derivative|second-derivative)(?::(\d{1,6}))?")


class Correction(NamedTuple):
    """One step: its name, a derivative's window in points, and the mean spectrum of MSC.

    ``rounded`` says that a derivative takes the grid for an even one whose points were rounded.
    """

    name: str
    window: int = 0
    reference: list[float] | None = None
    rounded: bool = False

    def __str__(self) -> str:
        if self.name in _ORDERS:
            return f"the Savitzky-Golay {self.name.replace('-', ' ')} over {self.window} points"
        return self.name.upper()


def is_auto(preprocess: object) -> bool:
    """Whether ``preprocess=`` leaves the corrections to be chosen."""
    steps = preprocess if isinstance(preprocess, list | tuple) else [preprocess]
    return [str(step).strip().lower() for step in steps] == ["auto"]


def read_corrections(preprocess: object, grid: np.ndarray) -> tuple[Correction, ...]:
    """Check ``preprocess=`` against a grid. "auto" starts from no correction."""
    if preprocess is None or is_auto(preprocess):
        return ()
    corrections = []
    for text in preprocess if isinstance(preprocess, list | tuple) else [preprocess]:
        if not (match := _STEP.fullmatch(str(text).strip().lower())):
            raise DataError(
                "preprocess takes 'snv', 'msc', 'derivative', 'second-derivative' or a list of "
                f"them, or 'auto' alone, and not {text!r}. A derivative's window is set as in "
                "'derivative:15'."
            )
        if len(grid) < 3:
            raise DataError("preprocess needs curves of at least 3 points. Leave it out.")
        window = _window(match[3], grid) if match[2] else 0
        corrections.append(Correction(match[1] or match[2], window, rounded=_is_rounded(grid)))
    return tuple(corrections)


def _window(given: str | None, grid: np.ndarray) -> int:
    # On a short curve the default spans a fifth of it at most.
    window = int(given) if given else int(np.clip(len(grid) // 5 | 1, 3, WINDOW))
    if window % 2 == 0 or not 3 <= window <= len(grid):
        raise DataError(
            f"preprocess: a derivative's window is an odd number of points from 3 to "
            f"{len(grid):,}, and not {window}."
        )
    steps = np.diff(grid)
    if (jumps := np.abs(np.diff(np.log(steps))) > np.log(1.5)).any() and not _is_rounded(grid):
        raise DataError(
            f"preprocess: a derivative needs a grid without gaps, and its step jumps at t = "
            f"{grid[1 + jumps.argmax()]:g}. Give each stretch as a curve of its own, in a dict."
        )
    return window


def _is_rounded(grid: np.ndarray) -> bool:
    """Whether the points are those of an even grid, rounded to some number of decimals."""
    for decimals in range(7):
        units = grid * 10**decimals
        if np.abs(units - np.round(units)).max() < 1e-6:
            units = np.round(units)
            even, step = np.linspace(units[0], units[-1], len(units), retstep=True)
            # At a step of about one unit, a longer one is as likely a point that is missing.
            return bool(
                step >= 1.25 and np.ptp(np.diff(units)) <= 1 and np.ptp(units - even) <= 1.5
            )
    return False


def correct(
    values: np.ndarray, grid: np.ndarray, corrections: Sequence[Correction], index: pd.Index
) -> tuple[np.ndarray, tuple[Correction, ...]]:
    """The corrected curves, and the corrections. One that has not learnt yet does so from these."""
    learnt = []
    for correction in corrections:
        if correction.name in _ORDERS:
            values = _derivative(values, grid, correction)
        else:
            if (flat := is_constant(values.min(axis=1), values.max(axis=1))).any():
                raise DataError(
                    f"{correction} cannot scale the flat curve in {where(index, flat)}. Remove it."
                )
            if correction.name == "msc" and correction.reference is None:
                correction = correction._replace(reference=values.mean(axis=0).tolist())
            values = _descatter(values, correction.reference, index)
        learnt.append(correction)
    return values, tuple(learnt)


def _descatter(values: np.ndarray, reference: list[float] | None, index: pd.Index) -> np.ndarray:
    """Undo each curve's own offset and scale: by its mean and sd, or its line on the reference."""
    centred = values - values.mean(axis=1, keepdims=True)
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    if reference is None:
        return centred / centred.std(axis=1, ddof=1, keepdims=True)
    level = np.mean(reference)
    shape = np.array(reference) - level
    unit = np.abs(shape).max() or 1.0
    shape /= unit
    products = (centred * shape).sum(axis=1)
    if (unlike := products <= 1e-8 * np.linalg.norm(centred, axis=1) * np.linalg.norm(shape)).any():
        raise DataError(
            f"MSC needs curves that rise and fall with their mean, and that fails in "
            f"{where(index, unlike)}. Use 'snv', or remove those curves."
        )
    return level + unit * centred * (shape @ shape / products)[:, None]


def _derivative(values: np.ndarray, grid: np.ndarray, correction: Correction) -> np.ndarray:
    """Per unit of t, from local quadratics, and by the chain rule where the step drifts."""
    from scipy.signal import savgol_filter

    order, window = _ORDERS[correction.name], correction.window

    def by_position(curves: np.ndarray, times: int) -> np.ndarray:
        return savgol_filter(curves, window, 2, deriv=times) if curves.size else curves

    even = np.linspace(grid[0], grid[-1], len(grid))
    step = even[1] - even[0]
    if correction.rounded or np.abs(grid - even).max() <= 0.05 * step:
        return by_position(values, order) / step**order
    speed = by_position(grid, 1)
    slope = by_position(values, 1) / speed
    if order == 1:
        return slope
    return (by_position(values, 2) - by_position(grid, 2) * slope) / speed**2
