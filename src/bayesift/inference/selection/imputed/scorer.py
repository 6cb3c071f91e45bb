"""Single models of a posterior that mixes many completed tables."""

import numpy as np

from bayesift.inference.selection.posterior import Posterior, VisitScorer


class MixtureScorer(VisitScorer):
    """A model's probability is its weight in the sample, since its evidence has no closed form."""

    def __init__(self, posterior: Posterior) -> None:
        super().__init__(posterior.problem, posterior.sample)
        self._means = posterior.means

    def mode(self, model: np.ndarray) -> np.ndarray:
        """The averaged linear predictor, regressed on the model's columns in the fit's table."""
        problem, X, means = self.problem, self.problem.table.X, self._means
        owners = problem.column_owners[problem.kernel_columns[1:]]
        held = (owners == len(problem.free)) | np.isin(owners, model)
        contrasts, slopes = problem.contrasts, np.zeros(len(held))
        centred = contrasts - contrasts.mean(axis=0)
        size = np.maximum(np.ptp(centred[:, held], axis=0), 1e-300)
        slopes[held] = np.linalg.lstsq(centred[:, held] / size, centred @ means[1:], None)[0] / size
        return np.r_[means[0] + X.mean(axis=0) @ (means[1:] - slopes), slopes]
