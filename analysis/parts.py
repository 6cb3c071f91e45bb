"""What ArviZ data hold of one declared part: its description, its data and its draws."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesift.custom_steps.base.compat import ancestors, groups_of
from bayesift.custom_steps.base.row_data import rows_with
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.data.source import listing
from bayesift.models import manifest

# The entries of a sampled offset that are kept, draws times rows. They take 800 MB.
_MOST_OFFSETS = 100_000_000
# The variables of whole numbers, which padding with NaN turns into floats.
_WHOLE = ("gamma", "ends", "active", "center", "half_width")

#: The declared labels along some dimensions. Any other is numbered from 0.
Coords = Mapping[str, Sequence[object] | None]


class SampledPart:
    """One part of the model that ``idata`` was sampled from.

    Every array is read by its labels, and is given in the order that was declared.

    Attributes
    ----------
    record
        Its description. See :mod:`bayesift.models.manifest`.
    """

    def __init__(self, idata: Any, prefix: str | None) -> None:
        if not hasattr(idata, "groups") or "posterior" not in (groups := groups_of(idata)):
            raise DataError("from_idata takes what pm.sample returned, which has a posterior.")
        self._posterior = groups["posterior"]
        self._constants = dict(groups.get("constant_data", {}))
        self._name = _manifest_name(list(self._constants), prefix)
        self.record = manifest.decode(_in_order(self._constants[self._name], {}, ()))
        for key, name in self.record.meta.get("set_aside", {}).items():
            held = _find(self._constants, self._name.removesuffix(manifest.NAME) + name)
            self.record.arrays[key] = _in_order(held, {}, sorted(map(str, held.dims)))
        self._names = self.record.meta["names"]
        self._prefix = self._name.rpartition("::")[2].removesuffix(manifest.NAME)
        self._held = {**groups.get("observed_data", {}), **self._constants}
        free = self._names["variables"].values()
        self._kept = _unpadded([_by_draw(self._posterior, name) for name in free])

    def data(self, coords: Coords) -> dict[str, np.ndarray]:
        """The values that the part's ``pm.Data`` had, by role. ``coords`` have no prefix."""
        obs, declared = self._prefix + "obs", self._prefixed(coords) | self._row_labels()
        wanted = self._names["data"] | {"y": self._names["likelihood"]}
        return {
            role: _in_order(_find(self._held, name), declared, [obs])
            for role, name in wanted.items()
        }

    def _row_labels(self) -> dict[str, Sequence[object] | None]:
        """Rows with other labels than the declared ones came from ``pm.set_data``, in order."""
        obs, y = self._prefix + "obs", _find(self._held, self._names["likelihood"])
        declared = self.record.meta["row_labels"]
        if obs not in y.indexes or (declared == [] and y[obs].dtype.kind == "i"):
            return {}
        own = {str(label): label for label in y.indexes[obs]}
        if declared and len(own) == len(y) and sorted(own) == sorted(declared):
            return {obs: [own[label] for label in declared]}
        return {obs: list(y.indexes[obs])}

    def _prefixed(self, coords: Coords) -> dict[str, Sequence[object] | None]:
        return {self._prefix + role: labels for role, labels in coords.items()}

    def draws(self, coords: Coords, derived: bool = False) -> dict[str, np.ndarray]:
        """The part's variables by role, each (chain, draw, ...), and if asked its derived ones."""
        made = self._names["derived"].items()
        names = self._names["variables"] | {k: v for k, v in made if derived or k == "intercept"}
        declared, slot = self._prefixed(coords), [self._prefix + "slot"]
        draws = {role: self._draws_of(name, declared, slot) for role, name in names.items()}
        return draws | {role: draws[role].astype(np.int64) for role in _WHOLE if role in draws}

    def _draws_of(self, name: str, coords: Coords, dims: Sequence[str]) -> np.ndarray:
        values = _in_order(_by_draw(self._posterior, name), coords, dims)[self._kept]
        if np.isnan(values).any():
            raise DataError(f"Some draws of '{name}' are missing. Pass whole draws.")
        return values

    def rows(self, declared: Rows, data: dict[str, np.ndarray], offsets: np.ndarray | None) -> Rows:
        """The rows as they were sampled. A sampled offset stands there as its mean, if known."""
        rows = rows_with(declared, data)
        if offsets is None:
            return rows
        mean = offsets.mean(axis=(0, 1)) if offsets.size else np.zeros(len(data["y"]))
        # No column of new data holds the whole offset, so predict has to be given it.
        roles = [*(role for role in rows.roles if role[0] != "offset"), ("offset", "offset", None)]
        return replace(rows, offset=mean, recipe=rows.recipe | {"roles": roles})

    def offsets(self, model: Any) -> np.ndarray | None:
        """Draws of the whole offset, (chain, draw, row), if the part's is an expression.

        There are no rows unless ``model`` is the one that was sampled, with the data it then had.
        """
        if not self.record.meta["offset_is_expression"]:
            return None
        shape = *self._kept[1].shape, len(self._held[self._names["likelihood"]])
        unknown = np.empty((*shape[:2], 0))
        if model is None or self._name not in model.named_vars or np.prod(shape) > _MOST_OFFSETS:
            return unknown
        import pytensor

        from bayesift.custom_steps.base.parts import marked_in, present_value
        from bayesift.custom_steps.base.variables import parts_of

        (part,) = [part for part in parts_of(model) if part.manifest == self._name]
        offset = marked_in(model, part, "offset")
        sources = ancestors([offset, model[self._name]], blockers=model.basic_RVs)
        rvs = [rv for rv in model.basic_RVs if rv in sources]
        unchanged = all(
            np.array_equal(
                np.ravel(present_value(data)), np.ravel(self._constants.get(data.name, ()))
            )
            for data in sources.intersection(model.data_vars)
        )
        if not unchanged or any(rv.name not in self._posterior for rv in rvs):
            return unknown
        evaluate = pytensor.function(rvs, offset, mode="FAST_COMPILE")
        dims, offsets = model.named_vars_to_dims, np.empty(shape)
        draws = [
            self._draws_of(rv.name, model.coords, dims.get(rv.name, ())).astype(rv.dtype)
            for rv in rvs
        ]
        for at in np.ndindex(shape[:2]):
            offsets[at] = evaluate(*(values[at] for values in draws))
        return offsets


def _by_draw(posterior: xr.Dataset, name: str) -> xr.DataArray:
    values: xr.DataArray = _find(posterior, name)
    if not {"chain", "draw"} <= set(values.dims):
        raise DataError(f"'{name}' needs the dimensions chain and draw. Select with lists.")
    return values.transpose("chain", "draw", ...)


def _unpadded(variables: Sequence[xr.DataArray]) -> tuple[np.ndarray, np.ndarray]:
    """An index of the chains that hold draws, and of as many draws in each as the shortest has."""
    filled = np.any(
        [v.notnull().to_numpy().any(axis=tuple(range(2, v.ndim))) for v in variables], axis=0
    )
    lengths = filled.sum(axis=1)
    if not len(chains := np.flatnonzero(lengths)):
        raise DataError("The posterior holds no draws. Pass what pm.sample returned.")
    if (shortest := lengths[chains].min()) < lengths.max():
        warnings.warn(
            f"The chains have from {shortest:,} to {lengths.max():,} draws. The fit uses the first "
            f"{shortest:,} of each.",
            stacklevel=4,
        )
    return chains[:, None], np.array([np.flatnonzero(filled[c])[:shortest] for c in chains])


def _in_order(array: xr.DataArray, coords: Coords, leading: Sequence[str]) -> np.ndarray:
    """The values in the order of the declared labels, with the ``leading`` dimensions first."""
    array = array.transpose(*[d for d in ("chain", "draw", *leading) if d in array.dims], ...)
    for dim in map(str, array.coords):
        if dim in ("chain", "draw") or (dim not in array.dims and dim not in coords):
            continue
        found = array.indexes[dim] if dim in array.dims else pd.Index([array[dim].item()])
        labels = coords.get(dim)
        declared = pd.Index(range(len(found)) if labels is None else list(labels))
        if dim in array.dims and found.equals(declared):
            continue
        if dim not in array.dims or len(found) != len(declared) or set(found) != set(declared):
            raise DataError(
                f"The draws are not whole: '{array.name}' has {listing(found)} "
                f"along '{dim}', and was declared with {listing(declared)}. Select chains and "
                "draws, and nothing else."
            )
        array = array.isel({dim: found.get_indexer(declared)})
    return array.to_numpy().copy()


def _manifest_name(names: list[Hashable], prefix: str | None) -> str:
    found = {
        name.removesuffix(manifest.NAME).rstrip("_:"): name
        for name in map(str, names)
        if name.endswith(manifest.NAME)
    }
    if not found:
        raise DataError(
            "These draws hold no part of bayesift's. Pass all that pm.sample returned, with its "
            "constant_data, for a model with add_zellner or add_histogram."
        )
    if prefix is None and len(found) == 1:
        return next(iter(found.values()))
    if prefix is None or str(prefix).rstrip("_:") not in found:
        raise DataError(f"Choose a part with prefix=: {' or '.join(map(repr, found))}.")
    return found[str(prefix).rstrip("_:")]


def _find(group: Mapping[Hashable, xr.DataArray], name: str) -> xr.DataArray:
    if name not in group:
        raise DataError(
            f"The draws lack '{name}'. A fit needs all the variables and data of its part, none "
            "fixed by pm.do or left out by var_names, and a prior with a joint density."
        )
    return group[name]
