"""What a selection's declaration tells its step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesift.custom_steps.base.variables import Part
from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.glm.target import GlmTarget
from bayesift.custom_steps.selection.regression import Form
from bayesift.custom_steps.selection.table import Scorer
from bayesift.data.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class ZellnerPart(Part):
    """What ``add_zellner`` declared.

    Attributes
    ----------
    centre
        ``centred_intercept`` is the linear predictor at this value of the columns.
    pseudo_prior_sd
        The standard deviation of each entry of ``beta_raw`` while its term is out.
    tolerance
        A column is dependent on others if they leave less than this share of its length.
    target_of
        From X, the response and its rows to what a non-Gaussian family's chain samples.
    """

    prior: Scorer
    form: Form
    space: Space
    listed: np.ndarray | None
    centre: np.ndarray
    pseudo_prior_sd: np.ndarray
    tolerance: float
    target_of: Callable[[np.ndarray, np.ndarray, Rows], GlmTarget]

    @cached_property
    def term_of_column(self) -> np.ndarray:
        """The candidate term of each column of X, or −1 for a column that is always in."""
        widths = np.diff(self.space.starts)
        terms = np.r_[np.full(self.form.base - 1, -1), np.repeat(np.arange(len(widths)), widths)]
        return terms[np.argsort(self.form.order)]
