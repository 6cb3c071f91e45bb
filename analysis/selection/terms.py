"""What a variable selection says of its terms and its models."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.analysis.fit import Fit
from bayesift.analysis.selection import remarks, single_models
from bayesift.analysis.selection.sets import credible_sets
from bayesift.custom_steps.selection.table import Shape
from bayesift.data.arguments import check_count
from bayesift.data.errors import DataError
from bayesift.data.tables.design import Table
from bayesift.inference.selection import bayes_factors
from bayesift.inference.selection.convergence import convergence_warning
from bayesift.inference.selection.posterior import Posterior
from bayesift.inference.selection.tally import log_sum
from bayesift.models.selection.listed import Terms
from bayesift.models.selection.model_priors import ModelPrior
from bayesift.models.selection.priors import NO_SIGNAL, EBGlobal, Prior, Zellner
from bayesift.models.selection.problem import pad

_MOST_JOINT = 30
_MOST_TOP = 2**20


class TermTables(Fit):
    """The first layer of :class:`~bayesift.SelectionFit`: names attached to γ's posterior."""

    def __init__(self, posterior: Posterior, prior: Prior) -> None:
        self._posterior, self._problem = posterior, posterior.problem
        self.table: Table = posterior.problem.table
        self.prior: Prior = prior
        self.model_prior: ModelPrior = posterior.problem.model_prior
        self.method, self.n_obs = posterior.engine.method, self.table.n_obs
        self.always: tuple[str, ...] = tuple(posterior.problem.restrictions["always"])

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
        return self._by_term(np.exp(self._posterior.summaries.log_in), 1.0, "inclusion")

    @property
    def prior_inclusion(self) -> pd.Series:
        """The same before the data, under the model prior with its restrictions."""
        return self._by_term(self._problem.restricted.inclusion, 1.0, "prior_inclusion")

    @property
    def inclusion_log_bf(self) -> pd.Series:
        """The natural log of each term's posterior odds of inclusion over its prior odds.

        It is missing for a term that is in all models or none, or that sampling never tried.
        """
        return self._by_term(
            bayes_factors.inclusion_log_bf(self._posterior), np.nan, "inclusion_log_bf"
        )

    def matched_log_bf(self, terms: Terms | None = None) -> pd.Series:
        """The same across matched models, for ``terms`` or every candidate.

        The models that hold a term but none of its interactions are compared with the same models
        without it. An interaction then lends no evidence to its parents. Each term that is in an
        interaction, or is one, costs a fit.
        """
        self._check_own_posterior("matched_log_bf")
        problem = self._problem
        chosen = (
            list(range(len(problem.free))) if terms is None else problem.model_of(terms, "terms")
        )
        found = bayes_factors.matched_log_bf(self._posterior, chosen)
        return pd.Series(found, self._terms[problem.free[chosen]], float, "matched_log_bf")

    @cached_property
    def _usual_sets(self) -> pd.DataFrame:
        return credible_sets(self._posterior)

    def credible_sets(self, level: float = 0.95, purity: float = 0.5) -> pd.DataFrame:
        """Small disjoint sets of correlated terms, of which at least one is in the model.

        Parameters
        ----------
        level : float, default 0.95
            The least probability that a set holds a term of the model.
        purity : float, default 0.5
            The least absolute correlation between two terms of a set.

        Returns
        -------
        DataFrame
            A row for each set: ``terms`` (a tuple, the likeliest first), ``probability``,
            ``purity`` and ``lead``, the likeliest term. A sure term is a set of one.
        """
        if (level, purity) == (0.95, 0.5):
            return self._usual_sets.copy()
        return credible_sets(self._posterior, level, purity)

    def joint_inclusion(self, terms: Iterable[str] | None = None) -> pd.DataFrame:
        """The probability that both of two terms are in, for ``terms`` or the 30 most probable."""
        if terms is None:
            chosen = np.sort(np.argsort(-self.inclusion.to_numpy(), kind="stable")[:_MOST_JOINT])
        else:
            names = [terms] if isinstance(terms, str) else terms
            chosen = np.array([self.table.design.term_index(name, "terms") for name in names], int)
        free = np.isin(chosen, self._problem.free)
        numbers, back = np.unique(np.searchsorted(self._problem.free, chosen[free]), False, True)
        found = self._posterior.joint(numbers)[np.ix_(back, back)]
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

    def _model(self, terms: Terms, argument: str) -> np.ndarray:
        model = self._numbers(terms, argument)
        if not self._problem.can_fit(model):
            raise DataError(
                f"{argument}: the columns of {self._names(model)} are linearly dependent, or "
                "too many for the rows. Leave a term out."
            )
        return model

    def top_models(self, n: int = 10) -> pd.DataFrame:
        """The ``n`` best models, in order: ``terms``, ``probability``, ``log_bf``, ``r2``.

        ``terms`` is a tuple that includes those always in, and ``log_bf`` is against the model with
        no others. Models that were listed by name have a ``name``. A sampled fit lists the models
        that it visited, and adds each one's ``frequency``; its probabilities are in their exact
        ratios, on an estimated scale.
        """
        n, posterior = check_count("n", n), self._posterior
        if self.method != "mcmc" and min(np.log2(n), self._problem.restricted.log2_count) > 20:
            raise DataError(f"top_models lists at most {_MOST_TOP:,} models. Ask for fewer.")
        models = posterior.best(min(n, _MOST_TOP))
        scores, empty = (
            posterior.scorer.scores(models),
            posterior.scorer.scores(pad([[]])).log_evidence[0],
        )
        # A quadrature's error, or a sampler's, must not leave the probabilities a sum above 1.
        log_total = max(posterior.log_total, float(log_sum(scores.log_weight)))
        columns = {
            "terms": [self._names(model) for model in models],
            "probability": np.exp(np.minimum(scores.log_weight - log_total, 0)),
            "log_bf": scores.log_evidence - (empty if np.isfinite(empty) else np.nan),
            "r2": scores.r2,
        }
        if posterior.mixing is not None:
            columns["frequency"] = posterior.sample.frequency(models)
        table = pd.DataFrame(columns)
        if named := self._problem.named_models:
            terms = {name: self._names(self._numbers(name)) for name in named}
            names = [", ".join(k for k in terms if terms[k] == held) for held in table["terms"]]
            table.insert(0, "name", names)
        return table

    def _numbers(self, terms: Terms, argument: str = "models") -> np.ndarray:
        return np.array(self._problem.model_of(terms, argument), int)

    @cached_property
    def best_model(self) -> tuple[str, ...]:
        """The terms of the most probable model."""
        return self._names(self._posterior.best(1)[0])

    @cached_property
    def median_model(self) -> tuple[str, ...]:
        """The terms with inclusion of at least ½, less any that the likelier ones rule out."""
        return self._names(single_models.median_model(self._posterior))

    @cached_property
    def predictive_model(self) -> tuple[str, ...]:
        """The terms of the model whose fitted values are nearest to those of the average.

        It is found by adding and dropping terms, from the nearest of the 32 most probable models.
        """
        return self._names(single_models.predictive_model(self._posterior))

    def log_bayes_factor(self, terms: Terms, against: Terms = ()) -> float:
        """The natural log of the Bayes factor of one model against another.

        Each is a list of terms, a formula, or a name that ``models`` gave it.
        """
        models = pad([self._model(terms, "terms"), self._model(against, "against")])
        first, second = self._posterior.scorer.scores(models).log_evidence
        if not np.isfinite([first, second]).all():
            raise DataError("The evidence of one of these models is unknown: no draw fell on it.")
        return float(first - second)

    def model_size(self) -> pd.DataFrame:
        """The ``prior`` and ``posterior`` probability of each number of candidate terms."""
        prior = self._problem.restricted.sizes
        columns = {"prior": prior, "posterior": self._posterior.summaries.sizes[: len(prior)]}
        return pd.DataFrame(columns, pd.RangeIndex(len(prior), name="size")).clip(0, 1)

    # How far to trust it

    def indicator_draws(self, term: str) -> np.ndarray:
        """Whether a term is in, (chain, draw)."""
        sample, number = self._posterior.sample, self._problem.model_of([term], "term")
        held = np.isin(sample.models, number).any(axis=1) | (not number)
        return held[sample.draws].astype(np.int8)

    @property
    def size_draws(self) -> np.ndarray:
        """The number of candidate terms in the model, (chain, draw)."""
        return (self._posterior.sample.models >= 0).sum(axis=1)[self._posterior.sample.draws]

    def diagnostics(self) -> pd.DataFrame:
        """For a sampled fit, how well each candidate's inclusion probability is known.

        ``frequency`` is the share of draws that hold the term, which is the published estimate.
        ``mcse`` is the Monte Carlo error of ``inclusion``, ``r_hat`` the indicator's split R-hat,
        and ``ess`` the number of independent draws that would give that error.
        """
        if self._posterior.mixing is None:
            raise DataError("An exact fit has no Monte Carlo error. Use method='mcmc' to sample.")
        inclusion = self.inclusion.iloc[self._problem.free]
        return pd.DataFrame({"inclusion": inclusion, **vars(self._posterior.mixing)})

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05 and every Monte Carlo error at most 0.025."""
        return convergence_warning(self._posterior) is None

    @property
    def skipped_mass(self) -> float:
        """A bound on the posterior probability of the models that enumeration passed over."""
        return float(self._posterior.summaries.skipped)

    @property
    def g(self) -> float | None:
        """The value of g if it is the same in all models, as under eb-global; otherwise None."""
        if not isinstance(self._problem.prior, Zellner):
            return None
        shape = Shape(self.n_obs, self._posterior.p, 0, self._problem.form.base, 0, 0)
        g = float(self._problem.prior.value(shape))
        return 0.0 if g <= NO_SIGNAL else g

    def _own_warnings(self) -> list[str]:
        said = [convergence_warning(self._posterior), *self._posterior.remarks.warnings]
        if isinstance(self.prior, EBGlobal) and self.g == 0:
            said.append(
                "The data show no signal: the fitted g is 0, so every coefficient stays at its "
                "prior mean and the inclusion probabilities are only those of the prior."
            )
        return list(filter(None, said))

    @cached_property
    def notes(self) -> list[str]:
        """Dropped rows, limits on size, copied columns and the like."""
        return [*remarks.notes(self._problem, self.prior), *self._posterior.remarks.notes]

    def _check_own_posterior(self, what: str) -> None:
        if self._posterior.offsets is not None:
            raise DataError(
                f"{what} needs the whole model, and this fit is one part of a larger PyMC model. "
                "Change that model, and sample it again."
            )
