"""Which chain serves a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesift.custom_steps.base.family import ResponseFamily
from bayesift.custom_steps.base.row_data import NoiseStructure
from bayesift.custom_steps.functional.base import FunctionalChain
from bayesift.custom_steps.functional.chain import CollapsedChain
from bayesift.custom_steps.functional.correlated import CorrelatedChain
from bayesift.custom_steps.functional.generalised import prepare_generalised
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.published import GibbsChain, Uncollapsed
from bayesift.custom_steps.functional.target import Collapsed
from bayesift.data.rows import Rows


@dataclass(frozen=True, eq=False)
class ChainStarter:
    """Starts chains that share one pass over the rows, which ``root_weights`` have multiplied."""

    make: Callable[..., FunctionalChain]
    offset: np.ndarray | None
    root_weights: np.ndarray | float = 1.0

    def __call__(
        self, moves: int | None, rng: np.random.Generator, offset: np.ndarray | None = None
    ) -> FunctionalChain:
        """A new chain. With `moves` None, tuning sets them. An `offset` replaces the rows' own."""
        offset = self.offset if offset is None else offset
        return self.make(moves, rng, None if offset is None else self.root_weights * offset)


def prepare_chains(
    layout: Layout,
    sampler: str,
    curves: Sequence[np.ndarray],
    scalars: np.ndarray,
    codes: np.ndarray,
    y: np.ndarray,
    rows: Rows,
    family: ResponseFamily,
    noise: NoiseStructure,
) -> ChainStarter:
    """Pass over the rows once, and return what starts the chains."""
    make: Callable[..., FunctionalChain]
    if sampler == "gibbs":
        return ChainStarter(partial(GibbsChain, Uncollapsed(layout, curves[0]), y), rows.offset)
    regression = regression_of(layout, curves, scalars, codes, rows)
    root = np.ones(len(y)) if rows.precisions is None else np.sqrt(rows.precisions)
    y = root * y
    if not family.is_gaussian:
        make = prepare_generalised(family, y, rows, regression)
    elif noise.dependent:
        make = partial(CorrelatedChain, noise, regression, y)
    else:
        regression.given(np.zeros(len(y)))  # takes the Gram matrix once, and not in each thread
        make = partial(CollapsedChain, regression, y)
    return ChainStarter(make, rows.offset, root)


def regression_of(
    layout: Layout, curves: Sequence[np.ndarray], scalars: np.ndarray, codes: np.ndarray, rows: Rows
) -> Collapsed:
    """The regression that the chains take: on weighted rows, and within any strata."""
    regression = Collapsed.of(layout, curves, scalars, codes)
    if rows.precisions is not None:
        root = np.sqrt(rows.precisions)
        regression = regression.whitened(lambda columns: root[:, None] * columns)
    return regression if rows.strata is None else regression.whitened(rows.within_strata)
