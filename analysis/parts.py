"""What ArviZ data hold of one declared part: its description, its data and its draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesift.custom_steps.base.compat import ancestors, groups_of
from bayesift.custom_steps.base.row_data import rows_with
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.models import manifest

# The entries of a sampled offset that are kept, draws times rows. They take 800 MB.
_MOST_OFFSETS = 100_000_000


class SampledPart:
    """One part of the model that ``idata`` was sampled from.

    Attributes
    ----------
    record
        Its description. See :mod:`bayesift.models.manifest`.
    data
        The values that its ``pm.Data`` had, by role.
    """

    def __init__(self, idata: Any, prefix: str | None) -> None:
        if not hasattr(idata, "groups") or "posterior" not in (groups := groups_of(idata)):
            raise DataError("from_idata takes what pm.sample returned, which has a posterior.")
        self._posterior = groups["posterior"]
        self._constants = dict(groups.get("constant_data", {}))
        self._name = _manifest_name(list(self._constants), prefix)
        self.record = manifest.decode(self._constants[self._name].to_numpy())
        self._names = self.record.meta["names"]
        held = {**groups.get("observed_data", {}), **self._constants}
        wanted = self._names["data"] | {"y": self._names["likelihood"]}
        self.data = {role: _find(held, name).to_numpy() for role, name in wanted.items()}

    def draws(self) -> dict[str, np.ndarray]:
        """The part's variables and deterministics by role, each (chain, draw, ...)."""
        names = self._names["variables"] | self._names["derived"]
        return {role: self._draws_of(name) for role, name in names.items()}

    def _draws_of(self, name: str) -> np.ndarray:
        values = _find(self._posterior, name)
        if not {"chain", "draw"} <= set(values.dims):
            raise DataError(f"'{name}' needs the dimensions chain and draw. Select with lists.")
        return values.transpose("chain", "draw", ...).to_numpy().copy()

    def rows(self, declared: Rows, offsets: np.ndarray | None) -> Rows:
        """The rows as they were sampled. A sampled offset stands there as its mean, if known."""
        rows = rows_with(declared, self.data)
        if offsets is None:
            return rows
        mean = offsets.mean(axis=(0, 1)) if offsets.size else np.zeros(len(self.data["y"]))
        # No column of new data holds the whole offset, so predict has to be given it.
        roles = [*(role for role in rows.roles if role[0] != "offset"), ("offset", "offset", None)]
        return replace(rows, offset=mean, recipe=rows.recipe | {"roles": roles})

    def offsets(self, model: Any) -> np.ndarray | None:
        """Draws of the whole offset, (chain, draw, row), if the part's is an expression.

        There are no rows unless ``model`` is the one that was sampled, with the data it then had.
        """
        if not self.record.meta["offset_is_expression"]:
            return None
        shape = self._posterior.sizes["chain"], self._posterior.sizes["draw"], len(self.data["y"])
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
        draws, offsets = [self._draws_of(rv.name) for rv in rvs], np.empty(shape)
        for at in np.ndindex(shape[:2]):
            offsets[at] = evaluate(*(values[at] for values in draws))
        return offsets


def _manifest_name(names: list[Any], prefix: str | None) -> str:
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


def _find(group: Any, name: str) -> Any:
    if name not in group:
        raise DataError(
            f"The draws lack '{name}'. A fit needs all the variables and data of its part, none "
            "fixed by pm.do or left out by var_names, and a prior with a joint density."
        )
    return group[name]
