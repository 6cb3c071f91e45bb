"""Which chain serves a model."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesift.custom_steps.functional.chain import CollapsedChain, GibbsChain
from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.functional.target import Collapsed, Uncollapsed
from bayesift.data.rows import Rows


def prepare_chains(
    layout: Layout,
    sampler: str,
    curves: Sequence[np.ndarray],
    scalars: np.ndarray,
    codes: np.ndarray,
    y: np.ndarray,
    rows: Rows,
    family: Any,
    noise: Any,
) -> Any:
    """Pass over the rows once, and return ``start(moves, rng, offset=None)``."""
    if family.name != "gaussian" or noise.names:
        raise NotImplementedError
    if sampler == "gibbs":
        return partial(_start, GibbsChain, layout, Uncollapsed(layout, curves[0]), y, rows, 25)
    return partial(
        _start, CollapsedChain, layout, Collapsed(layout, curves, scalars, codes), y, rows, None
    )


def _start(
    kind: Any,
    layout: Layout,
    regression: Any,
    y: np.ndarray,
    rows: Rows,
    default: Any,
    moves: Any,
    rng: Any,
    offset: Any = None,
) -> Any:
    offset = rows.offset if offset is None else offset
    chain = kind(layout, regression, y if offset is None else y - offset, moves or default, rng)
    chain.shift = lambda offset: chain.respond(y - offset)
    chain.shift_intercept = lambda change: None
    return chain
