"""Each score beside what the other scores, and a few fitted effects, lead one to expect."""

import numpy as np

from bayesift.inference.selection.summary_statistics.agreement import Misfit
from bayesift.inference.selection.summary_statistics.readings import Reading

# An exact copy predicts a score with no error but that of its printed digits.
_LEAST_VARIANCE = 1e-6


def expected_scores(reading: Reading, found: Misfit, wrong: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of ``SelectionFit.expected_scores``. The ``wrong`` signs were reversed.

    With e what the effects leave and Ω its precision, e_j given the rest is off by (Ωe)_j / Ω_jj,
    with the variance 1 / Ω_jj.
    """
    given, vectors = reading.given, reading.spectrum.vectors
    variance = 1 / (vectors**2 @ (1 / found.noise))
    mean = given.scores - variance * (vectors @ (found.residuals / found.noise))
    # A doubted score is held to the variance that a sound one would have.
    variance = np.maximum(variance - found.variances[1] * reading.doubt, _LEAST_VARIANCE)
    r = np.clip(mean / np.sqrt(given.n - 1), -1 + 1e-12, 1 - 1e-12)
    sign = np.where(wrong, -1, 1)
    return {
        "observed": sign * given.z,
        "expected": r * np.sqrt((given.counts - 2) / (1 - r**2)),
        "residual": (sign * given.scores - mean) / np.sqrt(variance),
        "n": given.counts,
        "treatment": np.select([reading.doubt > 0, wrong], ["set aside", "reversed"], "used"),
    }
