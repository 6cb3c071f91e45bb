"""Survival data: which times are events, and whether the times make sense."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.data.source import as_numbers, holds_numbers, listing, where

_EVENT = re.compile(
    r"y|t|.*\b(yes|true|dead|death|died|deceased|event|fail(ed|ure)?|relapsed?|recurr\w+"
    r"|progress(ed|ion)|observed|uncensored)\b.*"
)
_CENSORED = re.compile(
    r"n|f|.*\b(no|not|non|none|false|alive|living|surviv(ed|or)|cens(or(ed)?)?|free)\b.*"
)
_NAMES_CENSORING = re.compile(r"(is[\W_]?)?censored|cnsr", re.IGNORECASE)


def read_events(values: pd.Series, name: str) -> tuple[np.ndarray, str]:
    """1 for an event and 0 for a censored time, and what an event is, as in ``"status = 2"``."""
    what, column = f"The event {name!r}", name if name.isidentifier() else f"`{name}`"
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object).infer_objects()
    seen = sorted(values.unique(), key=str)
    if holds_numbers(values, what):
        numbers = set(as_numbers(pd.Series(seen), what))
        code = 1 if numbers <= {0, 1} else 2 if numbers <= {1, 2} else None
        if _NAMES_CENSORING.fullmatch(name):
            raise DataError(
                f"{what} seems to mark the censored times, and it must mark the events. Write "
                f"{column} == 0 in its place, or {column} == 1 if that is the event."
            )
        if code is not None:
            is_expression = bool(re.search("[=<>]", name))
            return 1.0 * (as_numbers(values, what) == code), name + f" = {code}" * (
                not is_expression
            )
    else:
        words = [re.sub(r"[\W_]+", " ", str(label)).strip().casefold() for label in seen]
        censored = [bool(_CENSORED.fullmatch(word)) or word == "0" for word in words]
        known = [bool(_EVENT.fullmatch(w)) and not c for w, c in zip(words, censored, strict=True)]
        chosen = known if any(known) else [not c for c in censored]
        if len(seen) <= 2 and sum(chosen) <= 1 and (any(known) or any(censored)):
            label = [label for label, is_event in zip(seen, chosen, strict=True) if is_event]
            return values.isin(label).to_numpy(float), f"{name} = {''.join(map(str, label))}"
    example = seen[-1].item() if isinstance(seen[-1], np.generic) else seen[-1]
    raise DataError(
        f"{what} holds {listing(seen)}, and it is not clear which is the event. Say so with a "
        f"comparison in its place, such as {column} == {example!r}. All other times are censored."
    )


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
