"""The mean response over draws of η, for very many rows. NumPy's own exp does not vectorise."""

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel
from bayesift.custom_steps.kernels.dense import FAST
from bayesift.custom_steps.kernels.lanes import exp


@kernel(error_model="numpy", fastmath=FAST)
def mean_of_inverse_link(eta: np.ndarray, logit: bool, most: float) -> np.ndarray:
    """Each row's mean of exp(η) or, under the ``logit``, of expit(η). η is cut at ``most``."""
    means = np.empty(len(eta))
    for i in range(len(eta)):
        total = 0.0
        for s in range(eta.shape[1]):
            rate = exp(max(min(eta[i, s], most), -700.0))
            total += rate / (1.0 + rate) if logit else rate
        means[i] = total / eta.shape[1]
    return means
