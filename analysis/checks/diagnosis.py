"""All the checks together. One fault often sets off several, so that which explains most leads."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesift.analysis.checks import dependence, distribution, mean, risk_sets, space
from bayesift.analysis.checks.working import Regressors, WorkingFit
from bayesift.analysis.responses import Responses

_CHECKS = (
    mean.bends,
    mean.varying_slopes,
    distribution.excess_zeros,
    distribution.skew,
    distribution.outliers,
    distribution.unequal_noise,
    distribution.misleading_weights,
    risk_sets.unproportional_hazards,
    risk_sets.matched_sets,
    space.spatial_correlation,
    dependence.clustering,
    dependence.serial_correlation,
)


def diagnose(responses: Responses, regressors: Regressors) -> Iterator[str]:
    """Warnings, each with its remedy. Each is of a fault that those before it do not explain."""
    seen = responses.observations
    # What an exact fit leaves is rounding, whose patterns mean nothing.
    if seen.family.has_scale and np.max(responses.typical.sigma) < 1e-7 * np.ptp(seen.y):
        return
    yield from distribution.counts_as_measurements(seen)
    fit = first = WorkingFit.of(responses, regressors)
    checks = list(_CHECKS)
    while found := {check: finding for check in checks if (finding := check(fit))}:
        lead = max(found, key=lambda check: found[check].gain)
        yield found[lead].message
        if (cured := found[lead].cured) is None:
            return
        fit = replace(cured, uncured=first.response)
        checks.remove(lead)
    yield from distribution.overdispersion(fit)
