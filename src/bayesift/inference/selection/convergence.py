"""Whether the chains of a selection agree closely enough, in words."""

import warnings

import numpy as np

from bayesift.data.source import listing
from bayesift.inference.convergence import R_HAT_LIMIT, ConvergenceWarning
from bayesift.inference.selection.posterior import Posterior

MCSE_LIMIT = 0.025


def convergence_warning(posterior: Posterior) -> str | None:
    """Why the chains cannot be trusted, and what to do. None if they can, or there are none."""
    mixing, options = posterior.mixing, posterior.options
    if mixing is None:
        return None
    names = posterior.problem.free_names
    remedy = (
        f"Run longer, with draws={4 * max(options.draws, 250)}, tune={4 * max(options.tune, 125)}"
    )
    if options.draws < 4:
        return f"The chains have not converged: they are too short to check. {remedy}."
    if mixing.r_hat.max() > R_HAT_LIMIT:
        worst = np.argsort(-mixing.r_hat)[: np.count_nonzero(mixing.r_hat > R_HAT_LIMIT)]
        other = ", or use the default sampler" if posterior.engine.sampler == "gibbs" else ""
        return (
            f"The chains have not converged: they disagree on {listing(names[i] for i in worst)} "
            f"(R-hat up to {min(mixing.r_hat.max(), 99):.2f}), so do not rely on this fit. "
            f"{remedy}{other}, or limit the models with max_size."
        )
    others = posterior.engine.parameter_r_hats(posterior)
    if others and others[name := max(others, key=others.__getitem__)] > R_HAT_LIMIT:
        found = f"{name} (R-hat {min(others[name], 99):.2f})"
        return f"The chains have not converged: they disagree on {found}. {remedy}."
    if mixing.mcse.max() > MCSE_LIMIT:
        return (
            "The chains have not converged closely enough: the inclusion of "
            f"{names[mixing.mcse.argmax()]!r} has a Monte Carlo error of {mixing.mcse.max():.2f}. "
            f"{remedy}."
        )
    return None


def warn_unless_converged(posterior: Posterior, stacklevel: int) -> None:
    """``stacklevel`` counts from the caller."""
    if sentence := convergence_warning(posterior):
        warnings.warn(sentence, ConvergenceWarning, stacklevel=stacklevel + 1)
