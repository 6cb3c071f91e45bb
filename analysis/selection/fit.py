"""The answer to a variable selection, with names and units attached."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from importlib import import_module
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesift.analysis.selection import remarks as selection_remarks
from bayesift.analysis.selection.prediction import Predictor
from bayesift.analysis.selection.solution import Solution
from bayesift.analysis.selection.summary import coefficient_table
from bayesift.custom_steps.selection.table import Shape
from bayesift.data.errors import DataError
from bayesift.data.source import suggestion
from bayesift.data.tables.design import Table
from bayesift.models.selection.model_priors import ModelPrior
from bayesift.models.selection.priors import NO_SIGNAL, EBGlobal, Prior, Zellner
from bayesift.models.selection.problem import pad

if TYPE_CHECKING:
    from bayesift.analysis.storage.netcdf import Record

_MOST_JOINT = 30
_MOST_TOP = 2**20


class SelectionFit:
    """Which terms explain a response: the result of :func:`bayesift.select`.

    Attributes
    ----------
    method : {"exact", "mcmc"}
    n_obs : int
        The number of rows used.
    prior, model_prior
        Objects of ``bs.priors``.
    always : tuple of str
        The terms that are in every model.
    """

    def __init__(self, solution: Solution, prior: Prior) -> None:
        self._solution, self._problem = solution, solution.problem
        self.table: Table = solution.problem.table
        self.prior: Prior = prior
        self.model_prior: ModelPrior = solution.problem.model_prior
        self.method = solution.method
        self.n_obs = len(self.table.y)
        self.always: tuple[str, ...] = tuple(solution.problem.restrictions["always"])

    # Terms

    def _by_term(self, free: np.ndarray, forced: float, name: str) -> pd.Series:
        values = np.full(len(self.table.design.terms), forced)
        values[self._problem.free] = free
        return pd.Series(values, self._terms.copy(), name=name)

    @cached_property
    def _terms(self) -> pd.Index:
        return pd.Index(self.table.design.terms, name="term")

    @property
    def inclusion(self) -> pd.Series:
        """P(the term is in the model | data). A sampled fit's is Rao-Blackwellised."""
        return self._by_term(np.exp(self._solution.findings.log_in), 1.0, "inclusion")

    @property
    def prior_inclusion(self) -> pd.Series:
        """The same before the data, under the model prior with its restrictions."""
        return self._by_term(self._problem.restricted.inclusion, 1.0, "prior_inclusion")

    @property
    def inclusion_log_bf(self) -> pd.Series:
        """The natural log of each term's posterior odds of inclusion over its prior odds.

        It is missing for a term that is in all models or none, or that sampling never tried. A
        sampled fit cannot resolve posterior log odds above 36.
        """
        found, prior = self._solution.findings, self._problem.restricted.inclusion
        with np.errstate(divide="ignore", invalid="ignore"):
            log_bf = found.log_in - found.log_out - np.log(prior) + np.log1p(-prior)
        defined = np.isfinite(log_bf) & (prior < 1 - 1e-13)
        return self._by_term(np.where(defined, log_bf, np.nan), np.nan, "inclusion_log_bf")

    def joint_inclusion(self, terms: Iterable[str] | None = None) -> pd.DataFrame:
        """The probability that both of two terms are in, for ``terms`` or the 30 most probable."""
        if terms is None:
            chosen = np.sort(np.argsort(-self.inclusion.to_numpy(), kind="stable")[:_MOST_JOINT])
        else:
            names = [terms] if isinstance(terms, str) else terms
            chosen = np.array([self.table.design.term_index(name, "terms") for name in names], int)
        free = np.isin(chosen, self._problem.free)
        numbers, back = np.unique(np.searchsorted(self._problem.free, chosen[free]), False, True)
        found = self._solution.joint(numbers)[np.ix_(back, back)]
        single = np.ones(len(chosen))
        single[free] = np.diag(found)
        joint = np.outer(single, single)
        joint[np.ix_(free, free)] = found
        return pd.DataFrame(joint.clip(0, 1), self._terms[chosen], self._terms[chosen])

    def substitutes(self, terms: Iterable[str] | None = None, below: float = -0.2) -> pd.DataFrame:
        """Pairs of terms that stand in for each other, the strongest first.

        These are the pairs, among the terms of :meth:`joint_inclusion`, whose indicators have a
        posterior ``correlation`` under ``below``. ``either`` and ``both`` are probabilities.
        """
        table = self.joint_inclusion(terms)
        joint = table.to_numpy()
        single, (i, j) = np.diag(joint), np.triu_indices(len(joint), 1)
        sd = np.sqrt(single * (1 - single))
        correlation = (joint[i, j] - single[i] * single[j]) / np.maximum(sd[i] * sd[j], 1e-6)
        pairs = pd.DataFrame(
            {
                "term": table.index[i],
                "other": table.index[j],
                "correlation": correlation.clip(-1, 1),
                "either": (single[i] + single[j] - joint[i, j]).clip(0, 1),
                "both": joint[i, j],
            }
        )
        return pairs[correlation < below].sort_values("correlation", ignore_index=True)

    # Models

    def _names(self, model: np.ndarray) -> tuple[str, ...]:
        terms = self.table.design.terms
        numbers = [*self._problem.free[model[model >= 0]], *self._problem.forced]
        return tuple(terms[i] for i in sorted(numbers))

    def _model(self, terms: Any, argument: str) -> np.ndarray:
        model = pad([self._problem.model_of(terms, argument)])
        if not np.isfinite(self._solution.scores(model).log_evidence[0]):
            raise DataError(
                f"{argument}: the columns of {self._names(model[0])} are linearly dependent, or "
                "too many for the rows. Leave a term out."
            )
        return model

    def top_models(self, n: int = 10) -> pd.DataFrame:
        """The ``n`` most probable models, best first.

        ``terms`` is a tuple that includes those always in, and ``log_bf`` is against the model with
        no others. A sampled fit lists the models it visited, and adds each one's ``frequency``;
        its probabilities are in their exact ratios, on a scale estimated from repeat visits.
        """
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
            raise DataError(f"n must be a whole number of at least 1, not {n!r}.")
        solution = self._solution
        if self.method != "mcmc" and min(np.log2(n), self._problem.restricted.log2_count) > 20:
            raise DataError(f"top_models lists at most {_MOST_TOP:,} models. Ask for fewer.")
        models = solution.best(min(int(n), _MOST_TOP))
        fits = solution.scores(models)
        empty = solution.scores(pad([[]])).log_evidence[0]
        columns = {
            "terms": [self._names(model) for model in models],
            "probability": np.exp(np.minimum(fits.log_weight - solution.findings.log_total, 0)),
            "log_bf": fits.log_evidence - empty,
            "r2": fits.r2,
        }
        if solution.mixing is not None:
            columns["frequency"] = solution.frequency(models)
        return pd.DataFrame(columns)

    @property
    def best_model(self) -> tuple[str, ...]:
        """The terms of the most probable model."""
        return self._names(self._solution.findings.top[0])

    @cached_property
    def median_model(self) -> tuple[str, ...]:
        """The terms with inclusion of at least ½, less any that the likelier ones rule out."""
        log_in, space = self._solution.findings.log_in, self._problem.space
        chosen = np.flatnonzero(log_in >= np.log(0.5) - 1e-9).tolist()
        if not self._allows(chosen):
            order = np.lexsort([np.diff(space.parent_starts), -log_in.round(9)])[: len(chosen)]
            chosen = []
            for term in order:
                if self._allows(larger := sorted([*chosen, term])):
                    chosen = larger
        return self._names(np.array(chosen, int))

    def _allows(self, terms: list[int]) -> bool:
        space = self._problem.space
        needing = np.repeat(np.arange(len(space.log_odds)), np.diff(space.parent_starts))
        return bool(
            len(terms) <= space.max_terms
            and np.diff(space.starts)[terms].sum() <= space.max_columns
            and np.isin(space.parents[np.isin(needing, terms)], terms).all()
            and np.isfinite(self._solution.scores(pad([terms])).log_weight[0])
        )

    def log_bayes_factor(self, terms: Any, against: Any = ()) -> float:
        """The natural log of the Bayes factor of one model, given by its terms, against another."""
        models = self._model(terms, "terms"), self._model(against, "against")
        first, second = (self._solution.scores(m).log_evidence for m in models)
        return float(first[0] - second[0])

    def model_size(self) -> pd.DataFrame:
        """The ``prior`` and ``posterior`` probability of each number of candidate terms."""
        prior = self._problem.restricted.sizes
        columns = {"prior": prior, "posterior": self._solution.findings.sizes[: len(prior)]}
        return pd.DataFrame(columns, pd.RangeIndex(len(prior), name="size")).clip(0, 1)

    # Coefficients and predictions

    @cached_property
    def _columns(self) -> pd.Index:
        return pd.Index(["Intercept", *self.table.design.columns])

    @property
    def coefficients(self) -> pd.Series:
        """The posterior mean of each coefficient, averaged over models, ``Intercept`` first."""
        return pd.Series(self._solution.means, self._columns.copy(), name="mean")

    def model_coefficients(self, terms: Any) -> pd.Series:
        """The posterior means within one model, with 0 for the columns that it lacks."""
        means = self._solution.model_means(self._model(terms, "terms")[0])
        return pd.Series(means, self._columns.copy(), name="mean")

    def summary(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """A row for each column, ``Intercept`` first, in the data's units.

        ``mean``, ``sd`` and the equal-tailed interval ``lower`` to ``upper`` count a term that is
        out as 0. Their twins ending in ``_given_inclusion`` do not, and are missing for a term that
        sampling never visited. A sampled fit adds the diagnostics of each inclusion probability.
        """
        table = coefficient_table(self._solution, ci_prob).set_axis(self._columns.copy())
        term = self.table.design.term_of_column
        table.insert(0, "inclusion", np.r_[1.0, self.inclusion.to_numpy()[term]])
        if self.method == "mcmc":
            found = self.diagnostics().reindex(self._terms)
            for name in ("mcse", "r_hat", "ess"):
                table[name] = np.r_[np.nan, found[name].to_numpy()[term]]
        return table

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._solution)

    def _estimator(self, estimator: str) -> tuple[pd.Series, np.ndarray | None]:
        if estimator not in ("average", "best", "median"):
            raise DataError(f"estimator must be 'average', 'best' or 'median', not {estimator!r}.")
        if estimator == "average":
            return self.coefficients, None
        terms = self.best_model if estimator == "best" else self.median_model
        return self.model_coefficients(terms), self._model(terms, "estimator")

    def predict(
        self,
        new: Any,
        ci_prob: float = 0.95,
        *,
        estimator: str = "average",
        target: str = "observation",
        weights: Any = None,
    ) -> pd.DataFrame:
        """Predict new rows: ``mean``, ``lower`` and ``upper``, on their index.

        Parameters
        ----------
        new : table or array
            Columns are matched by name. One row may be a Series, a dict or a 1-D array.
        ci_prob : float, default 0.95
        estimator : {"average", "best", "median"}, default "average"
            Average over the models, or use one.
        target : {"observation", "mean"}, default "observation"
            What the interval is for: a new observation, or its expected value.
        weights : number, array or column name, optional
            The precisions of the new observations. By default, those in the column that gave the
            fit its weights, or else 1.
        """
        if target not in ("observation", "mean"):
            raise DataError(f"target must be 'observation' or 'mean', not {target!r}.")
        coefficients, model = self._estimator(estimator)
        X, index = self.table.design.matrix(new)
        noise = np.zeros(len(X))
        if target == "observation":
            noise = 1 / self._predictor.weights(new, index, weights)
        lower, upper = self._predictor.intervals(X, noise, ci_prob, model).T
        return pd.DataFrame(
            {"mean": _linear(X, coefficients), "lower": lower, "upper": upper}, index
        )

    def predict_mean(self, new: Any, *, estimator: str = "average") -> np.ndarray:
        """The ``mean`` of :meth:`predict` alone, which costs far less than the intervals."""
        return _linear(self.table.design.matrix(new)[0], self._estimator(estimator)[0])

    @property
    def fitted(self) -> pd.Series:
        """The model-averaged mean of each row of the data."""
        return pd.Series(_linear(self.table.X, self.coefficients), self.table.index, name="fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response less ``fitted``."""
        return (self.table.y - self.fitted).rename("residual")

    # Draws and diagnostics

    def draws_of(self, column: str) -> np.ndarray:
        """One coefficient's draws, (chain, draw), exactly 0 where its term is out."""
        if column not in self._columns:
            raise DataError(f"{column!r} is not a column. {suggestion(column, self._columns)}")
        drawn, where = self._solution.draws, self._columns.get_loc(column)
        member = self._problem.kernel_columns[where]
        values = (drawn.values * (drawn.members == member)).sum(axis=1)
        return values.reshape(self._solution.sample.draws.shape)

    def indicator_draws(self, term: str) -> np.ndarray:
        """Whether a term is in, (chain, draw)."""
        sample, number = self._solution.sample, self._problem.model_of([term], "term")
        held = np.isin(sample.models, number).any(axis=1) | (not number)
        return held[sample.draws].astype(np.int8)

    @property
    def size_draws(self) -> np.ndarray:
        """The number of candidate terms in the model, (chain, draw)."""
        return (self._solution.sample.models >= 0).sum(axis=1)[self._solution.sample.draws]

    def diagnostics(self) -> pd.DataFrame:
        """For a sampled fit, how well each candidate's inclusion probability is known.

        ``frequency`` is the share of draws that hold the term, which is the published estimate.
        ``mcse`` is the Monte Carlo error of ``inclusion``, ``r_hat`` the indicator's split R-hat,
        and ``ess`` the number of independent draws that would give that error.
        """
        if self._solution.mixing is None:
            raise DataError("An exact fit has no Monte Carlo error. Use method='mcmc' to sample.")
        inclusion = self.inclusion.iloc[self._problem.free]
        return pd.DataFrame({"inclusion": inclusion, **vars(self._solution.mixing)})

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05 and every Monte Carlo error at most 0.025."""
        return selection_remarks.convergence_warning(self._solution) is None

    @property
    def g(self) -> float | None:
        """The value of g if it is the same in all models, as under eb-global; otherwise None."""
        if not isinstance(self._problem.prior, Zellner):
            return None
        shape = Shape(self.n_obs, self._solution.p, 0, self._problem.form.base, 0, 0)
        g = float(self._problem.prior.value(shape))
        return 0.0 if g <= NO_SIGNAL else g

    @property
    def warnings(self) -> list[str]:
        """Reasons not to take the fit at face value, which its account gives first."""
        said = [selection_remarks.convergence_warning(self._solution), *self._solution.warnings()]
        if isinstance(self.prior, EBGlobal) and self.g == 0:
            said.append(
                "The data show no signal: the fitted g is 0, so every coefficient stays at its "
                "prior mean and the inclusion probabilities are only those of the prior."
            )
        return [sentence for sentence in said if sentence]

    @cached_property
    def notes(self) -> list[str]:
        """Dropped rows, limits on size, copied columns and the like."""
        return selection_remarks.notes(self._problem, self.prior) + self._solution.notes()

    @cached_property
    def idata(self) -> Any:
        """ArviZ data, with the log-likelihood. An exact fit's draws are independent.

        Variables too large to hold are expanded only for the entries that are read.
        """
        from bayesift.analysis.selection.idata import groups
        from bayesift.custom_steps.base.compat import make_idata

        return make_idata(groups(self._solution))

    @cached_property
    def model(self) -> Any:
        """The ``pm.Model``; see :func:`bayesift.models.add_zellner`."""
        from bayesift.models.selection.declaration import model_of

        return model_of(self._problem)

    # Other fits of the same question

    def refit(self, *, table: Table | None = None, **changes: Any) -> SelectionFit:
        """The same analysis with another ``prior``, ``model_prior`` or set of rows."""
        from bayesift.analysis.selection.run import fit_selection

        same: dict[str, Any] = {"prior": self.prior, "model_prior": self.model_prior}
        same |= {
            "family": self._problem.family.name,
            "method": self.method,
            "sampler": self._solution.sampler,
            "options": self._solution.options,
        }
        changed = {key: value for key, value in changes.items() if value is not None}
        return fit_selection(table or self.table, **(same | self._problem.restrictions | changed))

    def sensitivity(self, priors: Any = None, g: Any = None, model_priors: Any = ()) -> Any:
        """How inclusion moves across ``priors``, fixed values of ``g`` and ``model_priors``."""
        return _part("selection.sensitivity").sensitivity(self, priors, g, model_priors)

    def cross_validate(self, folds: Any = 10, random_seed: Any = None) -> Any:
        """The prediction error when each fold in turn is left out."""
        return _part("cross_validation").cross_validate(self, folds, random_seed)

    # Display

    def plot_inclusion(self, *args: Any, **options: Any) -> Any:
        """Posterior inclusion against its prior."""
        return _part("selection.plots").plot_inclusion(self, *args, **options)

    def plot_models(self, *args: Any, **options: Any) -> Any:
        """The map of the best models, with each term's sign."""
        return _part("selection.plots").plot_models(self, *args, **options)

    def plot_coefficients(self, *args: Any, **options: Any) -> Any:
        """Each coefficient as a spike and a slab."""
        return _part("selection.plots").plot_coefficients(self, *args, **options)

    def plot_size(self, *args: Any, **options: Any) -> Any:
        """The posterior of the model's size against its prior."""
        return _part("selection.plots").plot_size(self, *args, **options)

    def plot_residuals(self, *args: Any, **options: Any) -> Any:
        """Residuals against fitted values, and their normal quantile plot."""
        return _part("selection.plots").plot_residuals(self, *args, **options)

    def plot_convergence(self, *args: Any, **options: Any) -> Any:
        """The trace of the model's size, and each chain's inclusion frequencies."""
        return _part("selection.plots").plot_convergence(self, *args, **options)

    def __repr__(self) -> str:
        return _part("selection.account").text(self)

    def _repr_html_(self) -> str:
        return _part("selection.account").html(self)

    # Files

    def to_record(self) -> Record:
        return _part("selection.record").to_record(self._solution, self.prior)

    @classmethod
    def from_record(cls, record: Record) -> SelectionFit:
        return cls(*_part("selection.record").from_record(record))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NetCDF file, data included, that :func:`bayesift.load` and ArviZ can open."""
        _part("storage.netcdf").write(path, self.to_record())

    def __reduce__(self) -> tuple[Any, ...]:
        # Threads and PyMC models do not pickle; joblib and scikit-learn need the fit to.
        record = self.to_record()
        record.groups.clear()
        return type(self).from_record, (record,)


def _part(name: str) -> Any:
    """A module that the first answer should not wait for."""
    return import_module(f"bayesift.analysis.{name}")


def _linear(X: np.ndarray, coefficients: pd.Series) -> np.ndarray:
    values = coefficients.to_numpy()
    return values[0] + X @ values[1:]
