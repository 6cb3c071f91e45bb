"""Surrogate regressions at a few values of ρ or τ, which serve for all the values between.

A Gram matrix costs a pass over the rows, which is too much for each value of ρ or τ. The chains
propose from the one nearest to the present value, and correct for the difference.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from bayesift.custom_steps.functional.tuning import WINDOW

Surrogate = TypeVar("Surrogate")

_MOST, _BYTES = 8, 50_000_000
# Values whose sd on the unbounded scale is below this share one surrogate.
_NEAR = 0.1


class Surrogates(Generic[Surrogate]):
    """``build(node)`` for some nodes, each built when it is first the nearest.

    The nodes change only while tuning, at the ends of windows that double in length.
    """

    def __init__(
        self, build: Callable[[np.ndarray], Surrogate], nbytes: int, first: np.ndarray
    ) -> None:
        self._build, self._most = build, int(np.clip(_BYTES // nbytes, 1, _MOST))
        self._window, self._seen = WINDOW, list[np.ndarray]()
        self.place(first[None])

    def nearest(self, value: np.ndarray) -> Surrogate:
        """The surrogate whose node is nearest to ``value``."""
        which = int(np.square(self._nodes - value).sum(axis=1).argmin())
        if which not in self._built:
            self._built[which] = self._build(self._nodes[which])
        return self._built[which]

    def forget(self) -> None:
        """Build each surrogate again when it is next wanted, since the data have changed."""
        self._built: dict[int, Surrogate] = {}

    def observe(self, value: np.ndarray) -> np.ndarray | None:
        """Take note of a tuning draw. At the end of a window, returns all of its values."""
        self._seen.append(value)
        if len(self._seen) < self._window:
            return None
        seen, self._seen, self._window = np.array(self._seen), [], 2 * self._window
        self.place(seen)
        return seen

    def place(self, values: np.ndarray) -> None:
        """Put the nodes among `values`, by halving the most spread-out set again and again."""
        sets = [values]
        while len(sets) < self._most:
            sets.sort(key=lambda some: some.std(axis=0).max(initial=0) * len(some))
            spread = sets[-1].std(axis=0)
            if spread.max(initial=0) < _NEAR:
                break
            widest = sets.pop()
            sets += np.array_split(widest[widest[:, spread.argmax()].argsort()], 2)
        self._nodes = np.array([some.mean(axis=0) for some in sets])
        self.forget()
