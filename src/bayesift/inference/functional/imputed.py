"""A functional chain whose covariates have missing cells, and so move from table to table.

The prior keeps the scales that the fit's own table gave it, so it does not depend on the cells.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from bayesift.custom_steps.functional.base import Draws, FunctionalChain
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.start import regression_of
from bayesift.data.curves.predictors import Predictors
from bayesift.data.gaps import Gaps
from bayesift.data.tables.filling import Filler
from bayesift.inference.functional.posterior import Posterior
from bayesift.inference.imputation.completion import Completion, Given
from bayesift.inference.imputation.history import DRAWS_PER_TABLE, History, information, with_tables
from bayesift.inference.imputation.response import Response
from bayesift.inference.jobs import taking_turns
from bayesift.models.families import Family
from bayesift.models.functional.imputed import curve_context
from bayesift.models.functional.variance import complete_columns
from bayesift.models.imputation.model import PredictorModel, row_context
from bayesift.models.imputation.unequal import UnequalNoise
from bayesift.models.noise import noise_of


class ImputingChain(FunctionalChain):
    """Runs another chain. Its next table is drawn, or is the next of those that the caller gave."""

    def __init__(
        self,
        start: Callable[[np.random.Generator], FunctionalChain],
        tables: "Tables",
        rng: np.random.Generator,
    ) -> None:
        self._chain, self._tables, self._rng, self.history = start(rng), tables, rng, History()
        self._data, self.source = tables.data, tables.source(rng)
        self._use(self.source.X)

    def run(self, count: int, tuning: bool) -> Draws:
        parts, tables = [], max(count // DRAWS_PER_TABLE, 1)
        for some in np.array_split(np.arange(count), tables):
            parts.append(draws := self._chain.run(len(some), tuning))
            found = Posterior(self._tables.layout, {role: v[None] for role, v in draws.items()})
            self._next_table(found, tuning)
        return {role: np.concatenate([part[role] for part in parts]) for role in parts[0]}

    def _next_table(self, found: Posterior, tuning: bool) -> None:
        slopes, source = found.slopes[0, :, : self._data.adjusting.start], self.source
        if not tuning:
            self.history.add_slopes(slopes)
        if isinstance(source, _GivenTables):
            source.advance()
            self._use(source.X)
            self._chain.run(1, False)  # The state was drawn under an unrelated table.
            return
        if not tuning:
            self.history.add_table(source, slopes[-1])
        drawn = {role: values[0, -1] for role, values in found.draws.items()}
        linear = found.linear(self._data, np.array([-1]))[:, 0]
        response = self._tables.response
        with taking_turns(source.X.size):
            likelihood = response.at(source.X, linear, drawn, self._rng)
            source.advance(Given(slopes[-1], likelihood, response.unequal), tuning)
        self._use(source.X)

    def _use(self, X: np.ndarray) -> None:
        tables, rows = self._tables, self._data.rows
        if unequal := tables.response.unequal:
            rows = replace(rows, precisions=(precisions := unequal.precisions(X)))
            root, offset = np.sqrt(precisions), 0.0 if rows.offset is None else rows.offset
            noise = noise_of(rows, tables.family, len(X))
            self._chain.reweigh(root * tables.y, root * offset, noise)
        self._data = data = self._data.with_covariates(X, rows)
        curves = [curves.values for curves in data.curves.values()]
        self._chain.use(regression_of(tables.layout, curves, data.scalars(), data.codes, rows))


class _GivenTables:
    """Goes round the caller's completed tables, from one at random."""

    def __init__(self, columns: list[np.ndarray], rng: np.random.Generator) -> None:
        self._columns = cycle(np.roll(columns, rng.integers(len(columns)), axis=0))
        self.advance()

    def advance(self) -> None:
        self.X = next(self._columns)


class Tables:
    """What the chains of one fit share."""

    def __init__(self, data: Predictors, y: np.ndarray, family: Family, layout: Layout) -> None:
        design, rows, gaps = data.design, data.rows, data.rows.gaps
        assert design is not None
        assert gaps is not None
        self.data, self.y, self.family, self.layout, self._gaps = data, y, family, layout, gaps
        X, unequal = data.design_columns, UnequalNoise.of(design, rows, complete_columns(data))
        self.response = Response(y, rows.precisions, rows, family, unequal)
        self._model: PredictorModel | None = None
        self.source: Callable[[np.random.Generator], Completion | _GivenTables]
        if gaps.pooled:
            filler = Filler(design, gaps)
            given = [filler.matrix(X, gaps.completed(cells)) for cells in gaps.drawn]
            self.source = partial(_GivenTables, given)
        else:
            context = [*curve_context(data, data), *row_context(rows, None)]
            self._model = PredictorModel(design, gaps, rows, context)
            self.source = partial(Completion, self._model, X)

    def found(self, chains: Sequence[FunctionalChain]) -> Gaps:
        """The gaps, with what these chains drew."""
        histories = [chain.history for chain in chains if isinstance(chain, ImputingChain)]
        gaps = self._gaps if self._model is None else with_tables(self._model, histories)
        return replace(gaps, information=information(histories))
