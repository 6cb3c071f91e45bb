"""A part's description of itself, which travels with its draws. Free of PyMC.

A declaration holds it in a ``pm.Data``, as compressed JSON, so that ``pm.sample`` copies it into
``constant_data``. With the other data there, it is all that a fit needs. It holds no code.
"""

import json
import zlib
from collections import defaultdict
from typing import Any

import numpy as np

from bayesift.data.errors import DataError
from bayesift.data.record import FORMAT, Record

#: What follows a part's prefix in the name of the data.
NAME = "bayesift_manifest"
_MOST_BYTES = 2**30


def set_aside(record: Record) -> dict[str, np.ndarray]:
    """The arrays of its places or relatedness, by the names of the data that must hold them."""
    keys = [key for key in record.arrays if ".proximity." in key]
    record.meta["set_aside"] = names = {key: "bayesift_" + key.rpartition(".")[2] for key in keys}
    return {name: record.arrays[key] for key, name in names.items()}


def encode(record: Record) -> np.ndarray:
    """The bytes of a record's kind and ``meta``."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)

    text = json.dumps({"kind": record.kind, "format": FORMAT, "meta": record.meta}, default=plain)
    return np.frombuffer(zlib.compress(text.encode()), np.uint8)


def decode(values: np.ndarray) -> Record:
    """Undo :func:`encode`. Every array of the record is empty until the caller fills it in."""
    try:
        packed = values.astype(np.uint8).tobytes()
        stored = json.loads(zlib.decompressobj().decompress(packed, _MOST_BYTES))
    except (zlib.error, ValueError) as error:
        raise DataError(f"'{NAME}' in constant_data has been changed. Sample again.") from error
    if stored["format"] > FORMAT:
        raise DataError("These draws come from a newer bayesift. Upgrade bayesift.")
    arrays: dict[str, np.ndarray] = defaultdict(lambda: np.empty(0))
    return Record(stored["kind"], stored["meta"], arrays, format=stored["format"])
