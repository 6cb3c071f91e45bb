"""Checks of the mean: an effect that bends, and slopes that vary by group."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from bayesift.analysis.checks.dependence import gain_of_random_effects, possible_groupings
from bayesift.analysis.checks.working import FALSE_ALARM, Finding, WorkingFit
from bayesift.analysis.display.printed import listed
from bayesift.data.rows import NEW, Grouping
from bayesift.data.source import quoted
from bayesift.data.tables.bends import bend_columns, learn_bend

#: What a functional fit's own linear predictor is called among its variables.
FITTED = "the fitted value"
_BEND_ALARM = 0.005
# With very many rows a fault can be sure and yet too small to matter. This is the least gain a row.
_LEAST_GAIN = 0.001
# Of more variables, the likeliest are tried, and as many whose squares best follow the residuals.
_MOST_TRIED, _MOST_BENDS, _FEWEST_VALUES = 16, 6, 5
# So many rows show any bend that matters.
_MOST_ROWS = 20_000


def bends(fit: WorkingFit) -> Finding | None:
    """Add the bend that fits best, for as long as one is significant."""
    known, rows = fit.regressors, slice(None, None, -(-len(fit.response) // _MOST_ROWS))
    some = replace(
        fit, response=fit.response[rows], weights=fit.weights[rows], columns=fit.columns[rows]
    )
    level, splines = _BEND_ALARM / max(len(known.variables), 1), {}
    for k in _worth_trying(fit):
        x, name = known.matrix[rows, known.variables[k]], known.names[k]
        if (known.bends is None or name in known.bends) and len(np.unique(x)) >= _FEWEST_VALUES:
            splines[k] = _spline(x)
    bent: list[int] = []
    while splines and len(bent) < _MOST_BENDS:
        gains = {k: _bend_gain(some, columns, level) for k, columns in splines.items()}
        if gains[best := max(gains, key=gains.__getitem__)] <= _LEAST_GAIN * some.n:
            break
        some = replace(some, columns=np.column_stack([some.columns, splines.pop(best)]))
        bent.append(best)
    if not bent:
        return None
    added = [_spline(known.matrix[:, known.variables[k]]) for k in bent]
    cured = replace(fit, columns=np.column_stack([fit.columns, *added]))
    gain = cured.log_likelihood - fit.log_likelihood - len(bent) * (2 - np.log(level))
    return Finding(_bends_in_words(fit, [known.names[k] for k in bent]), gain, cured)


def _spline(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x, bend_columns(x, learn_bend(x))])


def _bends_in_words(fit: WorkingFit, bent: list[str]) -> str:
    terms, harm = (
        fit.regressors.bends,
        "which can hide a real effect and make a useless one look important",
    )
    if terms is None and bent[0] == FITTED:
        return (
            f"{fit.seen.name} bends against {FITTED}, and the model is linear in the curves. Some "
            "windows may only make up for that. Transform the response or the curves: for spectra, "
            "see preprocess=."
        )
    subject = (
        f"The effect of {bent[0]} bends"
        if len(bent) == 1
        else f"The effects of {listed(bent)} bend"
    )
    if terms is None:
        return f"{subject}, {harm}. Add a square or a spline's columns to the covariates."
    added = " + ".join(terms[name] for name in bent)
    remedy = fit.advice(added, "") if fit.formula else f"a formula that has {added}"
    return f"{subject}, and the fit has only a straight line, {harm}. Refit with {remedy}."


def _worth_trying(fit: WorkingFit) -> np.ndarray:
    """Positions among the variables."""
    known = fit.regressors
    if len(known.variables) <= 2 * _MOST_TRIED:
        return np.arange(len(known.variables))
    scores = []
    for some in np.array_split(known.variables, 1 + known.matrix.size // 2**20):
        squares = np.square(fit.weighted(known.matrix[:, some]))
        scores.append(np.abs(fit.residuals @ squares) / np.maximum(squares.std(axis=0), 1e-300))
    return np.union1d(np.arange(_MOST_TRIED), np.argsort(-np.concatenate(scores))[:_MOST_TRIED])


def _bend_gain(fit: WorkingFit, columns: np.ndarray, level: float) -> float:
    """The gain from a spline over its first column, x, or 0 unless that is significant.

    It must be so by the F test, and by one that holds under unequal noise (HC3).
    """
    columns = fit.weighted(columns)
    basis, triangle = np.linalg.qr(columns - fit.basis @ (fit.basis.T @ columns))
    new = np.abs(triangle.diagonal()) > 1e-6 * np.linalg.norm(columns, axis=0)
    if not new.all():
        # The model has x already. Without it the factorisation is free of rounding's direction.
        columns = columns[:, new]
        basis = np.linalg.qr(columns - fit.basis @ (fit.basis.T @ columns))[0]
    bend, rest = basis[:, int(new[0]) :], fit.residuals - basis @ (fit.residuals @ basis)
    along, dof = fit.residuals @ bend, (bend.shape[1], fit.n - fit.basis.shape[1] - new.sum())
    ratio = along @ along / max(rest @ rest, 1e-300)
    if min(dof) < 1 or fdtrc(*dof, ratio * dof[1] / dof[0]) > level:
        return 0.0
    leverage = np.square(fit.basis).sum(axis=1) + np.square(basis).sum(axis=1)
    spread = bend * (rest / np.maximum(1 - leverage, 0.05))[:, None]
    robust = along @ np.linalg.pinv(spread.T @ spread, hermitian=True) @ along
    return fit.n / 2 * np.log1p(ratio) * (fdtrc(*dof, robust / dof[0]) < level)


def varying_slopes(fit: WorkingFit) -> Finding | None:
    """Whether the groups' own slopes in some variable differ by more than their errors."""
    known, seen = fit.regressors, fit.seen
    if seen.cases.rows.time or seen.cases.rows.proximity or seen.cases.rows.noise:
        return None
    groupings = [*seen.noise.groups, *possible_groupings(seen)]
    tried = [k for k in range(len(known.names[: 2 * _MOST_TRIED])) if known.names[k] != FITTED]
    found = [
        (*_slopes(fit, known.matrix[:, known.variables[k]], grouping), known.names[k], grouping)
        for grouping in groupings
        for k in tried
    ]
    found = [f for f in found if f[0] * len(found) < FALSE_ALARM and f[1] > _LEAST_GAIN * fit.n]
    if not found:
        return None
    _, gain, explained, name, grouping = max(found, key=lambda f: f[1])
    message = (
        f"The slope of {name} varies by {grouping.name!r}, and the fit has one slope for all, so "
        "its probability and its interval may be overconfident. Give each group a slope of its own "
        f"in a PyMC model, and pass slope[{quoted(grouping.name)}] * {name} to "
        "bs.models.add_zellner or add_histogram as offset=."
    )
    return Finding(message, gain, fit.less(explained))


def _slopes(fit: WorkingFit, x: np.ndarray, grouping: Grouping) -> tuple[float, float, np.ndarray]:
    """The p-value, the gain, and the part of the residuals that the groups' slopes explain."""
    codes = np.where(grouping.codes == NEW, len(grouping.levels), grouping.codes)
    sizes = np.bincount(codes, fit.weights).clip(1e-300)

    def within(weighted: np.ndarray) -> np.ndarray:
        return weighted - fit.root * (np.bincount(codes, fit.root * weighted) / sizes)[codes]

    x, residuals = within(fit.weighted(x[:, None])[:, 0]), within(fit.residuals)
    information = np.bincount(codes, x * x)
    used = information > 1e-12 * sizes
    dof = used.sum() - 1, fit.n - fit.basis.shape[1] - np.count_nonzero(sizes > 1e-300) - used.sum()
    if min(dof) < 2:
        return 1.0, 0.0, x
    residuals -= x * (x @ residuals) / (x @ x)
    scores = np.bincount(codes, x * residuals)
    explained = x * (used * scores / information.clip(1e-300))[codes]
    rest = residuals - explained
    ratio = explained @ explained / dof[0] / max(rest @ rest / dof[1], 1e-300)
    # Unequal noise inflates that ratio, and not this one.
    robust = (
        explained
        @ explained
        / max(np.sum(used[codes] * (x * residuals) ** 2 / information.clip(1e-300)[codes]), 1e-300)
    )
    chance = max(fdtrc(*dof, ratio), chdtrc(dof[0], robust * dof[0]))
    return float(chance), gain_of_random_effects(ratio, *dof), explained
