"""Functional regression with a step-function coefficient, declared in PyMC."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesift.custom_steps.functional.layout import SHARED, Layout
from bayesift.custom_steps.functional.step import HistogramGibbsStep, HistogramPart, HistogramStep
from bayesift.custom_steps.kernels.functional.state import (
    CEILING,
    FIRST,
    MAX_LENGTH,
    N_SLOTS,
    N_STARTS,
    ORIGIN,
    TABLE,
)
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.predictors import Predictors
from bayesift.data.curves.preprocessing import correct
from bayesift.data.curves.replicates import AveragedScans
from bayesift.data.errors import DataError
from bayesift.models.distributions import NoiseScale
from bayesift.models.functional import distributions
from bayesift.models.functional.arguments import read_arguments
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.description import checksum, describe
from bayesift.models.functional.names import coordinates, free_variables, suffixes
from bayesift.models.functional.settings import Settings
from bayesift.models.noise.choice import as_plain_data
from bayesift.models.parts import PartNames, offset_tensor, split_offset
from bayesift.models.response import ResponseModel

#: Each interval's first cell, last cell and height, and g if the prior has one.
_Intervals = tuple[TensorVariable, TensorVariable, TensorVariable, TensorVariable | None]


def histogram(X: Any, y: Any, grid: Any = None, **options: Any) -> pm.Model:
    """Return a new ``pm.Model`` of y on the curves X.

    Parameters
    ----------
    X, y, grid, **options
        As in :func:`add_histogram`.

    Returns
    -------
    pymc.Model
    """
    with pm.Model(model=None) as model:
        add_histogram(X, y, grid, **options)
    return model


def add_histogram(
    X: Any, y: Any, grid: Any = None, *, offset: Any = None, prefix: str = "", **options: Any
) -> TensorVariable:
    """Add the linear predictor intercept + offset + ∫ X(t) β(t) dt, and ``y``, to the model.

    ``pm.sample()`` gives the part's variables to our step, and all others to PyMC's.

    Parameters
    ----------
    X, y, grid
        As in :func:`bayesift.functional`.
    offset : PyTensor expression, or as in :func:`bayesift.functional`, optional
        Added to the linear predictor. An expression may depend on the model's other variables.
    prefix : str, default ""
        Goes before every name: ``prefix="a"`` gives ``a_beta``.
    **options
        ``family``, ``trials``, ``event``, ``entry``, ``strata``, ``groups``, ``time``, ``noise``,
        ``period``, ``preprocess``, ``covariates``, ``select``, ``by``, ``regions``,
        ``n_intervals``, ``max_half_width``, ``prior``, ``sampler`` and ``dropna``, as in
        :func:`bayesift.functional`.

    Returns
    -------
    The observed variable ``y``. The model also gains ``beta`` (by ``t``) and ``intercept``;
    ``departure``, ``slope`` and ``gamma`` where they apply; the variables and data of the family
    and the groups, as in :func:`add_zellner`; and the ``pm.Data`` ``X``, ``y_data``,
    ``covariates`` and ``by``. With a dict of curves, ``X``, ``beta``, ``departure`` and ``t`` are
    followed by ``_`` and the curve's name. The columns by which a fit of weather is adjusted come
    last in ``covariates``.
    """
    fixed, expression = split_offset(offset)
    data, response, settings = read_arguments(X, y, grid, offset=fixed, **options)
    if isinstance(data, AveragedScans):
        # The rest of the user's model may have a term for each row.
        raise DataError(
            f"The rows of X are replicate scans of {len(response):,} samples, with nearly the same "
            "curve and the same response. Keep one scan of each sample, or use "
            "bayesift.functional, which averages them. If the rows are independent after all, "
            "pass groups=False."
        )
    expression = offset_tensor(expression, len(response), data.n_dropped)
    layout = make_layout(data, response.to_numpy(), settings)
    return declare(data, response, settings, layout, expression, prefix)


def declare(
    data: Predictors,
    y: pd.Series | np.ndarray,
    settings: Settings,
    layout: Layout,
    offset: TensorVariable | None = None,
    prefix: str = "",
) -> TensorVariable:
    """Add the part for data that have been checked. A refusal leaves the model as it was."""
    names, ends = PartNames(prefix), suffixes(data)
    plain = replace(data, rows=as_plain_data(data.rows))
    described, y = describe(plain, pd.Series(y), settings), np.asarray(y)
    described.meta["checksum"] = checksum(described)
    response = ResponseModel(names, y, settings.family, data.rows, data.rows.precisions, offset)
    inputs = {f"curve {c}": "X" + suffix for c, suffix in enumerate(ends)}
    width = data.covariates.shape[1]
    inputs |= {role: role for role, used in (("covariates", width), ("by", data.by)) if used}
    derived = ["beta" + suffix for suffix in ends] + ["slope"] * bool(data.columns)
    derived += ["departure" + suffix for suffix in ends if data.levels]
    variables = [*dict.fromkeys([*response.variables, *free_variables(layout)])]
    if settings.family.has_risk_sets:
        derived.append(variables.pop(variables.index("intercept")))
    part = HistogramPart(
        **response.part_fields(variables, inputs, derived, "y"),
        layout=layout,
        step=HistogramGibbsStep if settings.sampler == "gibbs" else HistogramStep,
        descending=tuple(curves.descending for curves in data.curves.values()),
        corrections=tuple(map(_correction, data.curves.values())),
    )
    names.add_coords(coordinates(data, layout, settings.selected) | response.coords, y)
    held = [_curves(names, *pair) for pair in zip(ends, data.curves.values(), strict=True)]
    response.declare_data(part, described)
    prior, unit = layout.conjugate, layout.response_unit
    sigma = NoiseScale(prior and (prior.a, prior.b), distributions.IMPROPER.format("log σ"), unit)
    response.declare(sigma, unit * (y / unit).std())

    first, last, heights, g = (_published if layout.published else _adaptive)(response, layout)
    obs = names("obs")
    codes = pm.Data(names("by"), data.codes, dims=obs) if data.levels else None
    # By curve: what each cell's value is multiplied by, shared and then in each level's departure.
    mean: Any = 0.0
    blocks = []
    for c, (suffix, X) in enumerate(zip(ends, held, strict=True)):
        weights, t = layout.weights[c], "t" + suffix
        beta = _step_function(first, last, heights, layout.slots(c, SHARED), len(weights))
        beta = response.derive("beta" + suffix, beta, (t,))
        mean += pt.dot(X, beta * weights)
        beta = beta[None]
        if data.levels:
            slots = np.array([layout.slots(c, level) for level in range(layout.n_levels)])
            departure = _step_function(first, last, heights, slots, len(weights))
            departure = response.derive("departure" + suffix, departure, ("level", t))
            mean += pt.sum(X * (departure * weights)[codes], axis=1)
            beta = pt.concatenate([beta, departure])
        blocks.append(beta * weights)
    at_centre = sum(pt.sum(b * prior.curves[c]) for c, b in enumerate(blocks)) if prior else 0.0
    if data.columns:
        slope = response.derive("slope", _slopes(response, layout, g, blocks), ("coefficient",))
        if width:
            Z = pm.Data(names("covariates"), data.covariates, dims=(obs, names("covariate")))
            mean += pt.dot(Z, slope[:width])
        if data.levels:
            mean += pt.concatenate([pt.zeros(1), slope[width:]])[codes]
        if prior:
            at_centre += pt.dot(prior.scalars, slope)
    if "intercept" in derived:
        return response.observe(mean + response.derive("intercept", -pt.mean(mean)))
    intercept, given = (
        distributions.Intercept(layout),
        {"scale": response.scale, "added": at_centre},
    )
    return response.observe(mean + response.add("intercept", intercept, response.start(), **given))


def _curves(names: PartNames, suffix: str, curves: Curves) -> TensorVariable:
    """Corrected curves on their ascending grid, from data in the form that the caller gave."""
    order = slice(None, None, -1 if curves.descending else None)
    dims = names("obs"), names(f"X{suffix}_column")
    raw = pm.Data(names("X" + suffix), curves.raw[:, order], dims=dims)[:, order]
    return distributions.Preprocess(_correction(curves))(raw) if curves.corrections else raw


def _correction(curves: Curves) -> Callable[[np.ndarray], np.ndarray]:
    """From raw values to what the model reads, with the corrections as they were learnt."""
    return partial(_corrected, curves.grid, curves.corrections)


def _corrected(grid: np.ndarray, corrections: Any, raw: np.ndarray) -> np.ndarray:
    return correct(raw, grid, corrections, pd.RangeIndex(len(raw)))[0]


def _published(response: ResponseModel, layout: Layout) -> _Intervals:
    assert layout.published is not None
    mean, _, lo, hi = layout.published
    K, (size, most), slot = len(mean), lo.shape, ("slot",)
    centres, widths = distributions.UniformOnGrid(0, size - 1), distributions.UniformOnGrid(1, most)
    center = response.add("center", centres, (2 * np.arange(K) + 1) * size // (2 * K), slot)
    half_width = response.add("half_width", widths, np.full(K, (most + 1) // 2), slot)
    normal = distributions.PublishedHeights(layout)
    heights = response.add("height", normal, mean, slot, scale=response.scale)
    # A stock sampler proposes values off the grid, which the prior then rejects.
    at = pt.clip(center, 0, size - 1), pt.clip(half_width, 1, most) - 1
    return pt.as_tensor(lo)[at], pt.as_tensor(hi - 1)[at], heights, None


def _adaptive(response: ResponseModel, layout: Layout) -> _Intervals:
    likeliest, signs, in_use = [], [], []
    for kind, counts in zip(layout.kinds, layout.count_prior, strict=True):
        table = slice(kind[TABLE], kind[TABLE] + kind[N_STARTS] * kind[MAX_LENGTH])
        best = layout.log_place[table].argmax()
        start, extra = divmod(best, kind[MAX_LENGTH])
        likeliest.append(kind[FIRST] - kind[ORIGIN] + start + np.array([0, extra]))
        signs.append(-1.0 if len(layout.positive) and layout.positive[table][best] < 0.5 else 1.0)
        in_use.append(np.arange(kind[N_SLOTS]) < counts.argmax())
    add, kind_of, slot = response.add, layout.kind_of_slot, ("slot",)
    start = np.minimum(layout.scales[:, CEILING] / 2, 1)
    g = add("g", distributions.HeightScale(layout), start, ("scale",))
    ends = add("ends", distributions.Ends(layout), np.array(likeliest)[kind_of], ("slot", "end"))
    active = add("active", distributions.Active(layout), np.concatenate(in_use), slot)
    sd = response.scale * pt.sqrt(g)[layout.curve_of_slot] * layout.unit_of_slot
    signed = distributions.Heights(layout)
    height = add("height", signed, np.array(signs)[kind_of], slot, sd=sd, ends=ends)
    return ends[:, 0], ends[:, 1], active * height, g


def _step_function(
    first: TensorVariable,
    last: TensorVariable,
    heights: TensorVariable,
    slots: np.ndarray,
    size: int,
) -> TensorVariable:
    """Sum the intervals along the last axis of `slots`. On a circle they run on past the end."""
    first, last = first[slots][..., None], last[slots][..., None]
    covers = (np.arange(size) - first) % size <= last - first
    return pt.sum(heights[slots][..., None] * covers, axis=-2)


def _slopes(
    response: ResponseModel, layout: Layout, g: Any, blocks: list[TensorVariable]
) -> TensorVariable:
    """The coefficient of every scalar column in the data's units, zero where a term is out."""
    add, (n_columns, n_selectable) = response.add, layout.whitening.shape
    slope = pt.zeros(n_columns)
    if layout.n_terms:
        gamma = add("gamma", distributions.Terms(layout), np.zeros(layout.n_terms), ("term",))
        normal, sd = distributions.SelectableSlopes(), response.scale * pt.sqrt(g[-1])
        raw = add("slope_raw", normal, np.zeros(n_selectable), ("selectable_column",), sd=sd)
        slope = pt.dot(layout.whitening, gamma[layout.term_of_column] * raw)
    if len(layout.always):
        added = zeros = np.zeros(len(layout.always))
        if (rows := layout.always_prior) is not None:
            added = pt.dot(rows.scalars, slope)
            for curves, block in zip(rows.curves, blocks, strict=True):
                added += pt.sum(block[:, None] * curves, axis=(0, 2))
        forced, given = (
            distributions.AlwaysSlopes(layout),
            {"scale": response.scale, "added": added},
        )
        always = add("slope_always", forced, zeros, ("always_column",), **given)
        slope = pt.set_subtensor(slope[layout.always], always)
    return slope
