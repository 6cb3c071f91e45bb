"""Functional regression with a step-function coefficient, declared in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesift.custom_steps.base.response import Response
from bayesift.custom_steps.base.variables import part_variable
from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.custom_steps.functional.step import HistogramPart
from bayesift.custom_steps.kernels.functional.state import (
    FIRST,
    MAX_LENGTH,
    N_SLOTS,
    N_STARTS,
    ORIGIN,
    TABLE,
)
from bayesift.data.curves.predictors import Predictors, make_predictors
from bayesift.data.errors import DataError
from bayesift.models.functional import laws
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.names import coordinates, free_variables, suffixes
from bayesift.models.functional.settings import Settings, make_settings
from bayesift.models.parts import PartNames, claim_response, offset_tensor


def histogram(X: Any, y: Any, grid: Any = None, **options: Any) -> Any:
    """Return a new ``pm.Model`` of y on the curves X. The arguments are ``add_histogram``'s."""
    with pm.Model(model=None) as model:
        add_histogram(X, y, grid, **options)
    return model


def add_histogram(
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    offset: Any = None,
    prefix: str = "",
    covariates: Any = None,
    select: Any = False,
    by: Any = None,
    regions: Any = None,
    n_intervals: Any = "auto",
    max_half_width: Any = None,
    prior: Any = None,
    sampler: str = "collapsed",
) -> Any:
    """Add y = intercept + offset + ∫ X(t) β(t) dt + noise to the model in context.

    ``pm.sample()`` gives the part's variables to our step, and all others to PyMC's.

    Parameters
    ----------
    X, y, grid, covariates, select, by, regions, n_intervals, max_half_width, prior, sampler
        As in ``bayesift.functional``.
    offset : PyTensor expression or array, scalar or of shape (n,), optional
        Added to the mean. It may depend on any other variables of the model.
    prefix : str, default ""
        Goes before every name: ``prefix="a"`` gives ``a_beta``.

    Returns
    -------
    The observed variable ``y``. The model also gains ``beta`` (by ``t``), ``intercept`` and
    ``sigma``; ``departure``, ``slope`` and ``gamma`` where they apply; and the ``pm.Data`` ``X``,
    ``y_data``, ``covariates`` and ``by``. With a dict of curves, ``X``, ``beta``, ``departure`` and
    ``t`` are followed by ``_`` and the curve's name.
    """
    data, response = make_predictors(X, y, grid, covariates, by)
    settings = make_settings(
        data,
        prior=prior,
        sampler=sampler,
        n_intervals=n_intervals,
        max_half_width=max_half_width,
        regions=regions,
        select=select,
    )
    values = response.to_numpy()
    return declare(data, values, settings, make_layout(data, values, settings), offset, prefix)


def declare(
    data: Predictors,
    y: np.ndarray,
    settings: Settings,
    layout: Layout,
    offset: Any = None,
    prefix: str = "",
) -> Any:
    """Add the part for data that have been checked. A refusal leaves the model as it was."""
    names, ends = PartNames(prefix), suffixes(data)
    claim_response(y)
    offset = offset_tensor(offset, len(y))
    inputs = {f"curve {c}": "X" + suffix for c, suffix in enumerate(ends)} | {"y": "y_data"}
    inputs |= {role: role for role, used in (("covariates", data.design), ("by", data.by)) if used}
    derived = ["beta" + suffix for suffix in ends] + ["slope"] * bool(data.columns)
    derived += ["departure" + suffix for suffix in ends if data.levels]
    full = names.full("y", *inputs.values(), *derived)
    part = HistogramPart(
        variables=names.full(*free_variables(layout)),
        data={role: full[name] for role, name in inputs.items()},
        likelihood=full["y"],
        layout=layout,
        sampler=settings.sampler,
        descending=tuple(curves.descending for curves in data.curves.values()),
    )
    coords = coordinates(data, layout, settings.selected)
    _add_coordinates(names, {"coefficient": data.columns} | coords, len(y))

    free = _Variables(part, names)
    sigma = free.add("sigma", laws.Noise, np.float64(y.std()))
    first, last, heights, g = (_published if layout.published else _adaptive)(free, sigma)
    obs, prior = names("obs"), layout.conjugate
    codes = pm.Data(names("by"), data.codes, dims=obs) if data.levels else None
    # What the terms add to each row, and to the centre at which the intercept has its prior.
    mean: Any = 0.0
    at_centre = pt.zeros(())
    for c, (suffix, curves) in enumerate(zip(ends, data.curves.values(), strict=True)):
        weights, t = layout.weights[c], names("t" + suffix)
        blocks = np.array([layout.slots(c, level) for level in range(layout.n_levels)])
        beta = _step_function(first, last, heights, layout.slots(c, SHARED), len(weights))
        beta = pm.Deterministic(names("beta" + suffix), beta, dims=t)
        # The data keep the caller's order of columns, so that pm.set_data takes the same.
        order = slice(None, None, -1 if curves.descending else None)
        dims = obs, names(f"X{suffix}_column")
        X = pm.Data(names("X" + suffix), curves.values[:, order], dims=dims)[:, order]
        mean += pt.dot(X, beta * weights)
        if data.levels:
            departure = _step_function(first, last, heights, blocks, len(weights))
            departure = pm.Deterministic(
                names("departure" + suffix), departure, dims=(names("level"), t)
            )
            mean += pt.sum(X * (departure * weights)[codes], axis=1)
            beta = pt.concatenate([beta[None], departure])
        if prior:
            at_centre += pt.sum(beta * (weights * prior.curves[c]))
    if data.columns:
        slope = pm.Deterministic(names("slope"), _slopes(free, sigma, g), dims=names("coefficient"))
        width = data.covariates.shape[1]
        if data.design:
            Z = pm.Data(names("covariates"), data.covariates, dims=(obs, names("covariate")))
            mean += pt.dot(Z, slope[:width])
        if data.levels:
            mean += pt.concatenate([pt.zeros(1), slope[width:]])[codes]
        if prior:
            at_centre += pt.dot(prior.scalars, slope)
    mean += free.add("intercept", laws.Intercept, np.float64(y.mean()), sigma, at_centre)
    observed = pm.Data(names("y_data"), y, dims=obs)
    return Response(names("y"), mean, offset, sigma, observed=observed, shape=X.shape[0], dims=obs)


def _add_coordinates(names: PartNames, coords: dict[str, Any], n: int) -> None:
    model = names.model
    for name, labels in {**coords, "obs": range(n)}.items():
        if names(name) in model.named_vars or (
            names(name) in model.coords
            and (
                model.dim_lengths[names(name)].eval() != len(labels)
                or (name != "obs" and model.coords[names(name)] != tuple(labels))
            )
        ):
            raise DataError(
                f"The model already has another '{names(name)}', which this part needs as a "
                'dimension. Give the part names of its own with prefix=, such as prefix="a".'
            )
    for name, labels in coords.items():
        if names(name) not in model.coords:
            model.add_coord(names(name), labels)


class _Variables:
    """Declares a part's free variables by role."""

    def __init__(self, part: HistogramPart, names: PartNames) -> None:
        self.layout, self._part, self._names = part.layout, part, names

    def add(self, role: str, law: type[laws.HistogramLaw], *parameters: Any) -> Any:
        dims = tuple(map(self._names, free_variables(self.layout)[role])) or None
        return part_variable(
            self._names(role),
            self._part,
            law(self.layout),
            *parameters,
            dims=dims,
            positive=role in ("sigma", "g"),
        )


def _published(free: _Variables, sigma: Any) -> tuple[Any, Any, Any, Any]:
    assert free.layout.published is not None
    mean, _, lo, hi = free.layout.published
    K, (size, most) = len(mean), lo.shape
    center = free.add(
        "center", laws.UniformOnGrid, (2 * np.arange(K) + 1) * size // (2 * K), 0, size - 1
    )
    half_width = free.add("half_width", laws.UniformOnGrid, np.full(K, (most + 1) // 2), 1, most)
    heights = free.add("height", laws.PublishedHeights, mean, sigma)
    # A stock sampler proposes values off the grid, which the prior then rejects.
    at = pt.clip(center, 0, size - 1), pt.clip(half_width, 1, most) - 1
    return pt.as_tensor(lo)[at], pt.as_tensor(hi - 1)[at], heights, None


def _adaptive(free: _Variables, sigma: Any) -> tuple[Any, Any, Any, Any]:
    layout = free.layout
    likeliest, signs, in_use = [], [], []
    for kind, counts in zip(layout.kinds, layout.count_prior, strict=True):
        table = slice(kind[TABLE], kind[TABLE] + kind[N_STARTS] * kind[MAX_LENGTH])
        best = layout.log_place[table].argmax()
        start, extra = divmod(best, kind[MAX_LENGTH])
        likeliest.append(kind[FIRST] - kind[ORIGIN] + start + np.array([0, extra]))
        signs.append(-1.0 if len(layout.positive) and layout.positive[table][best] < 0.5 else 1.0)
        in_use.append(np.arange(kind[N_SLOTS]) < counts.argmax())
    g = free.add("g", laws.Scale, np.ones(len(layout.scales)))
    ends = free.add("ends", laws.Ends, np.array(likeliest)[layout.kind_of_slot])
    active = free.add("active", laws.Active, np.concatenate(in_use).astype("int8"))
    sd = sigma * pt.sqrt(g)[layout.curve_of_slot] * layout.unit_of_slot
    height = free.add("height", laws.Heights, np.array(signs)[layout.kind_of_slot], sd, ends)
    return ends[:, 0], ends[:, 1], active * height, g


def _step_function(first: Any, last: Any, heights: Any, slots: np.ndarray, size: int) -> Any:
    """Sum the intervals along the last axis of `slots`."""
    t = np.arange(size)
    covers = (first[slots][..., None] <= t) & (last[slots][..., None] >= t)
    return pt.sum(heights[slots][..., None] * covers, axis=-2)


def _slopes(free: _Variables, sigma: Any, g: Any) -> Any:
    """The coefficient of every scalar column in the data's units, zero where a term is out."""
    layout = free.layout
    n_columns, n_selectable = layout.whitening.shape
    slope = pt.zeros(n_columns)
    if layout.n_terms:
        gamma = free.add("gamma", laws.Terms, np.zeros(layout.n_terms, "int8"))
        sd = sigma * pt.sqrt(g[-1])
        raw = free.add("slope_raw", laws.SelectableSlopes, np.zeros(n_selectable), sd)
        slope = pt.dot(layout.whitening, gamma[layout.term_of_column] * raw)
    if len(layout.always):
        always = free.add("slope_always", laws.AlwaysSlopes, np.zeros(len(layout.always)), sigma)
        slope = pt.set_subtensor(slope[layout.always], always)
    return slope
