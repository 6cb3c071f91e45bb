"""A pandas index as data that JSON can hold, and back."""

import contextlib
import datetime

import numpy as np
import pandas as pd

from bayesift.data.arguments import Json


def index_to_dict(index: pd.Index) -> Json:
    """Describe an index: its values, type and names. Labels of an exotic type become text."""
    stored: Json = {"names": [_label_to_json(name) for name in index.names]}
    if isinstance(index, pd.MultiIndex):
        levels = [index.get_level_values(i) for i in range(index.nlevels)]
        return {**stored, "levels": [index_to_dict(level) for level in levels]}
    if isinstance(index, pd.RangeIndex):
        return {**stored, "range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.CategoricalIndex):
        stored.update(codes=index.codes.tolist(), ordered=bool(index.ordered))
        return {**stored, "categories": index_to_dict(index.categories)}
    if isinstance(index, pd.IntervalIndex):
        ends = [index_to_dict(index.left), index_to_dict(index.right)]
        return {**stored, "ends": ends, "closed": index.closed}
    if isinstance(index, pd.PeriodIndex):
        return {**stored, "periods": index.asi8.tolist(), "freq": index.freqstr}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        stored.update(dtype=f"{index.dtype.kind}8[{index.unit}]", freq=index.freqstr)
        return {**stored, "ticks": index.asi8.tolist(), "zone": _zone(getattr(index, "tz", None))}
    return {**stored, "dtype": str(index.dtype), "values": list(map(_label_to_json, index))}


def index_from_dict(stored: Json) -> pd.Index:
    """Undo ``index_to_dict``."""
    names = [_label_from_json(name) for name in stored["names"]]
    if "levels" in stored:
        return pd.MultiIndex.from_arrays(list(map(index_from_dict, stored["levels"])), names=names)
    if "range" in stored:
        index = pd.RangeIndex(*stored["range"])
    elif "categories" in stored:
        dtype = pd.CategoricalDtype(index_from_dict(stored["categories"]), stored["ordered"])
        index = pd.CategoricalIndex(pd.Categorical.from_codes(stored["codes"], dtype=dtype))
    elif "ends" in stored:
        left, right = map(index_from_dict, stored["ends"])
        index = pd.IntervalIndex.from_arrays(left, right, closed=stored["closed"])
    elif "periods" in stored:
        index = pd.PeriodIndex.from_ordinals(stored["periods"], freq=stored["freq"])
    elif "ticks" in stored:
        index = pd.Index(np.array(stored["ticks"], dtype=np.int64).view(stored["dtype"]))
        if stored["zone"] is not None:
            index = index.tz_localize("UTC").tz_convert(stored["zone"])
        # The name of a calendar with its own holidays does not describe it.
        with contextlib.suppress(ValueError):
            index = type(index)(index, freq=stored["freq"])
    else:
        values = list(map(_label_from_json, stored["values"]))
        # pandas 2 reads the "str" of pandas 3 as a request to turn missing labels into text.
        dtype = None if stored["dtype"] == "str" else stored["dtype"]
        index = pd.Index(values, dtype=dtype, tupleize_cols=False)
    return index.rename(names[0])


def _zone(zone: datetime.tzinfo | None) -> str | None:
    """A name that pandas reads back. A zone that has none is stored as UTC."""
    if zone is None:
        return None
    if isinstance(zone, datetime.timezone):
        return str(datetime.timezone(zone.utcoffset(None)))
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def _label_to_json(label: object) -> object:
    if isinstance(label, np.number | np.bool_):
        return label.item()
    if label is None or isinstance(label, str | int | float):
        return label
    if label is pd.NA or label is pd.NaT:
        return None
    if isinstance(label, tuple):
        return {"tuple": list(map(_label_to_json, label))}
    if isinstance(label, datetime.date):
        return {"time" if isinstance(label, datetime.datetime) else "date": label.isoformat()}
    return str(label)


def _label_from_json(stored: object) -> object:
    match stored:
        case {"tuple": items}:
            return tuple(map(_label_from_json, items))
        case {"time": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
    return stored
