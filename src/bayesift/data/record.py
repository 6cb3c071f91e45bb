"""A fit as plain data: what is saved, and what is pickled."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from bayesift.data.arguments import Json
from bayesift.data.curves.grid import Curves
from bayesift.data.gaps import Gaps
from bayesift.data.labels import index_from_dict, index_to_dict
from bayesift.data.proximity.places import Places
from bayesift.data.proximity.relatedness import Relatedness
from bayesift.data.rows import Grouping, Rows, Times
from bayesift.data.tables.design import Design
from bayesift.data.tables.table import Table

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")
FORMAT = 7
_ROW_PARTS: dict[str, type[Rows | Grouping | Times | Gaps | Places | Relatedness]] = {
    "rows": Rows,
    "grouping": Grouping,
    "times": Times,
    "gaps": Gaps,
    "places": Places,
    "relatedness": Relatedness,
}


@dataclass
class Record:
    """A fit, or the description of a part of a PyMC model, as plain data.

    Attributes
    ----------
    kind : {"selection", "functional"}
    meta : dict
        Anything that JSON can hold. NumPy scalars are stored as Python's, tuples as lists.
    arrays : dict of str to ndarray
        Numeric or boolean, of any shape, under any name.
    groups : dict of str to xarray.Dataset
        Stored as ArviZ groups of the same names.
    format : int
        That in which it was written. Readers first pass it to ``migrations.upgraded``.
    """

    kind: str
    meta: Json = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    groups: "dict[str, xr.Dataset]" = field(default_factory=dict)
    format: int = FORMAT

    def put_rows(self, rows: Rows, name: str = "rows") -> None:
        """Add trials, offsets, groups and times, under a key of ``meta`` and a prefix of arrays."""
        self.meta[name] = self._pack(rows, name)

    def get_rows(self, name: str = "rows") -> Rows:
        """Undo ``put_rows``."""
        return self._unpack(self.meta[name])

    def _pack(self, value: object, name: str) -> Json:
        if isinstance(value, np.ndarray):
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, pd.Index):
            return {"index": index_to_dict(value)}
        if isinstance(value, tuple):
            return {"tuple": [self._pack(item, f"{name}.{i}") for i, item in enumerate(value)]}
        for tag, kind in _ROW_PARTS.items():
            if isinstance(value, kind):
                keys = [part.name for part in fields(kind)]
                if isinstance(value, Rows) and value.noise is None:
                    keys.remove("noise")  # Only pickles hold one.
                return {
                    tag: {key: self._pack(getattr(value, key), f"{name}.{key}") for key in keys}
                }
        return {"value": value}

    def _unpack(self, packed: Json) -> Any:
        ((tag, stored),) = packed.items()
        match tag:
            case "array":
                return self.arrays[stored]
            case "index":
                return index_from_dict(stored)
            case "tuple":
                return tuple(map(self._unpack, stored))
            case "value":
                return stored
        return _ROW_PARTS[tag](**{key: self._unpack(item) for key, item in stored.items()})

    def put_table(self, table: Table, name: str = "table") -> None:
        """Add a table, under a key of ``meta`` and a prefix of ``arrays``."""
        self.meta[name] = {
            "design": table.design.to_dict(),
            "index": index_to_dict(table.index),
            "n_dropped": table.n_dropped,
            "weights_name": table.weights_name,
            "sample_size": table.sample_size,
            "hidden": self._pack(tuple(table.hidden.items()), f"{name}.hidden"),
        }
        self.arrays.update({f"{name}.X": table.X.T, f"{name}.y": table.y})
        self.put_rows(table.rows, f"{name}.rows")
        if table.weights is not None:
            self.arrays[f"{name}.weights"] = table.weights

    def get_table(self, name: str = "table") -> Table:
        """Undo ``put_table``."""
        stored = self.meta[name]
        return Table(
            Design.from_dict(stored["design"]),
            self.arrays[f"{name}.X"].T,
            self.arrays[f"{name}.y"],
            self.arrays.get(f"{name}.weights"),
            index_from_dict(stored["index"]),
            stored["n_dropped"],
            stored["weights_name"],
            self.get_rows(f"{name}.rows"),
            stored["sample_size"],
            dict(self._unpack(stored["hidden"])),
        )

    def put_curves(self, curves: Curves, name: str) -> None:
        """Add curves, under one key of both ``meta`` and ``arrays``."""
        self.meta[name] = curves.to_dict()
        self.arrays[name] = curves.raw

    def get_curves(self, name: str) -> Curves:
        """Undo ``put_curves``."""
        return Curves.from_dict(self.meta[name], self.arrays[name])


def subclasses(base: type[T]) -> Iterator[type[T]]:
    """Every class defined so far below ``base``. A record names a user's own, and holds no code."""
    for child in base.__subclasses__():
        yield child
        yield from subclasses(child)
