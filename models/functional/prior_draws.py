"""Draws of the intervals from their prior."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.functional.layout import Layout
from bayesift.custom_steps.kernels.functional.state import (
    FIRST,
    MAX_LENGTH,
    N_SLOTS,
    N_STARTS,
    ORIGIN,
    SLOT,
    TABLE,
)


class PriorIntervals(NamedTuple):
    """Each slot's first and last point, whether it is in use, and the sign of its height."""

    ends: np.ndarray  # (draw, slot, 2)
    active: np.ndarray  # (draw, slot)
    sign: np.ndarray  # (draw, slot)


def draw_intervals(layout: Layout, rng: np.random.Generator, size: int) -> PriorIntervals:
    """Return `size` independent draws. Of each kind's slots, the first ones are those in use."""
    shape = size, len(layout.kind_of_slot)
    ends, active, positive = (
        np.empty((*shape, 2), np.int64),
        np.empty(shape, bool),
        np.full(shape, 0.5),
    )
    for kind, count_prior in zip(layout.kinds, layout.count_prior, strict=True):
        slots = slice(kind[SLOT], kind[SLOT] + kind[N_SLOTS])
        table = slice(kind[TABLE], kind[TABLE] + kind[N_STARTS] * kind[MAX_LENGTH])
        chances = np.exp(layout.log_place[table])
        at = rng.choice(len(chances), (size, kind[N_SLOTS]), p=chances)
        start, extra = np.divmod(at, kind[MAX_LENGTH])
        first = kind[FIRST] - kind[ORIGIN] + start
        ends[:, slots] = np.stack([first, first + extra], axis=-1)
        counts = rng.choice(len(count_prior), (size, 1), p=count_prior)
        active[:, slots] = np.arange(kind[N_SLOTS]) < counts
        if len(layout.positive):
            positive[:, slots] = layout.positive[table][at]
    return PriorIntervals(ends, active, np.where(rng.random(shape) < positive, 1, -1))
