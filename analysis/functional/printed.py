"""The printed summary of a functional regression. Windows come first.

Every statement about where the effect lies is read from the windows, so that no two can disagree.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import (
    Listing,
    PrintedSummary,
    coefficient_listing,
    counted,
    interval,
    listed,
    number,
    probability,
    ratio_interval,
    reference_levels,
)
from bayesift.analysis.functional.axis import Axis
from bayesift.analysis.functional.effects import EFFECTS, curve_sds
from bayesift.analysis.imputation import row_sentences
from bayesift.analysis.survival.scores import concordance
from bayesift.inference.functional.posterior import unit_of
from bayesift.models.functional.corrections import trials_of

if TYPE_CHECKING:
    from bayesift.analysis.functional.fit import FunctionalFit

_SIGNS = {1: "positive", -1: "negative"}
_FORMATS: dict[str, Callable[..., str]] = {
    "sign": _SIGNS.__getitem__,
    "belief": str,
    "strength": number,
    **dict.fromkeys(["probability", "prior", "posterior"], probability),
}
_HEADS = {"prior": "before the data", "posterior": "after"}
_ENDS, _CORE = ("start", "end"), ("core_start", "core_end")
# A mean that varies less than this share of the curves' range is constant but for rounded headers.
_ROUNDING = 1e-4


def printed_summary(fit: FunctionalFit) -> PrintedSummary:
    """What was fitted, the windows, how well the response is fitted, and the scalars."""
    family, name, checks = fit._observations.family, str(fit.y.name), fit.diagnostics()
    fitted = f"Fitted to {counted(fit.n_obs, 'row')}"
    if fit._has_rows and family.has_risk_sets:
        fitted += f": concordance {concordance(fit._observations, fit._fitted):.3f}"
    elif fit._has_rows:
        r2, rmse = _accuracy(fit._observations.per_trial, fit._fitted)
        fitted += f": R² {r2:z.3f}, RMSE {number(rmse)}"
    if fit._has_rows:
        fitted += ", with the groups' effects" * bool(fit._observations.noise.groups)
        fitted += ", with the correlated part of the noise" * bool(fit.data.rows.proximity)
    contrasts = " (levels differ from the first at the mean curve)"
    parts: list[str | Listing] = [
        *fit._variance_sentences(),
        *row_sentences(fit.data.rows, fit.n_dropped, fit.n_obs),
        *fit._model_sentences(),
        *fit.data.rows.notes,
        *_curve_parts(fit, family.link_units or name, family.ratio_name),
        f"{fitted}." + " For rows left out, see cross_validate()." * bool(fit.options),
        *_preprocessing_parts(fit),
        f"Prior: {fit.prior}. Sampler: {fit.sampler}, with R-hat up to "
        f"{checks['r_hat'].max():.3f} and at least {checks['ess'].min():,.0f} effective draws.",
        *coefficient_listing(
            "Other parameters" + contrasts * bool(fit.levels and fit._at_mean),
            fit.summary(),
            20,
        ),
        *(reference_levels(fit.data.design) if fit.data.design else ()),
    ]
    parts += [note for note in fit.notes if note not in parts]
    return PrintedSummary(f"Functional regression for {name}", fit.warnings, parts)


def _preprocessing_parts(fit: FunctionalFit) -> Iterator[str | Listing]:
    for name, table in fit.preprocessing().groupby("curve") if trials_of(fit.data) else ():
        of, ranked = f" of {name}" * (len(fit.data.curves) > 1), table.sort_values("rmse")
        steps = ", then ".join(map(str, fit.data.curves[str(name)].corrections))
        yield Listing(
            f"Corrections{of}, by the error of a ridge regression on rows left out",
            {"preprocess": list(ranked["preprocess"]), "RMSE": [*map(number, ranked["rmse"])]},
            "preprocess",
        )
        yield (
            f"The curves{of} were corrected by {steps}. The windows are those of the result."
            if steps
            else f"The curves{of} were left as they are."
        )


def _curve_parts(fit: FunctionalFit, unit: str, ratio: str | None) -> Iterator[str | Listing]:
    """Each curve's windows, then the expert's regions.

    `unit` says what an effect changes, and `ratio` what its exponential is called, if anything.
    """
    tables = []
    for name in fit.curve_names:
        # Of a curve that probably matters in no level, one sentence is enough.
        for level in fit.levels if fit.levels and fit.relevance[name] >= 0.5 else [None]:
            tables.append(fit.windows(name, by=level))
            yield from _windows(fit, name, level)
            yield from _effects(fit, name, level, tables[-1], ratio)
    yield (
        f"An effect is the change in {unit} if the curve rises on the whole stretch, by 1 or by "
        "the standard deviation (SD) of its mean there."
    )
    if any(map(len, tables)):
        yield "A core is the part of a window that reaches 0.95 by itself. Intervals are 95%."
    if any(((table["lower"] < 0) & (table["upper"] > 0)).any() for table in tables):
        yield "Where a sign's probability is under 0.975, the effect's interval may reach past 0."
    for name in fit.curve_names:
        yield from _curve(fit, name)
    if (chance := fit.probability_levels_differ) is not None:
        differ = probability(chance)
        yield f"Levels: {listed(fit.levels)}. Probability that their effects differ: {differ}."


def _windows(fit: FunctionalFit, name: str, level: Hashable) -> Iterator[str | Listing]:
    axis, of = fit._axis(name), _of(fit, name, level)
    sure, likeliest = fit.windows(name, by=level), fit.likeliest_windows(name, by=level)
    likely = likeliest[likeliest["probability"] >= 0.5]
    if len(sure):
        caption = f"Windows{of}: effects whose sign has a probability of at least 0.95"
        yield _listing(caption, axis, sure)
        ends = {end: _spans(axis, sure, (f"{end}_lower", f"{end}_upper")) for end in _ENDS}
        yield Listing(
            f"Credible intervals of their ends{of}",
            {"window": _spans(axis, sure), **ends},
            "window",
        )
        # Beside sure windows, a stretch at little better than even odds is only a distraction.
        if len(likely := likely[likely["probability"] >= 0.8]):
            yield _listing(f"Less probable windows{of}", axis, likely)
        return
    yield f"No window{of}: no stretch has an effect whose sign the data make 95% probable."
    if len(likely):
        yield _listing(f"The likeliest stretches{of}, all below 0.95", axis, likely)
    elif len(likeliest):
        best = likeliest.iloc[0]
        yield (
            f"The likeliest is a {_SIGNS[best['sign']]} effect at {_spans(axis, likeliest)[0]}, "
            f"with a probability of only {probability(best['probability'])}."
        )


def _effects(
    fit: FunctionalFit, name: str, level: Hashable, windows: pd.DataFrame, ratio: str | None
) -> Iterator[Listing]:
    """The effect of each window and of the whole curve, per unit and per standard deviation."""
    axis, of = fit._axis(name), _of(fit, name, level)
    names, values = _spans(axis, windows), windows[EFFECTS].to_numpy()
    whole = fit.effect(name=name, by=level).to_frame().T
    sds = curve_sds(fit, name, windows)
    (sd,) = curve_sds(fit, name, whole)
    # Curves that all have one mean, as after SNV, say nothing of a rise on the whole curve.
    if sd > _ROUNDING * np.ptp(axis.curves.values, axis=0).max():
        names, sds = [*names, "whole curve"], np.r_[sds, sd]
        values = np.r_[values, whole[EFFECTS].to_numpy(float)]
    if not names:
        return

    def listing(caption: str, shown: Callable[[np.ndarray], str]) -> Listing:
        cells = {"per unit": values, "per SD": values * sds[:, None]}
        columns = {head: list(map(shown, rows)) for head, rows in cells.items()}
        return Listing(caption, {"stretch": names, **columns, "SD": [*map(number, sds)]}, "stretch")

    yield listing(f"Total effect{of}", interval)
    if ratio:
        yield listing(f"The {ratio}{of}", ratio_interval)


def _curve(fit: FunctionalFit, name: str) -> Iterator[str | Listing]:
    axis, of = fit._axis(name), _of(fit, name, None)
    subject = f"Curve {name}" if len(fit.curve_names) > 1 else "The curve"
    sentence = f"{subject} has {axis.size:,} points, from {axis.show(0)} to {axis.show(-1)}"
    sentence += (
        f" ({axis.name})" * (axis.name != "t" and axis.names is None)
        + ", on a circle" * axis.circular
        + "."
    )
    # With a fixed number of intervals the prior has decided whether the curve matters.
    if 0 < (before := fit.prior_relevance[name]) < 1:
        sentence += (
            f" Probability that it matters at all: {probability(fit.relevance[name])} "
            f"({probability(before)} before the data)."
        )
    yield sentence
    if len(regions := fit.regions(name)):
        caption = f"Regions{of} given as prior beliefs, and how probable each is"
        yield _listing(caption, axis, regions)
        believed = axis.holds(regions[regions["belief"] != "no effect"]).any(axis=0)
        if any(
            axis.holds(fit.windows(name, by=by))[:, believed].any() for by in fit.levels or [None]
        ):
            yield "A window overlaps a region. sensitivity() shows whether it holds without them."
    if fit.levels and len(differing := fit.differing_stretches(name)):
        yield _listing(f"Where the levels differ{of}", axis, differing)


def _of(fit: FunctionalFit, name: str, level: Hashable) -> str:
    return f" for {listed(which)}" if (which := _which(fit, name, level)) else ""


def _which(fit: FunctionalFit, name: str, level: Hashable) -> list[Hashable]:
    return [*[name] * (len(fit.curve_names) > 1), *[level] * (level is not None)]


def _spans(axis: Axis, table: pd.DataFrame, columns: tuple[str, str] = _ENDS) -> list[str]:
    ends = zip(*(axis.positions(table[column]) for column in columns), strict=True)
    spans = [" to ".join(map(axis.show, dict.fromkeys(pair))) for pair in ends]
    # Lags give their unit once: "55 to 46 days before".
    return [re.sub(r"( \w+ before)(?= to \d+\1$)", "", span) for span in spans]


def window_names(
    fit: FunctionalFit, name: str, level: Hashable, windows: pd.DataFrame
) -> list[str]:
    """A short name for each window, such as ``rain: Oct to Nov (+)``."""
    prefix = f"{listed(which)}: " if (which := _which(fit, name, level)) else ""
    pairs = zip(_spans(fit._axis(name), windows), windows["sign"], strict=True)
    return [f"{prefix}{span} ({'+' if sign > 0 else '-'})" for span, sign in pairs]


def _listing(caption: str, axis: Axis, table: pd.DataFrame) -> Listing:
    columns: dict[str, Sequence[str]] = {
        end: list(map(axis.show, axis.positions(table[end]))) for end in _ENDS
    }
    for name in filter(_FORMATS.__contains__, table):
        columns[_HEADS.get(name, name)] = list(map(_FORMATS[name], table[name]))
    if "core_start" in table:
        columns["core"] = _spans(axis, table, _CORE)
    return Listing(caption, columns)


def _accuracy(observed: np.ndarray, fitted: np.ndarray) -> tuple[float, float]:
    """R² and the root mean squared error."""
    unit = unit_of(observed - observed.mean())
    error = np.mean(((observed - fitted) / unit) ** 2)
    return float(1 - error / np.var(observed / unit)), float(unit * np.sqrt(error))
