"""What a method supplies to :class:`~bayesift.analysis.fit.Fit`, which does the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayesift.analysis.display.account import Account, Displayed
from bayesift.analysis.responses import Cases, Observations

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayesift.data.record import Record


class FitHooks(Displayed):
    """A method's fit writes ``account``, and whichever of these have no default."""

    #: Its name in a saved file.
    kind: ClassVar[str]
    #: Whether the method takes formulas, so that advice may be one.
    _takes_formulas: ClassVar[bool] = False

    @property
    def _observations(self) -> Observations:
        """The data, the family, the noise, and the numbers of chains and draws."""
        raise NotImplementedError

    def _linear_mean(self, cases: Any) -> np.ndarray:
        """The posterior mean of intercept + Xβ for some rows: no offset, and no group effects."""
        raise NotImplementedError

    def _linear_draws(self, cases: Any, draws: np.ndarray) -> np.ndarray:
        """The same at some draws, which are counted chain after chain: (rows, draws)."""
        raise NotImplementedError

    def _parameters(self) -> Mapping[str, np.ndarray]:
        """Those that the model has of sigma, nu, r, the noise's names, the taus and ``effects``.

        Each is (chain, draw), and ``effects`` has a third axis. Other names are ignored.
        """
        raise NotImplementedError

    def _held_out(self, train: np.ndarray, test: np.ndarray) -> tuple[Self, Cases]:
        """The same analysis of the rows at ``train``, and the rows at ``test`` as it takes them."""
        raise NotImplementedError

    def _other_estimators(self, cases: Any) -> dict[str, np.ndarray]:
        """Like ``_linear_mean``, for each estimator but the average."""
        return {}

    def _judge(
        self, cases: Any, y: np.ndarray, weights: np.ndarray | None, levels: np.ndarray
    ) -> np.ndarray | None:
        """For new rows, if it takes no draws: y's log density, and whether it is covered."""
        return None

    def _draw_groups(self) -> dict[str, xr.Dataset]:
        """``posterior`` and any ``sample_stats``."""
        raise NotImplementedError

    def _declare(self) -> pm.Model:
        raise NotImplementedError

    def _own_warnings(self) -> list[str]:
        """The method's own, such as chains that disagree."""
        return []

    def _own_figures(self) -> dict[str, Callable[[], Any]]:
        """The method's plots for the report, by caption."""
        return {}

    def _full_account(self) -> Account:
        """The account for the report, which has room for longer tables."""
        return self.account()

    def to_record(self) -> Record:
        """The fit as plain data."""
        raise NotImplementedError

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The fit that :meth:`to_record` described."""
        raise NotImplementedError

    @property
    def converged(self) -> bool:
        """Whether the chains, if there are any, agree and are long enough."""
        raise NotImplementedError

    @property
    def _why_no_rows(self) -> str | None:
        """What a fit that has no residuals lacks, to follow "outliers needs"."""
        return None

    @property
    def has_rows(self) -> bool:
        """False for a fit that has no residuals, such as one of summary statistics."""
        return self._why_no_rows is None
