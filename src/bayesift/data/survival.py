"""Survival data: which times are events, and whether the times make sense."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.data.source import as_numbers, holds_numbers, listing, quoted, where

_EVENT = re.compile(
    r"y|t|.*\b(yes|true|dead|death|died|deceased|event|fail(ed|ure)?|relapsed?|recurr\w+"
    r"|progress(ed|ion)|observed|uncensored)\b.*"
)
_CENSORED = re.compile(
    r"n|f|.*\b(no|not|non|none|false|alive|living|surviv(ed|or)|cens(or(ed)?)?|free)\b.*"
)
_NAMES_CENSORING = re.compile(r"(is[\W_]?)?(censored|alive|living|survived)|cnsr", re.IGNORECASE)


def read_events(values: pd.Series, name: str) -> tuple[np.ndarray, str]:
    """1 for an event and 0 for a censored time, and what an event is, as in ``"status = 2"``."""
    what, column = f"The event {name!r}", quoted(name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object).infer_objects()
    seen = sorted(values.drop_duplicates().tolist(), key=str)
    if _NAMES_CENSORING.fullmatch(name):
        raise DataError(
            f"{what} seems to mark the censored times, and it must mark the events. Write a "
            f"comparison in its place that is true of the events, such as {column} == {seen[0]!r}."
        )
    if holds_numbers(values, what):
        numbers = as_numbers(values, what)
        for code in (1, 2):
            if np.isin(numbers, [code - 1, code]).all():
                is_comparison = re.search("[=<>]", name)
                return 1.0 * (numbers == code), name if is_comparison else f"{name} = {code}"
    elif (events := _event_labels(seen)) is not None:
        return values.isin(events).to_numpy(float), f"{name} = {''.join(map(str, events))}"
    raise DataError(
        f"{what} holds {listing(seen)}, and it is not clear which is the event. Say so with a "
        f"comparison in its place, such as {column} == {seen[-1]!r}. All other times are censored."
    )


def _event_labels(labels: list[object]) -> list[object] | None:
    """The label that names an event, or none if all rows are censored. None if it is not clear."""
    words = [re.sub(r"[\W_]+", " ", str(label)).strip().casefold() for label in labels]
    censored = [bool(_CENSORED.fullmatch(word)) or word == "0" for word in words]
    named = [bool(_EVENT.fullmatch(w)) and not c for w, c in zip(words, censored, strict=True)]
    if len(labels) > 2 or 1 not in (sum(named), sum(censored)):
        return None
    return list(compress(labels, named if any(named) else np.logical_not(censored)))


def check_follow_up(stop: np.ndarray, rows: Rows, what: str, index: pd.Index) -> None:
    """Refuse times that no follow-up can have. ``what`` names those at which it stops."""
    if rows.event is None:
        return
    if rows.classes is not None:
        raise DataError(f"{what} must be times, and it holds {listing(rows.classes)}.")
    if rows.entry is None and (stop < 0).any():
        raise DataError(
            f"{what} is negative in {where(index, stop < 0)}, and a survival time cannot be. "
            "Correct those times, or give each row's start too: Surv(start, stop, event)."
        )
    if rows.entry is not None and (early := stop <= rows.entry).any():
        raise DataError(
            f"{what} stops before it starts, or as it starts, in {where(index, early)}. A row is "
            "at risk after its start, up to its stop. Correct those times, or remove the rows."
        )


def check_event_not_among(X: np.ndarray, names: Sequence[str], rows: Rows) -> None:
    """Refuse a predictor that is the event indicator, however it is coded."""
    if rows.event is None or rows.event.all() or not rows.event.any():
        return
    same = (np.ptp(X[rows.event > 0], axis=0) == 0) & (np.ptp(X[rows.event == 0], axis=0) == 0)
    if same.any():
        raise DataError(
            f"The column {names[same.argmax()]!r} is the event, which would explain itself. "
            "Leave it out."
        )
