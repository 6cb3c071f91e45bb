"""Everything that differs between PyMC 5 with ArviZ 0 and PyMC 6 with ArviZ 1.

Imports are made inside the functions, so that importing this module costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


def _major(module: Any) -> int:
    return int(module.__version__.split(".")[0])


def make_idata(groups: Mapping[str, xr.Dataset]) -> Any:
    """Bundle datasets as the installed ArviZ expects: an ``InferenceData`` or a ``DataTree``."""
    import arviz as az
    import xarray as xr

    if _major(az) >= 1:
        return xr.DataTree.from_dict(dict(groups))
    return az.InferenceData(**groups)


def groups_of(idata: Any) -> dict[str, xr.Dataset]:
    """The groups of an ``InferenceData`` or a ``DataTree``, as plain datasets."""
    if hasattr(idata, "children"):
        return {name: node.to_dataset() for name, node in idata.children.items()}
    return {name: idata[name] for name in idata.groups()}


def ancestors(outputs: Iterable[Any], blockers: Iterable[Any] = ()) -> set[Any]:
    """The variables that ``outputs`` are computed from, not looking behind ``blockers``."""
    from pytensor.graph.traversal import ancestors as walk

    return set(walk(list(outputs), blockers=list(blockers)))


def announce_chain(step: Any, rng: Any, tune: int, draws: int) -> None:
    """Prepare any step for a new chain, as ``pm.sample`` does."""
    import pymc as pm

    if _major(pm) >= 6:
        step.setup_chain(rng, tune, draws)
    else:
        step.set_rng(rng)
    step.tune = bool(tune)
    if hasattr(step, "reset_tuning"):
        step.reset_tuning()
    if hasattr(step, "iter_count"):
        step.iter_count = 0


def protect_observed(model: Any) -> None:
    """Keep ``model`` usable after posterior prediction.

    PyMC 5.28's ``sample_posterior_predictive`` adds a second copy of each variable to
    ``model.observed_RVs`` with ``+=``, after which the model has no log-density. The model and
    those that enclose it get a list for which ``+=`` makes a new one.
    """
    import pymc as pm

    if _major(pm) != 5:
        return

    class Unextended(pm.util.treelist):
        def __iadd__(self, other: Any) -> Any:
            return [*self, *other]

    if type(model.observed_RVs) is pm.util.treelist:
        model.observed_RVs = Unextended(model.observed_RVs)
    if model.parent is not None:
        protect_observed(model.parent)
        model.observed_RVs.parent = model.parent.observed_RVs
