"""The result of ``bayesift.functional``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from bayesift.analysis.display.account import (
    Account,
    Listing,
    coefficient_listing,
    counted,
    dropped_rows,
    number,
)
from bayesift.analysis.functional import account, remarks
from bayesift.analysis.functional.cores import SURE
from bayesift.analysis.functional.figures import CurveFigures
from bayesift.analysis.functional.fold import split
from bayesift.analysis.functional.idata import draw_groups
from bayesift.analysis.functional.prediction import CurvePredictions
from bayesift.analysis.functional.record import pack, unpack
from bayesift.analysis.functional.sensitivity import (
    OWN,
    Priors,
    WindowSensitivity,
    alternatives,
    compare_windows,
)
from bayesift.analysis.functional.summary import coefficient_draws, ratios, summarise
from bayesift.analysis.responses import Observations
from bayesift.custom_steps.functional.layout import Layout
from bayesift.data.arguments import check_share
from bayesift.data.curves.predictors import Predictors
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.inference.chains import SamplerOptions
from bayesift.inference.functional.chains import sample_posterior
from bayesift.inference.functional.convergence import convergence_warnings, diagnose
from bayesift.inference.functional.posterior import Posterior
from bayesift.inference.jobs import progress, run_jobs
from bayesift.models.families import FAMILIES, choose_family
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.corrections import choose_corrections, trials_of
from bayesift.models.functional.priors import NIG, Adaptive
from bayesift.models.functional.settings import Settings
from bayesift.models.groups import noise_of

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class FunctionalFit(CurvePredictions, CurveFigures):
    """The posterior of a functional regression.

    Where a method takes `name`, that picks one of several curves. `level` picks a level of ``by``,
    and gives the shared function plus that level's departure; without it, the shared function. The
    methods on windows call that argument `by`, since their `level` is a probability.

    Attributes
    ----------
    y : Series
        The response as numbers: 0 and 1 if it has two values.
    data : Predictors
    settings : Settings
    options : SamplerOptions or None
        None if the draws came from a larger model, which the fit cannot sample again.
    """

    kind = "functional"
    method = "mcmc"

    def __init__(
        self,
        data: Predictors,
        y: pd.Series,
        settings: Settings,
        posterior: Posterior,
        options: SamplerOptions | None,
    ) -> None:
        super().__init__(data, settings, posterior)
        self.y, self.options = y, options

    @classmethod
    def sample(
        cls, data: Predictors, y: pd.Series, settings: Settings, options: SamplerOptions
    ) -> Self:
        """Run the chains on checked data, and return the fit."""
        return cls(
            data, y, settings, sample_posterior(data, y.to_numpy(), settings, options), options
        )

    @classmethod
    def from_draws(
        cls,
        data: Predictors,
        y: pd.Series,
        settings: Settings,
        draws: Mapping[str, np.ndarray],
        layout: Layout | None = None,
    ) -> Self:
        """The fit of draws made elsewhere, given as arrays (chain, draw, ...) by role.

        ``draws["offset"]`` holds a sampled offset, (chain, draw, row), with no rows if unknown.
        """
        if "offset" in draws and draws["offset"].size:
            data = replace(data, rows=replace(data.rows, offset=draws["offset"].mean(axis=(0, 1))))
        layout = layout or make_layout(data, y.to_numpy(), settings)
        return cls(data, y, settings, Posterior(layout, dict(draws)), None)

    @property
    def n_obs(self) -> int:
        return len(self.y)

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows ``dropna`` left out."""
        return self.data.n_dropped

    @property
    def prior(self) -> Adaptive | NIG:
        return self.settings.prior

    @property
    def sampler(self) -> str:
        return self.settings.sampler

    @property
    def inclusion(self) -> pd.Series:
        """By covariate, the posterior probability that it is in the model."""
        terms = self.data.design.terms if self.data.design else ()
        shares = np.ones(len(terms))
        if self.settings.selected:
            shares[self.settings.selected] = self._posterior.draws["gamma"].mean(axis=(0, 1))
        return pd.Series(shares, pd.Index(terms, name="term"), name="inclusion")

    @property
    def _at_mean(self) -> bool:
        # A fit of format 1 goes on giving the contrasts that it gave.
        return self.settings.quadrature == "cells"

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """A row for the intercept, each covariate and level, and each parameter of the noise.

        The columns are ``inclusion``, ``mean``, ``sd``, ``lower``, ``upper``,
        ``mean_given_inclusion`` and ``sd_given_inclusion``, in the data's units and on the scale of
        the link. Under ``by`` the intercept is the first level's, at curves of zeros, and another
        level's row is its difference from the first at the mean curves. Binary and count
        responses add ``odds_ratio`` or ``rate_ratio``, with ``_lower`` and ``_upper``.
        """
        draws, slopes = (
            self._posterior.draws,
            coefficient_draws(self.data, self._posterior, self._at_mean),
        )
        others = ["sigma"] * ("sigma" in draws) + self._parameter_names()
        values = [draws["intercept"], *slopes, *(draws[name] for name in others)]
        columns = self.data.columns
        names = [f"{name} (parameter)" if name in columns else name for name in others]
        table = summarise(["Intercept", *columns, *names], values, ci_prob)
        if columns and (ratio := self._observations.family.ratio_name):
            for name, found in ratios(slopes, ratio, ci_prob).items():
                table[name] = np.r_[np.nan, found, np.full(len(others), np.nan)]
        return table

    def preprocessing(self) -> pd.DataFrame:
        """The corrections that ``preprocess="auto"`` compared.

        Returns
        -------
        DataFrame
            A row for each ``curve`` and candidate ``preprocess``, with whether it was ``chosen``.
            ``rmse`` is the error of a ridge regression on rows left out, on the scale of the link.
            It ranks the candidates, and ``cross_validate`` gives the error of the fit itself.
        """
        if not (trials := trials_of(self.data)):
            raise DataError("No corrections were compared. Fit with preprocess='auto'.")
        return pd.DataFrame(trials)

    def _preprocessing_parts(self) -> Iterator[str | Listing]:
        for name, table in self.preprocessing().groupby("curve") if trials_of(self.data) else ():
            of, ranked = f" of {name}" * (len(self.data.curves) > 1), table.sort_values("rmse")
            steps = ", then ".join(map(str, self.data.curves[str(name)].corrections))
            yield Listing(
                f"Corrections{of}, by the error of a ridge regression on rows left out",
                {"preprocess": list(ranked["preprocess"]), "RMSE": [*map(number, ranked["rmse"])]},
                "preprocess",
            )
            yield (
                f"The curves{of} were corrected by {steps}. The windows are those of the result."
                if steps
                else f"The curves{of} were left as they are."
            )

    # Checks

    @property
    def _diagnostics(self) -> pd.DataFrame:
        return diagnose(self.data, self.settings, self._posterior)

    def diagnostics(self, pointwise: bool = False) -> pd.DataFrame:
        """The largest ``r_hat`` and the smallest ``ess`` of β(t), the scalars and fitted values.

        With `pointwise`, a row for each ``quantity`` ``at`` each t, term or row, with ``mcse`` too.
        At most 500 points of a curve and 100 rows are looked at.
        """
        if pointwise:
            return self._diagnostics.copy()
        return self._diagnostics.groupby("quantity", sort=False).agg({"r_hat": "max", "ess": "min"})

    def _own_warnings(self) -> list[str]:
        return convergence_warnings(self._diagnostics, self.settings)

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05, and every ESS at least 100."""
        return not self._own_warnings()

    @property
    def notes(self) -> list[str]:
        """Sentences to read after the results, such as how many values were interpolated."""
        several = len(self.data.curves) > 1
        notes = [f"{n}: " * several + note for n, c in self.data.curves.items() for note in c.notes]
        notes += remarks.threshold_notes(self.data, self.relevance)
        notes += remarks.prior_notes(self.data, self._posterior)
        return [*dropped_rows(self.n_dropped, self.n_obs), *self.data.rows.notes, *notes]

    def _options_to_refit(self) -> SamplerOptions:
        if self.options is None:
            raise DataError(
                "These draws come from a larger model, which the fit cannot sample again. Change "
                "that model and run pm.sample, or fit the part alone with bayesift.functional."
            )
        return self.options

    def _held_out(self, train: np.ndarray, test: np.ndarray) -> tuple[Self, Predictors]:
        kept, left, settings = split(self.data, self.settings, train, test)
        y = self.y.iloc[train]
        choose_family(self.family, y.to_numpy(), kept.rows, str(y.name))
        automatic = [trial["curve"] for trial in trials_of(self.data) if trial["chosen"]]
        kept = choose_corrections(kept, y.to_numpy(), self.family, automatic)
        alike = {n: c.corrected(kept.curves[n].corrections) for n, c in left.curves.items()}
        left = replace(left, curves=alike)
        return self.sample(kept, y, settings, self._options_to_refit()), left

    def sensitivity(self, priors: Priors | None = None, level: float = SURE) -> WindowSensitivity:
        """Refit under other priors, and see whether the windows hold.

        Parameters
        ----------
        priors : list of ``priors.Adaptive``, or a dict of them by name, optional
            By default the fit's own with intervals a third as wide, three times as wide, fewer and
            more; and without the regions, or the fixed number of intervals, if it has those.
        level : float, default 0.95
            As in ``windows``.

        Returns
        -------
        WindowSensitivity
            With ``table``, ``windows`` and ``unsettled``.
        """
        options, least = self._options_to_refit(), check_share("level", level)
        others = alternatives(self.settings, priors)
        refit = partial(self.sample, self.data, self.y, options=options)
        steps = len(others) * options.chains * (options.tune + options.draws)
        with progress("Refitting", steps, options.shows_progress) as advance:
            refits = run_jobs(refit, others.values(), options.workers, advance)
        fits = {OWN: self, **dict(zip(others, refits, strict=True))}
        return compare_windows(
            fits, least, [name for name, fit in fits.items() if not fit.converged]
        )

    def account(self) -> Account:
        """What was fitted, the windows, how well the response is fitted, and the scalars."""
        family, name, checks = self._observations.family, str(self.y.name), self.diagnostics()
        units = {"identity": name, "logit": "the log odds", "log": "the log of the rate"}
        fitted = f"Fitted to {counted(self.n_obs, 'row')}"
        if self.has_rows:
            r2, rmse = account.accuracy(self._observations.per_trial, self._fitted)
            fitted += f": R² {r2:z.3f}, RMSE {number(rmse)}"
            fitted += ", with the groups' effects" * bool(self.data.rows.groups)
        contrasts = " (levels differ from the first at the mean curve)"
        parts: list[str | Listing] = [
            *dropped_rows(self.n_dropped, self.n_obs),
            *self._model_sentences(),
            *self.data.rows.notes,
            *account.curve_parts(self, units[family.link], family.ratio_name),
            f"{fitted}." + " For rows left out, see cross_validate()." * bool(self.options),
            *self._preprocessing_parts(),
            f"Prior: {self.prior}. Sampler: {self.sampler}, with R-hat up to "
            f"{checks['r_hat'].max():.3f} and at least {checks['ess'].min():,.0f} effective draws.",
            *coefficient_listing(
                "Other parameters" + contrasts * bool(self.levels and self._at_mean),
                self.summary(),
                20,
            ),
        ]
        parts += [note for note in self.notes if note not in parts]
        return Account(f"Functional regression for {name}", self.warnings, parts)

    # What the base asks for

    @cached_property
    def _observations(self) -> Observations:
        family, (chains, draws) = FAMILIES[self.settings.family], self._posterior.active.shape[:2]
        noise = noise_of(self.data.rows, family, self.n_obs)
        options = replace(self.options or SamplerOptions(random_seed=0), chains=chains, draws=draws)
        name, y, offsets = str(self.y.name), self.y.to_numpy(), self._posterior.draws.get("offset")
        return Observations(name, y, None, self.data, family, noise, options, offsets)

    @property
    def _why_no_rows(self) -> str | None:
        if "offset" in self._posterior.draws and not self._posterior.draws["offset"].size:
            return "the offset's draws: call bayesift.from_idata inside the model, or with model="
        return None

    def _parameters(self) -> Mapping[str, np.ndarray]:
        return self._posterior.draws

    def _draw_groups(self) -> dict[str, xr.Dataset]:
        return draw_groups(
            self.data, self.settings.selected, self._posterior, self._parameter_names()
        )

    def _declare(self) -> pm.Model:
        if "offset" in self._posterior.draws:
            raise DataError("These draws come from a larger model. Use that model itself.")
        import pymc as pm

        from bayesift.models.functional.declaration import declare

        with pm.Model(model=None) as model:
            declare(self.data, self.y, self.settings, self._posterior.layout)
        return model

    def to_record(self) -> Record:
        """The fit as plain data."""
        return pack(self.data, self.y, self.settings, self._posterior, self.options)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The fit that ``to_record`` described."""
        return cls(*unpack(record))
