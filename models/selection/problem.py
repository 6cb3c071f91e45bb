"""The arguments of a variable selection, checked and put in the form that the kernels take."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from bayesift.custom_steps.kernels.likelihood import LARGE
from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.correlated import CorrelatedEvidence, centred_rows
from bayesift.custom_steps.selection.evidence import Evidence, column_owners
from bayesift.custom_steps.selection.regression import Form, Reduction, Regression
from bayesift.data.arguments import check_count
from bayesift.data.errors import DataError
from bayesift.data.gaps import Gaps
from bayesift.data.source import suggestion
from bayesift.data.tables.design import Design
from bayesift.data.tables.table import Table
from bayesift.models.families import Family, choose_family
from bayesift.models.imputation.unequal import UnequalNoise
from bayesift.models.noise import Noise, noise_of, with_noise
from bayesift.models.selection.listed import (
    Models,
    Terms,
    check_heredity,
    listed_models,
    term_numbers,
)
from bayesift.models.selection.model_priors import (
    MODEL_PRIORS,
    TAPER,
    ModelPrior,
    default_model_prior,
    is_tapered,
    taper_start,
)
from bayesift.models.selection.priors import PRIORS, Prior, Zellner
from bayesift.models.selection.restricted_prior import RestrictedPrior

T = TypeVar("T")
#: Prior log odds that no evidence outweighs, and that leave a weight eight decimals.
CERTAIN = 2.0**25
NO_POSSIBLE_MODEL = (
    "models: each has linearly dependent columns, or too many for the rows. List smaller ones."
)


def pad(models: Sequence[Sequence[int] | np.ndarray]) -> np.ndarray:
    """Sorted term numbers, a sequence for each model, as one array padded with −1."""
    sizes = np.array([len(model) for model in models])
    padded = np.full((len(models), sizes.max(initial=0)), -1, np.int32)
    padded[np.arange(padded.shape[1]) < sizes[:, None]] = np.concatenate([[], *models])
    return padded


@dataclass(frozen=True, eq=False)
class Problem:
    """A variable selection to be solved. The kernels number only the ``free`` terms."""

    #: Its response is coded as the family reads it.
    table: Table
    family: Family
    #: The correlation of a Gaussian response's rows. In other families, groups enter η.
    noise: Noise
    prior: Prior
    model_prior: ModelPrior
    #: ``always``, ``max_size``, ``heredity`` and ``models``, as plain data.
    restrictions: dict[str, Any]
    free: np.ndarray
    forced: list[int]
    form: Form
    space: Space
    listed: np.ndarray | None
    #: The size past which the prior falls, where the default is tapered.
    taper: int | None
    #: The products of all pairs of the reduced columns, if many responses share them.
    gram: np.ndarray | None = None

    @cached_property
    def restricted(self) -> RestrictedPrior:
        return RestrictedPrior(self.space, self.listed)

    @property
    def contrasts(self) -> np.ndarray:
        """X, without any differences between strata, of which a partial likelihood says nothing."""
        return self.table.rows.within_strata(self.table.X)

    @cached_property
    def regression(self) -> Regression:
        """The least-squares problem of independent rows, which knows the columns' rank."""
        return self._regression_on(self.reduced())

    def reduced(self) -> Reduction:
        """The work on the columns, which any response can share."""
        table, q = self.table, self.form.base
        reduction = Reduction(self.contrasts, table.weights, self.form)
        if (weak := np.abs(np.diag(reduction.base)[1:q]) <= reduction.tolerance).any():
            name = table.design.columns[self.form.order[weak.argmax()]]
            raise DataError(
                f"always: {name!r} is a linear combination of the other terms that are always in. "
                "Leave it out."
            )
        # Summary statistics come as a few centred rows, whose ones stand for those of all.
        reduction.base[0] *= np.sqrt(table.n_obs / len(table.y))
        return reduction

    def _regression_on(self, reduction: Reduction) -> Regression:
        regression = reduction.regression(self.response, self.table.n_obs)
        if not self.family.has_scale and regression.y_centre > LARGE:
            # The intercept is measured from here, and beside a large count it would be rounded off.
            return replace(regression, y_centre=0.0)
        return regression

    @property
    def column_owners(self) -> np.ndarray:
        return column_owners(self.space, self.form.base)

    def scaled(self, members: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Coefficients of the kernels' columns ``members``, in the units of :attr:`regression`."""
        return (values - self.regression.y_centre * (members == 0)) / self.regression.unit[members]

    def by_column(self, members: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Models' padded coefficients as the intercept's and then X's, with 0 for the rest."""
        dense = np.zeros((*members.shape[:-1], len(self.form.order) + 2))
        places = np.concatenate([[0], self.form.order + 1, [-1]])
        np.put_along_axis(dense, places[members], values, axis=-1)
        return dense[..., :-1]

    def by_term(self, free: np.ndarray, forced: float) -> np.ndarray:
        """A value for each of the design's terms, from the candidates' and one for the others."""
        values = np.full(len(self.table.design.terms), forced)
        values[self.free] = free
        return values

    def in_data_order(self, scaled: np.ndarray, *, spread: bool = False) -> np.ndarray:
        """A value for each of the kernels' columns, in the data's order and units.

        A ``spread`` is rescaled but, unlike a location, not shifted.
        """
        values = (scaled * self.regression.unit)[self.kernel_columns]
        values[0] += 0.0 if spread else self.regression.y_centre
        return values

    def correlated(self) -> CorrelatedEvidence:
        """The evidence under ``noise``, as a function of its parameters."""
        evidence = Evidence(self.prior, self.regression, self.space)
        rows = centred_rows(self.table.X, self.response, self.table.weights)
        return CorrelatedEvidence(evidence, self.form, self.noise, rows)

    @property
    def response(self) -> np.ndarray:
        """y, less the offset if the link is the identity."""
        offset = self.table.rows.offset
        return (
            self.table.y if offset is None or not self.family.has_scale else self.table.y - offset
        )

    @cached_property
    def free_names(self) -> list[str]:
        return [self.table.design.terms[i] for i in self.free]

    @cached_property
    def kernel_columns(self) -> np.ndarray:
        """The kernels' number for the intercept and then for each column of X."""
        return np.argsort(np.r_[0, self.form.order + 1])

    @cached_property
    def centre(self) -> np.ndarray:
        """The weighted mean of each column of X."""
        return self.regression.centre[np.argsort(self.form.order)]

    @cached_property
    def pseudo_prior_sd(self) -> np.ndarray:
        """The spread of ``beta_raw`` for a column that is out.

        It is about two standard errors, so that a stock sampler can switch the column on.
        """
        unit, trials = self.regression.unit, self.table.rows.trials
        per_unit = 2 * unit[self.kernel_columns[1:]]
        if self.family.c is None:
            return per_unit / np.sqrt(self.table.n_obs)
        return (
            per_unit / unit[0] * np.sqrt(self.family.c / (1 if trials is None else trials.mean()))
        )

    def under(self, prior: Prior) -> "Problem":
        """The same problem with another prior on g. The rest of the prior must be unchanged."""
        other = replace(self, prior=prior)
        vars(other).update(regression=self.regression, restricted=self.restricted)
        return other

    @property
    def capped(self) -> bool:
        """Whether models are kept to half the rows, because the full one would not fit."""
        return self.space.max_columns < self.space.starts[-1]

    @cached_property
    def uncapped(self) -> "Problem":
        """The same problem without that limit."""
        return self.changed(space=self.space._replace(max_columns=int(self.space.starts[-1])))

    def can_fit(self, model: np.ndarray) -> bool:
        """Whether a model's columns are independent, and leave a residual degree of freedom."""
        r, held = self.regression, np.isin(np.arange(len(self.free)), model)
        columns = r.columns[np.repeat(held, np.diff(self.space.starts))]
        if len(columns) >= min(r.n - self.form.base, r.columns.shape[1] + 1):
            return False
        return bool((np.abs(np.linalg.qr(columns.T, mode="r").diagonal()) > r.tolerance).all())

    def allows(self, model: np.ndarray) -> bool:
        """Whether a model can be fitted, within the limits on size and under heredity."""
        space = self.space
        needing = np.repeat(np.arange(len(self.free)), np.diff(space.parent_starts))
        return bool(
            len(model) <= space.max_terms
            and np.diff(space.starts)[model].sum() <= space.max_columns
            and np.isin(space.parents[np.isin(needing, model)], model).all()
            and self.can_fit(model)
        )

    def only(self, model: np.ndarray) -> "Problem":
        """The same problem with one model allowed, whatever the restrictions say of it."""
        model, widths = model[model >= 0], np.diff(self.space.starts)
        space = self.space._replace(
            log_odds=np.zeros(len(self.free)),
            size_log_prior=np.zeros(len(self.free) + 1),
            max_terms=max(len(model), 1),
            max_columns=max(int(widths[model].sum()), 1),
        )
        return self.changed(space=space, listed=pad([model]))

    def changed(self, **changes: Any) -> "Problem":
        """A problem with the same data and form, which shares the work done on them."""
        other = replace(self, **changes)
        vars(other).update({k: v for k, v in vars(self).items() if k in ("regression",)})
        return other

    def sharing(self, other: "Problem", reduction: Reduction, gram: np.ndarray | None) -> "Problem":
        """The same, with the work that was done on these columns for another response."""
        same = replace(self, gram=gram)
        vars(same).update(regression=self._regression_on(reduction), restricted=other.restricted)
        return same

    def on(self, X: np.ndarray, gaps: Gaps | None = None) -> "Problem":
        """The same problem on another completion of its table, and with any other ``gaps``.

        A learnt variance follows the columns.
        """
        rows = replace(self.table.rows, gaps=gaps) if gaps else self.table.rows
        table, noise = replace(self.table, X=X, rows=rows), self.noise
        if unequal := UnequalNoise.of(table.design, rows):
            rows = replace(rows, precisions=unequal.precisions(X))
            table = replace(table, rows=rows, weights=rows.precisions)
            noise = noise_of(rows, self.family, len(X))
        other = replace(self, table=table, noise=noise, gram=None)
        vars(other).update({k: v for k, v in vars(self).items() if k == "restricted"})
        return other

    @property
    def named_models(self) -> dict[str, list[str]]:
        """The free terms of each listed model, if ``models`` gave them names."""
        models = self.restrictions["models"]
        return models if isinstance(models, dict) else {}

    def model_of(self, terms: Terms, argument: str) -> list[int]:
        """A model given by its name, terms or formula, as sorted numbers of free terms."""
        if isinstance(terms, str):
            terms = self.named_models.get(terms, terms)
        chosen = term_numbers(self.table, terms, argument)
        return np.flatnonzero(np.isin(self.free, chosen)).tolist()


def make_problem(
    table: Table,
    *,
    family: str | Family = "auto",
    noise: Noise | None = None,
    prior: Prior | str = "hyper-g/n",
    model_prior: ModelPrior | str | None = None,
    always: Terms | None = None,
    max_size: int | None = None,
    heredity: str = "strong",
    models: Models | None = None,
) -> Problem:
    """Check the arguments of ``bs.select`` against the data."""
    design, n = table.design, table.n_obs
    chosen_family, y, rows = choose_family(family, table.y, table.rows, design.response)
    table = replace(table, y=y, rows=with_noise(rows, noise))
    prior = prior_named(prior, PRIORS, "prior")
    if table.sample_size is not None and (prior.intercept_inside or prior.proper):
        raise DataError(
            f"The {prior.label} prior, as given, involves the intercept, and summary statistics "
            "hold no means. Use one that does not, such as 'hyper-g/n'."
        )
    parents = design.parents if heredity == "strong" else ((),) * len(design.terms)
    forced = term_numbers(table, () if always is None else always, "always")
    check_heredity(design, parents, forced, "always")
    free = np.setdiff1d(np.arange(len(design.terms)), forced)
    if not len(free):
        raise DataError("always names every term, so there is nothing to select. Free one.")
    is_free = np.isin(design.term_of_column, free)
    q, columns = 1 + int((~is_free).sum()), int(is_free.sum())
    if n - q < 3:
        raise DataError(
            f"Too few rows: {n} rows leave no room beside the intercept and the {q - 1} columns of "
            "always. Force fewer terms in."
        )
    if max_size is not None:
        max_size = check_count("max_size", max_size)
    if model_prior is None:
        model_prior = default_model_prior(len(free), listed=models is not None)
    model_prior = prior_named(model_prior, MODEL_PRIORS, "model_prior")

    number = {term: i for i, term in enumerate(free.tolist())}
    needs = [[number[i] for i in parents[term] if i in number] for term in number]
    capped = max_size is None and models is None and n - q - columns < 2
    max_columns = (n - q) // 2 if capped else columns
    log_odds, size_log_prior = model_prior.weights(design, free.tolist())
    most = min(max_size or len(free), model_prior.largest(len(free)), max_columns)
    taper = taper_start(len(free), n - q) if capped and is_tapered(model_prior, len(free)) else None
    if taper is not None:
        size_log_prior -= np.log(TAPER) * np.maximum(np.arange(len(free) + 1) - taper, 0)
    space = Space(
        starts=np.r_[0, np.cumsum(np.bincount(design.term_of_column)[free])],
        parent_starts=np.cumsum([0, *map(len, needs)]),
        parents=np.array(list(chain.from_iterable(needs)), dtype=np.int64),
        log_odds=log_odds,
        size_log_prior=size_log_prior,
        max_terms=int(most),
        max_columns=max_columns,
    )
    listed = None
    if models is not None:
        chosen = listed_models(table, parents, forced, models, space.max_terms)
        listed = pad([[number[i] for i in model] for model in sorted(set(chosen))])
        names = [[design.terms[i] for i in model] for model in chosen]
        named = isinstance(models, Mapping)
        models = dict(zip(map(str, models), names, strict=True)) if named else names
    form = Form(
        order=np.argsort(is_free, kind="stable"),
        base=q,
        intercept_inside=prior.intercept_inside,
        mean=_prior_mean(prior, design),
        proper=astuple(prior.proper) if prior.proper else None,
    )
    restrictions = {
        "always": [design.terms[i] for i in forced],
        "max_size": max_size,
        "heredity": heredity,
        "models": models,
    }
    return Problem(
        table,
        chosen_family,
        noise_of(table.rows, chosen_family, len(y)),
        prior,
        model_prior,
        restrictions,
        free,
        forced,
        form,
        space,
        listed,
        taper,
    )


def possible_models(problem: Problem) -> np.ndarray | None:
    """The listed models that have any evidence."""
    if problem.listed is None:
        return None
    evidence = Evidence(Zellner(), problem.regression, problem.space)
    possible = problem.listed[np.isfinite(evidence.fit(problem.listed, solve=False).log_weight)]
    if not len(possible):
        raise DataError(NO_POSSIBLE_MODEL)
    return possible


def prior_named(value: T | str, known: Mapping[str, T], argument: str) -> T:
    if isinstance(value, Prior if argument == "prior" else ModelPrior):
        return value  # type: ignore[return-value]
    key = str(value).strip().lower().replace("_", "-").replace(" ", "-")
    if not isinstance(value, str) or key not in known:
        raise DataError(
            f"Unknown {argument} {value!r}. Use one of {', '.join(map(repr, known))}, or an "
            "object from bs.priors."
        )
    return known[key]


def _prior_mean(prior: Prior, design: Design) -> np.ndarray | None:
    if prior.mean is None:
        return None
    names = ["Intercept", *design.columns][0 if prior.intercept_inside else 1 :]
    values = prior.mean
    if isinstance(values, dict):
        if unknown := sorted(set(values).difference(names)):
            raise DataError(
                f"The prior's mean names {unknown[0]!r}, which is not a column under the prior. "
                + suggestion(unknown[0], names)
            )
        values = [values.get(name, 0.0) for name in names]
    if len(values) != len(names):
        first = ", the intercept first" if prior.intercept_inside else ""
        raise DataError(
            f"The prior's mean has {len(values)} values. Give {len(names)}, one for each "
            f"column{first}, or give them by name."
        )
    return np.r_[np.zeros(0 if prior.intercept_inside else 1), values]
