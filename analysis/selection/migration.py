"""What a selection that was saved in an earlier format needs, to give the right answers."""

from dataclasses import replace

import numpy as np

from bayesift.analysis.selection.linear import DrawnCoefficients
from bayesift.custom_steps.kernels.likelihood import BINOMIAL, LARGE, POISSON
from bayesift.inference.selection.engines.drawn import FOREIGN
from bayesift.inference.selection.posterior import Posterior
from bayesift.inference.selection.states import Summaries

# In Monte Carlo errors: how far the saved slopes may put a row's η from the mean of its draws.
_MOST_ERRORS = 4
_ROWS_CHECKED = 500


def with_consistent_means(posterior: Posterior) -> Summaries:
    """The summaries of a Laplace fit of format 2, with means that predict as its draws do.

    That format averaged each coefficient under slightly different weights, so large ones that
    should cancel did not. The intercept is always taken from the draws. The slopes are too if they
    disagree with them, as those of a date and of its square can.
    """
    found, problem, drawn = posterior.summaries, posterior.problem, DrawnCoefficients(posterior)
    unit, origin = problem.regression.unit, problem.regression.y_centre
    count = len(drawn.centred_intercept)
    slopes, drawn_slopes = posterior.means[1:], drawn.slopes.mean(axis=0)
    X = problem.table.X
    centred = X[:: -(-len(X) // _ROWS_CHECKED)] - drawn.centre
    errors = (drawn.centred_intercept + centred @ drawn.slopes.T).std(axis=1) / np.sqrt(count)
    present, mean = found.present, found.mean.copy()
    if (np.abs(centred @ (slopes - drawn_slopes)) > _MOST_ERRORS * errors).any():
        slopes, order = drawn_slopes, problem.form.order
        share = np.r_[1.0, (drawn.slopes != 0).sum(axis=0)[order] / count]
        # A column that no draw holds keeps its mean given inclusion, and adds nothing.
        present = np.maximum(share, 1e-300)
        np.divide(np.r_[0.0, slopes[order]] / unit, share, out=mean, where=share > 0)
    mean[0] = (drawn.centred_intercept.mean() - drawn.centre @ slopes - origin) / unit[0]
    return replace(found, present=present, absent=1 - present, mean=mean)


def rescale_large_counts(posterior: Posterior) -> None:
    """Measure a fit of format 2 with counts above ``LARGE`` as it is measured now.

    Its intercept was measured from the mean count, and its evidence from 0, not from the best fit
    of each large row.
    """
    problem, found = posterior.problem, posterior.summaries
    if problem.family.has_scale or problem.table.y.max() <= LARGE:
        return
    code, y, trials = problem.family.likelihood(problem.table.y, problem.table.rows.trials)
    best = 0.0
    if code == POISSON:
        best = y[y > LARGE] @ (np.log(y[y > LARGE]) - 1)
    elif code == BINOMIAL:
        large = np.minimum(y, trials - y) > LARGE
        best = sum(k[large] @ np.log(k[large] / trials[large]) for k in (y, trials - y))
    if problem.table.rows.groups or posterior.engine.sampler == FOREIGN:
        best = 0.0  # Their models are scored by their visits.
    if posterior.engine.method == "laplace":
        record = posterior.engine.record
        posterior.engine.record = record._replace(log_evidence=record.log_evidence - best)
    intercept = problem.scaled(posterior.draws.members[:, 0], posterior.draws.values[:, 0])
    posterior.summaries = replace(
        found,
        mean=np.r_[intercept.mean(), found.mean[1:]],
        variance=np.r_[intercept.var(), found.variance[1:]],
        log_total=found.log_total - best,
    )
