"""What wide data cannot tell: whether the variance that is left is noise or many small effects."""

import numpy as np

from bayesift.custom_steps.selection.evidence import Evidence, variance_factor
from bayesift.inference.selection.posterior import Remarks
from bayesift.inference.selection.states import Sample

# Nothing is said if less than this share is left. It is said first if half is left, and an effect
# has to explain this much of that to be seen.
_LITTLE, _COARSE = 0.1, 0.05
_MOST_DRAWS = 200


def unexplained(evidence: Evidence, sample: Sample) -> Remarks:
    """With more columns than rows, say how much is left, and what could be hiding in it."""
    r = evidence.regression
    dof, columns = r.n - len(r.base), len(r.columns)
    if columns <= dof:
        return Remarks()
    rows = sample.draws.ravel()
    fits = evidence.fit(sample.models[rows[:: len(rows) // _MOST_DRAWS + 1]], solve=False)
    noise = (fits.a + fits.b * fits.t_mean) * variance_factor(fits.dof)
    left = min(float(np.mean(noise * fits.dof / (fits.a + fits.b))), 1.0)
    if left < _LITTLE:
        return Remarks()
    # The gain in fit at which one more term pays for its coefficient and for the choice of it.
    visible = -np.expm1(-np.log(evidence.p**2 * dof) / dof)
    sentence = (
        f"Much is left unexplained by any model of the size found: {left:.0%} of the variance. "
        f"With {r.n:,} rows and {evidence.p:,} candidates, the data cannot tell whether that is "
        f"noise or many effects that each explain under about {visible:.0%} of it. A low "
        "inclusion does not show that a term has no effect."
    )
    return (
        Remarks(warnings=[sentence])
        if left >= 0.5 and visible >= _COARSE
        else Remarks(notes=[sentence])
    )
