"""The points of a curve's axis, which may have names such as months."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.calendars import named_number, named_numbers, place_names
from bayesift.data.errors import DataError
from bayesift.data.points import is_point, kind_of, parse_points, show, to_numbers


def read_axis(
    values: Any, what: str, dayfirst: bool | None = None
) -> tuple[pd.Index, dict[float, str] | None]:
    """As ``parse_points``, but months and days of the year serve too: also give their names."""
    if types.is_list_like(values) and np.ndim(values) == 1 and len(values):
        labels = pd.Index(values)
        if isinstance(labels[0], str) and not labels.hasnans:
            codes, distinct = labels.factorize()
            texts = [str(label).strip() for label in distinct]
            if (numbers := named_numbers(texts, what)) is not None:
                name = "month" if (named_number(texts[0]) or (0, 0))[1] == 12 else "date"
                return pd.Index(numbers[codes], name=name), dict(zip(numbers, texts, strict=True))
    own = getattr(values, "name", None)
    return parse_points(values, what, dayfirst).rename(own if isinstance(own, str) else "t"), None


def locate(
    values: Any, what: str, axis: pd.Index, names: Sequence[str] | None = None
) -> np.ndarray:
    """Where points in the caller's terms lie on an axis, whose points may have ``names``."""
    if names is None:
        return to_numbers(parse_points(values, what, kind=kind_of(axis)), axis, what)
    grid = axis.to_numpy(dtype=np.float64)
    numbers = place_names(list(values), names, grid)
    for i, value in enumerate(values):
        if np.isnan(numbers[i]) and is_point(value):
            (point,) = parse_points([value], what)
            numbers[i] = point if types.is_number(point) else place_names([point], names, grid)[0]
        if np.isnan(numbers[i]):
            raise DataError(
                f"{what} include {value!r}, and the grid runs from {names[0]!r} to {names[-1]!r}, "
                f"or {show(grid[0])} to {show(grid[-1])} in numbers. Name them either way."
            )
    return numbers
