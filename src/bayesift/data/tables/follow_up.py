"""``bs.split_follow_up``."""

import numpy as np
import pandas as pd

from bayesift.data.arguments import Tabular, check_above
from bayesift.data.errors import DataError
from bayesift.data.source import Source, as_frame, as_numbers, listing
from bayesift.data.survival import read_events
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.formula import parse_formula
from bayesift.data.tables.roles import Roles, computed
from bayesift.data.tables.row_building import columns_for


def split_follow_up(data: Tabular, response: str, at: float) -> pd.DataFrame:
    """Cut each row's follow-up in two, so that an effect may differ before and after a time.

    Parameters
    ----------
    data : table
    response : str
        The left of the formula, such as ``"Surv(time, dead)"``.
    at : float
        The time of the cut. A row that is under observation on both sides of it becomes two.

    Returns
    -------
    DataFrame
        The response's columns give way to ``start``, ``stop`` and ``event``, and ``late`` is 1
        after the cut. Fit ``Surv(start, stop, event) ~ ... + x:late + strata(late)``.

    Examples
    --------
    >>> import bayesift as bs
    >>> bs.split_follow_up({"time": [3, 8], "dead": [0, 1]}, "Surv(time, dead)", at=5)
       start  stop  event  late
    0    0.0   3.0    0.0     0
    1    0.0   5.0    0.0     0
    2    5.0   8.0    1.0     1
    """
    check_above("at", at, -np.inf)
    frame = as_frame(data, "data")[0].reset_index(drop=True)
    source = Source(frame, "data")
    formula, roles = parse_formula(f"{response} ~ 1", source.names), Roles([source], len(frame))
    if formula.event is None:
        raise DataError(f"response must be such as 'Surv(time, dead)', not {response!r}.")
    roles.add_formula(formula)
    read = columns_for(roles.values(), frame.index)
    given = {role.argument: read[key] for key, role in roles.found.items()}
    stop = as_numbers(pd.Series(computed(formula.response, source)), "The time")
    start = np.full(len(frame), -1.0 if (stop == 0).any() else 0.0)
    start = as_numbers(given["entry"], "The start") if "entry" in given else start
    known, event = given["event"].notna().to_numpy(), np.full(len(frame), np.nan)
    event[known] = read_events(given["event"][known], formula.event.label)[0]
    used = {*roles.columns, *columns_of(formula.response.expression)}
    rest = frame[[name for name in frame.columns if str(name) not in used]]
    if taken := [name for name in ("start", "stop", "event", "late") if name in rest]:
        raise DataError(f"data already has a column {listing(taken)}. Rename it.")
    early = rest.assign(start=start, stop=np.minimum(stop, at), event=event * (stop <= at), late=0)
    late = rest.assign(start=np.maximum(start, at), stop=stop, event=event, late=1)
    both = pd.concat([early[~(start >= at) | ~(stop > at)], late[stop > at]])
    return both.sort_index(kind="stable").reset_index(drop=True)
