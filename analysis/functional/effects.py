"""What a functional fit says of its curves: windows, coefficient functions, levels and regions."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.analysis.functional.axis import Axis, Point
from bayesift.analysis.functional.cores import SURE, Stretch
from bayesift.analysis.functional.estimates import CoefficientEstimates
from bayesift.analysis.functional.regions import draw_prior, region_table
from bayesift.analysis.functional.windows import Window, WindowSearch
from bayesift.custom_steps.functional.layout import SHARED
from bayesift.data.arguments import check_count, check_share
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.predictors import Predictors
from bayesift.data.errors import DataError
from bayesift.inference.functional.posterior import Posterior, View, unit_of
from bayesift.inference.functional.steps import runs
from bayesift.models.functional.priors import MAX_INTERVALS
from bayesift.models.functional.settings import Settings

#: The columns of a table of windows that are in the units of an effect.
EFFECTS = ["effect", "lower", "upper"]


class CurveEffects:
    """The part of a functional fit that is about β(t).

    Where a method takes `name`, that picks one of several curves. `level` picks a level of ``by``,
    and gives the shared function plus that level's departure; without it, the shared function. The
    methods on windows call that argument `by`, since their `level` is a probability.
    """

    def __init__(self, data: Predictors, settings: Settings, posterior: Posterior) -> None:
        self.data, self.settings, self._posterior = data, settings, posterior
        self._estimates: dict[View, CoefficientEstimates] = {}

    @property
    def curves(self) -> dict[str, Curves]:
        """The curves by name. A lone one is called ``"X"``."""
        return dict(self.data.curves)

    @property
    def curve_names(self) -> tuple[str, ...]:
        return tuple(self.data.curves)

    @property
    def levels(self) -> tuple[Hashable, ...]:
        """The levels of ``by``, if any."""
        return self.data.levels

    def axis(self, name: Hashable = None) -> Axis:
        """A curve's grid, with its cells' widths and the names of its points."""
        c = self._curve(name)
        curves = self.data.curves[self.curve_names[c]]
        return Axis(curves, self._posterior.layout.weights[c], self.settings.period[c])

    def _curve(self, name: Hashable) -> int:
        return self.curve_names.index(self.data.name_of(name))

    def _view(self, name: Hashable, level: Hashable) -> View:
        own = () if level is None else ((self.data.code_of(level), 1),)
        return self._curve(name), ((SHARED, 1), *own)

    @cached_property
    def _before(self) -> Posterior:
        return draw_prior(self._posterior.layout)

    def _of(self, view: View) -> CoefficientEstimates:
        if view not in self._estimates:
            c = view[0]
            raised = any(belief.matters for belief in self.settings.beliefs[c])
            self._estimates[view] = CoefficientEstimates(
                self._posterior,
                view,
                self.axis(self.curve_names[c]),
                self.settings.max_half_width[c],
                self._before.intervals(view) if raised else None,
            )
        return self._estimates[view]

    def _for_curves(self, name: Hashable, table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
        """One curve's table, or those of all of several under a first column ``curve``."""
        if name is not None or len(self.curve_names) == 1:
            return table(self.data.name_of(name))
        return stacked({name: table(name) for name in self.curve_names}, "curve")

    def _windows(
        self,
        name: Hashable,
        by: Hashable,
        ci_prob: float,
        per_sd: bool,
        find: Callable[[WindowSearch], list[Window]],
    ) -> pd.DataFrame:
        def table(name: str) -> pd.DataFrame:
            estimates = self._of(self._view(name, by))
            found = estimates.window_table(find(estimates.search), ci_prob)
            return in_sds(self, name, found) if per_sd else found

        return self._for_curves(name, table)

    def windows(
        self,
        name: Hashable = None,
        level: float = SURE,
        *,
        by: Hashable = None,
        ci_prob: float = 0.95,
        per_sd: bool = False,
    ) -> pd.DataFrame:
        """Each effect whose sign is sure: where it starts, where it ends, and how large it is.

        A window grows from its core, the shortest stretch whose total effect has a known sign.
        In each draw it runs on from there for as long as β stays above a quarter of its peak.
        Where ``regions`` have raised the prior, the data must also have multiplied the odds of the
        core's sign by 4, so that a belief alone makes no window.

        Parameters
        ----------
        name : str, optional
            One of several curves. By default all, under a first column ``curve``.
        level : float, default 0.95
            The least probability of a core's sign.
        by : optional
            A level of ``by``. By default the shared function.
        ci_prob : float, default 0.95
            The probability of the intervals.
        per_sd : bool, default False
            Whether to give effects for a rise of one standard deviation in place of one unit.
            It is that of the curve's mean over the window, among the fit's rows, and without the
            season if that was adjusted for.

        Returns
        -------
        DataFrame
            A row for each window. ``start`` and ``end`` both belong to it: they are the posterior
            medians, widened to hold the core. ``sign`` is 1 or −1, and ``probability`` is that of
            an effect of this sign. ``effect`` is the mean change in the linear predictor when the
            curve rises by one unit on all of the window, wherever its ends lie, with the interval
            ``lower`` to ``upper``. The ends' intervals are ``start_lower`` to ``start_upper`` and
            ``end_lower`` to ``end_upper``. The core is ``core_start`` to ``core_end``.
        """
        if isinstance(name, float) and str(name) not in self.curve_names:
            return self.windows(None, name, by=by, ci_prob=ci_prob, per_sd=per_sd)
        if self.levels and level in self.levels:
            raise DataError(f"level is a probability here. Pick a level with by={level!r}.")
        least = check_share("level", level)
        return self._windows(name, by, ci_prob, per_sd, lambda search: search.windows(least))

    def likeliest_windows(
        self,
        name: Hashable = None,
        n: int = 3,
        *,
        by: Hashable = None,
        ci_prob: float = 0.95,
        per_sd: bool = False,
    ) -> pd.DataFrame:
        """Up to `n` effects that fall short of being windows, the likeliest first.

        They are the windows of the levels 0.9, 0.8, ... 0.5 that are no part of one of a higher
        level, or failing all those the best that there are. The other arguments and the columns
        are those of ``windows``.
        """
        most = check_count("n", n)
        return self._windows(name, by, ci_prob, per_sd, lambda search: search.likeliest(most))

    def effect(
        self,
        start: Point | None = None,
        end: Point | None = None,
        name: Hashable = None,
        *,
        by: Hashable = None,
        ci_prob: float = 0.95,
        per_sd: bool = False,
    ) -> pd.Series:
        """The total effect of a stretch with fixed ends, or of the whole curve.

        Parameters
        ----------
        start, end : points of the curve, optional
            By default its first and its last. With ``period``, a `start` after the `end` means the
            stretch that crosses the cut.
        name, by, ci_prob, per_sd
            As in ``windows``.

        Returns
        -------
        Series
            ``start`` and ``end``, the first and last points held, each with its whole cell;
            ``sign``, the likelier one, or 0 if no draw has an effect there; its ``probability``;
            and ``effect``, ``lower`` and ``upper``.
        """
        axis = self.axis(name)
        first, last = axis.stretch(
            axis.labels[0] if start is None else start, axis.labels[-1] if end is None else end
        )
        table = self._of(self._view(name, by)).stretch_table(first, last, ci_prob)
        return (in_sds(self, name, table) if per_sd else table).iloc[0].rename("effect")

    def effect_draws(
        self, windows: pd.DataFrame, name: Hashable = None, *, by: Hashable = None
    ) -> np.ndarray:
        """Draws of the effect of each row of a table.

        Parameters
        ----------
        windows : DataFrame
            Rows of ``windows`` or ``likeliest_windows``, whose ends then vary from draw to draw.
            A table without their cores is read as fixed stretches, from ``start`` to ``end``.
        name, by
            As in ``windows``.

        Returns
        -------
        ndarray, shape (row, chain × draw)
        """
        axis, estimates = self.axis(name), self._of(self._view(name, by))
        ends = [axis.stretch(*pair) for pair in zip(windows["start"], windows["end"], strict=True)]
        if {"core_start", "sign"} <= set(windows):
            signed = zip(ends, windows["sign"], strict=True)
            return estimates.window_effects([Stretch(*pair, int(sign)) for pair, sign in signed])
        return estimates.effects(*np.array(ends, np.int64).reshape(-1, 2).T)

    def regions(self, name: Hashable = None) -> pd.DataFrame:
        """What became of each belief given as ``regions``.

        A row for each: ``start``, ``end``, the ``belief`` in words, its ``strength``, and the
        probability that it is true, ``prior`` and ``posterior``.
        """

        def table(name: str) -> pd.DataFrame:
            view = self._view(name, None)
            beliefs = self.settings.beliefs[view[0]]
            before = self._before if beliefs else self._posterior
            return region_table(beliefs, self.axis(name), view, before, self._posterior)

        return self._for_curves(name, table)

    def coefficient(
        self, name: Hashable = None, level: Hashable = None, ci_prob: float = 0.95
    ) -> pd.DataFrame:
        """β(t), per unit of t, indexed by ascending t.

        The columns are the posterior ``mean`` with a pointwise band, ``lower`` and ``upper``;
        ``support``, the probability that β(t) ≠ 0, and ``prior_support``; ``steps``, the step
        estimate; ``mode``, β at the most probable state visited; the probabilities that β(t) is
        ``positive`` and ``negative``; and the ``width`` of the cell that the point stands for.
        """
        return self._of(self._view(name, level)).coefficient(ci_prob)

    def intervals(
        self,
        name: Hashable = None,
        level: Hashable = None,
        n: int | None = None,
        *,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """The step estimate in disjoint pieces.

        It is the sum of `n` intervals nearest to the posterior mean. By default it has as few as
        the posterior allows, and besides them any window, or stretch with a support of ½ or more,
        that they miss.

        Returns
        -------
        DataFrame
            A row for each piece: ``start`` and ``end``, which both belong to it; ``height``, the
            estimate of β there; ``probability``, the support averaged over it; and ``lower`` and
            ``upper``, a credible interval for the average of β over it.
        """
        if n is not None and check_count("n", n, 0) > MAX_INTERVALS:
            raise DataError(f"n must be at most {MAX_INTERVALS}, not {n}.")
        return self._of(self._view(name, level)).intervals(n, ci_prob)

    def beta_draws(self, name: Hashable = None, level: Hashable = None) -> np.ndarray:
        """Draws of β(t), of shape (chain, draw, t)."""
        return self._posterior.function(self._view(name, level))

    def interval_count(self, name: Hashable = None, level: Hashable = None) -> pd.DataFrame:
        """The ``prior`` and ``posterior`` probability of each number of intervals."""
        view = self._view(name, level)
        prior, counts = self._posterior.prior_count(view), self._posterior.count(view).ravel()
        table = {
            "prior": prior,
            "posterior": np.bincount(counts, minlength=len(prior)) / len(counts),
        }
        return pd.DataFrame(table).rename_axis("intervals")

    @property
    def probability_no_effect(self) -> float:
        """The posterior probability that no curve has any effect, in any level."""
        return float(np.mean(~self._posterior.active.any(axis=-1)))

    @property
    def relevance(self) -> pd.Series:
        """By curve, the posterior probability that it matters at all."""
        curve, active = self._posterior.layout.curve_of_slot, self._posterior.active
        shares = [active[..., curve == c].any(axis=-1).mean() for c in range(len(self.data.curves))]
        return pd.Series(shares, pd.Index(self.curve_names, name="curve"), name="relevance")

    @property
    def prior_relevance(self) -> pd.Series:
        """By curve, the probability before the data that it matters at all."""
        layout = self._posterior.layout
        blocks = tuple((level, 1) for level in (SHARED, *range(layout.n_levels)))
        none = [self._posterior.prior_count((c, blocks))[0] for c in range(len(layout.weights))]
        return 1 - pd.Series(none, self.relevance.index, name="prior_relevance")

    @property
    def probability_levels_differ(self) -> float | None:
        """The posterior probability that some level has a departure. None without ``by``."""
        layout = self._posterior.layout
        departures = self._posterior.active[..., layout.level[layout.kind_of_slot] != SHARED]
        return float(departures.any(axis=-1).mean()) if self.levels else None

    def differences(self, name: Hashable = None) -> pd.DataFrame:
        """By t, the ``probability`` that the levels' coefficients differ, and its ``prior``."""
        self.data.code_of(next(iter(self.levels), None))
        view = self._curve(name), tuple((code, 1) for code in range(len(self.levels)))
        table = {
            "probability": self._of(view).support,
            "prior": self._posterior.prior_support(view),
        }
        return pd.DataFrame(table, self.axis(name).labels, copy=True)

    def differing_stretches(self, name: Hashable = None) -> pd.DataFrame:
        """Where the levels more likely differ than not: ``start``, ``end``, ``probability``."""
        axis, chance = self.axis(name), self.differences(name)["probability"].to_numpy()
        first, last, _ = runs(chance >= 0.5, axis.circular)
        return axis.ends(first, last).assign(
            probability=axis.averages(first, last, chance).clip(0, 1)
        )

    def departure(
        self,
        level: Hashable,
        reference: Hashable = None,
        name: Hashable = None,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """A level's β(t) less the shared one, or less the level `reference`'s, as ``coefficient``.

        With two levels the data cannot tell which of them departs, so give a `reference`.
        """
        other = () if reference is None else ((self.data.code_of(reference), -1),)
        view = self._curve(name), ((self.data.code_of(level), 1), *other)
        return self._of(view).coefficient(ci_prob)


def curve_means(fit: CurveEffects, name: Hashable, table: pd.DataFrame) -> np.ndarray:
    """Each row's mean over each stretch of a table, (row, stretch), less any adjusted season."""
    axis, anomalies = fit.axis(name), fit.data.anomalies(fit.data.name_of(name))
    cells = axis.holds(table) * (axis.widths / axis.widths.mean())
    return (axis.curves.values if anomalies is None else anomalies) @ cells.T / cells.sum(axis=1)


def curve_sds(fit: CurveEffects, name: Hashable, table: pd.DataFrame) -> np.ndarray:
    """The standard deviation of ``curve_means`` for each stretch."""
    means = curve_means(fit, name, table)
    return unit_of(means) * np.std(means / unit_of(means), axis=0, ddof=1)


def in_sds(fit: CurveEffects, name: Hashable, table: pd.DataFrame) -> pd.DataFrame:
    """A table of stretches, with their effects for a rise of one standard deviation."""
    sds = curve_sds(fit, name, table)
    return table.assign(**{column: table[column] * sds for column in EFFECTS})


def stacked(tables: dict[Hashable, pd.DataFrame], name: str) -> pd.DataFrame:
    """Tables one under another, with their keys in a first column."""
    keyed = [table.assign(**{name: [key] * len(table)}) for key, table in tables.items()]
    whole = pd.concat([table for table in keyed if len(table)] or keyed[:1], ignore_index=True)
    return whole[[name, *whole.columns.drop(name)]]
