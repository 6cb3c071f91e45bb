"""Checks of the response's distribution: zeros, skew, outliers, unequal noise and weights."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from bayesift.analysis.checks.working import FALSE_ALARM, Finding, WorkingFit
from bayesift.analysis.display.printed import listed
from bayesift.analysis.responses import Observations
from bayesift.data.source import quoted
from bayesift.models.families import FAMILIES, are_counts
from bayesift.models.variance.choice import variance_asked
from bayesift.models.variance.search import search_variance

_MOST_OUTLIERS = 10
# Another model fits far better if it gains this much in log-likelihood, and this much a row.
_FAR, _FAR_EACH = 8.0, 0.02
# Zero-inflated counts are tried on so many rows, at these shares of extra zeros and values of r.
_MOST_ROWS, _EXTRA_ZEROS = 2000, np.array([0, 0.04, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_SHAPES = np.r_[2.0 ** np.arange(-4, 6, 0.5), 1e6]


def _is_far_better(gain: float, fit: WorkingFit) -> bool:
    return gain > max(_FAR, _FAR_EACH * fit.n)


def _with_response(fit: WorkingFit, expression: str) -> str:
    """The fit's formula with the response put into ``expression``, between double quotes."""
    head, _, terms = (fit.formula or f"{quoted(fit.seen.name)} ~ ...").partition("~")
    return f'"{expression.format(head.strip())} ~ {terms.strip()}"'


def counts_as_measurements(seen: Observations) -> Iterator[str]:
    """Counts with an offset were probably not meant to be Gaussian."""
    fixed_offset = seen.cases.rows.offset is not None and seen.offset_draws is None
    if seen.family.is_gaussian and fixed_offset and are_counts(seen.y):
        yield (
            f"{seen.name} holds counts and has an offset, but was fitted as Gaussian. If the "
            "offset is a log exposure, refit with family='negative-binomial'."
        )


def excess_zeros(fit: WorkingFit) -> Finding | None:
    """A measurement that is often exactly 0, or counts with more zeros than their family gives."""
    seen, y = fit.seen, fit.seen.y
    if (zeros := np.count_nonzero(y == 0)) < 5 or y.min() < 0 or zeros == len(y):
        return None
    if seen.family.is_count:
        gain, second = _gain_of_extra_zeros(fit), f"{_with_response(fit, 'I({} - 1)')} with "
        second += "family='negative-binomial'"
    else:
        commonest = np.unique(y[y > 0], return_counts=True)[1].max()
        spike = seen.family.has_scale and zeros > max(0.05 * len(y), 3 * int(commonest))
        gain, second = np.inf if spike else 0.0, "with family='gamma'"
    message = (
        f"{seen.name} has excess zeros: {zeros / len(y):.0%} of the rows, more than the "
        f"{seen.family.name} family allows. What makes a zero may differ from what sets the size. "
        f"Make two fits: {_with_response(fit, 'I({} > 0)')}, and on the rows above 0, {second}."
    )
    if not fit.takes_other_families:
        message += " Those take no weights, and no correlation but that within groups."
    return Finding(message, gain, None) if gain > _FAR else None


def _gain_of_extra_zeros(fit: WorkingFit) -> float:
    """That of zero-inflated negative binomial counts over plain ones, at the same means."""
    step, typical = -(-len(fit.seen.y) // _MOST_ROWS), fit.responses.typical
    y, eta = fit.seen.y[::step], (typical.eta + fit.shift[:, None])[::step]
    expected = np.exp(replace(typical, eta=eta).log_likelihood(np.zeros(len(y))))
    if np.sum(y == 0) <= expected.sum() + 0.5 * np.sqrt(np.sum(expected * (1 - expected))):
        return 0.0
    shapes, best = np.r_[typical.parameters[:1, 0], _SHAPES][None], []
    for share in _EXTRA_ZEROS:
        shifted = np.tile(eta - np.log1p(-share), shapes.size)
        logs = FAMILIES["negative-binomial"].log_likelihood(y, None, shifted, shapes, 1.0)
        logs += np.log1p(-share)
        logs[y == 0] = np.log(share + np.exp(logs[y == 0]) + 1e-300)
        best.append(logs.sum(axis=0).max())
    return float(max(best) - best[0])


def overdispersion(fit: WorkingFit) -> Iterator[str]:
    """Counts or amounts that vary more than their family allows, unless other faults explain it."""
    seen, eta = fit.seen, fit.responses.typical.eta[:, 0]
    trials, what = seen.cases.rows.trials, "counts" if seen.family.is_discrete else "values"
    before, after = (
        seen.family.overdispersion(seen.y, 1.0 if trials is None else trials, at)
        for at in (eta, eta + fit.shift)
    )
    if after > max(3.1, before / 2):
        remedy = "family='negative-binomial'" if trials is None else "a group for each row"
        yield (
            f"The {what} are overdispersed: they vary more than the {seen.family.name} family "
            "allows, so this fit is overconfident. Refit with "
            f"{remedy if seen.family.is_discrete else _logged_in_words(fit)}."
        )


def _logged_in_words(fit: WorkingFit) -> str:
    function = "log" if fit.seen.y.all() else "log1p"
    if not fit.formula:
        return f"{function}({fit.seen.name}) as the response"
    logged = _with_response(fit, function + "({})")
    return f"the formula {logged}, and predict with scale='original'"


def skew(fit: WorkingFit) -> Finding | None:
    """A positive measurement that the same columns fit far better on a log scale."""
    seen, typical, counts = fit.seen, fit.responses.typical, are_counts(fit.seen.y)
    y, rows = seen.y + 0.5 * (counts and not seen.y.all()), seen.cases.rows
    if not seen.family.has_scale or y.min() <= 0 or rows.offset is not None or rows.transformed:
        return None
    columns, weights = fit.columns, (fit.weights > 0) * seen.row_weights
    if seen.noise.dependent or seen.noise.groups:
        columns = np.column_stack([columns, np.log(typical.eta[:, 0].clip(y.min()))])
    logged = replace(fit, response=np.log(y / y.max()), weights=weights, columns=columns)
    own = fit.log_likelihood
    if not seen.family.is_gaussian:
        own = typical.log_likelihood(seen.y).sum() + len(y) * (np.log(2 * np.pi) + 1) / 2
    gain = logged.log_likelihood - np.log(y[weights > 0]).sum() - own
    # The logarithm of a gamma variable has a long left tail, and that of a log-normal has none.
    errors = logged.errors[weights > 0]
    is_gamma = np.mean(errors**3) < -_gamma_skew(errors.var()) / 2 * errors.std() ** 3
    remedy = _logged_in_words(fit)
    if fit.takes_other_families and (is_gamma or not seen.y.all()):
        remedy = "family='gamma'" if seen.y.all() else "family='negative-binomial'"
    message = (
        f"{seen.name} is skewed: it fits far better on a log scale, so a few large values dominate "
        f"this fit, and the intervals are wrong. Refit with {remedy}."
    )
    return Finding(message, gain, None) if _is_far_better(gain, fit) else None


def _gamma_skew(variance: float) -> float:
    """About minus the skewness of the logarithm of a gamma variable, from its variance."""
    return float(2 * np.tanh(np.sqrt(variance) / 2))


def outliers(fit: WorkingFit) -> Finding | None:
    """Each of the farthest rows is held against the nearer ones, so that several cannot hide."""
    seen, kept = fit.seen, np.flatnonzero(fit.weights)
    if not seen.family.is_gaussian:
        return None
    residuals = (fit.root * fit.response / fit.unit if fit.uncured is None else fit.residuals)[kept]
    n, order = len(kept), np.argsort(-np.abs(residuals - np.median(residuals)))
    count, distances = 0, []
    for j in range(min(_MOST_OUTLIERS, 1 + n // 20)):
        rest = residuals[order[j + 1 :]]
        sd = max(rest.std(ddof=1), 1e-8) * np.sqrt(1 + 1 / len(rest))
        distances.append(abs(residuals[order[j]] - rest.mean()) / sd)
        if 2 * n * stdtr(len(rest) - 1, -distances[-1]) < FALSE_ALARM / 4:
            count = j + 1
    if not count:
        return None
    far = kept[order[:count]]
    cured = replace(fit, weights=np.where(np.isin(np.arange(len(seen.y)), far), 0, fit.weights))
    ratio = np.mean(fit.residuals**2) / max(np.mean(cured.residuals**2), 1e-300)
    gain = n / 2 * np.log(ratio) - np.log(n * np.array(distances[:count])).sum()
    if _is_lopsided(residuals, np.sign(residuals[order[:count]]).mean()):
        return Finding(_long_tail_in_words(fit), gain, None)
    # The student family would also give up any variance that was learnt.
    robust = fit.takes_other_families and seen.weights is None
    remedy = "with family='student'" if robust else "without them to see whether the answer holds"
    rows, verb = ("Row", "is a gross outlier") if count == 1 else ("Rows", "are gross outliers")
    message = (
        f"{rows} {listed(list(seen.cases.index[far]))} {verb}, "
        f"{min(distances[count - 1], 1e6):,.0f} {'' if count == 1 else 'or more '}standard "
        "deviations from the fit of the others, which can change every probability here. See "
        f"outliers(), and check the data, or refit {remedy}."
    )
    return Finding(message, gain, cured)


def _is_lopsided(residuals: np.ndarray, side: float) -> bool:
    """Whether the bulk leans to the outliers' ``side``, by its octiles, whose error is 1.15/√n."""
    low, middle, high = np.quantile(residuals, [0.125, 0.5, 0.875])
    lean = side * (low + high - 2 * middle) / max(high - low, 1e-300)
    return bool(lean > max(3.0 / np.sqrt(len(residuals)), 0.1))


def _long_tail_in_words(fit: WorkingFit) -> str:
    original = fit.seen.cases.rows.original
    remedy = "For those, transform the response, or model its skew in PyMC"
    if original is not None and original.min() > 0 and fit.takes_other_families:
        remedy = "Try family='gamma', without the transform"
    return (
        "The residuals are skewed: they have one long tail, and not a few stray rows. Intervals "
        "for new rows are too short on that side, and family='student' would bias the mean. "
        f"{remedy}."
    )


def unequal_noise(fit: WorkingFit) -> Finding | None:
    """What ``variance="auto"`` would have found, in a fit that did not look."""
    seen, rows = fit.seen, fit.seen.cases.rows
    looked = seen.family.is_gaussian and variance_asked(rows) != "constant"
    if looked or not seen.family.has_scale or seen.weights is not None or rows.noise is not None:
        return None
    candidates = fit.regressors.candidates()
    units = seen.noise.units() if rows.time or rows.proximity else None
    if (found := search_variance(candidates, fit.responses.linear + fit.errors, (), units)) is None:
        return None
    message = (
        f"The noise is unequal: it {found.model.described()}. That can make a useless term look "
        "important, and hide a real one. Refit with "
        + "family='gaussian' and " * (not seen.family.is_gaussian)
        + "variance='auto'."
    )
    weights = fit.weights * found.model.precisions(candidates.columns)
    return Finding(
        message, found.gain - 3 * len(found.model.features), replace(fit, weights=weights)
    )


def misleading_weights(fit: WorkingFit) -> Finding | None:
    """Weights that fit far worse than none, as those of a survey do."""
    if (given := fit.seen.given_weights) is None:
        return None
    cured = replace(fit, weights=fit.weights / (given / given.mean()))
    gain = cured.log_likelihood - fit.log_likelihood
    message = (
        "The weights fit far worse than none. They are taken as precisions: a row of weight 2 has "
        "half the variance. Survey weights and counts of rows are not that, and make this "
        "fit overconfident. Refit without weights=, and with the variables that set them "
        "among the terms."
    )
    return Finding(message, gain, cured) if _is_far_better(gain, fit) else None
