"""What a chain learns during tuning: which terms to look at, and how best to estimate each.

Nothing here affects what is sampled, only how fast, so approximations are harmless.
"""

import numpy as np

# A term joins a working set this many times as often as it is expected in the model,
_EAGERNESS = 16.0
# this many more terms join at random, and this share of all the terms,
_EXPLORERS, _EXPLORED = 8.0, 1 / 256
# and the rest of a set is kept to about this many terms, plus three for each in the model.
_BUDGET = 32.0


class Scans:
    """Means of the conditional probabilities of all the terms, at some models that a chain met."""

    def __init__(self, p: int) -> None:
        self.count, self.terms = 0, 0.0
        self.expected, self._undecided, self._disputed = np.zeros((3, p))

    def count_in(self, flipped: np.ndarray, swapped: np.ndarray, terms: int) -> None:
        """Take each term's chance after a flip, and after swaps, from a model of so many terms."""
        self.count += 1
        # A mean that weights scan i as i², and so forgets the start.
        rate = 3 / (self.count + 2)
        self.terms += rate * (terms - self.terms)
        self.expected += rate * (flipped + swapped - self.expected)
        self._undecided += rate * (np.minimum(flipped, 1 - flipped) - self._undecided)
        self._disputed += rate * (np.abs(swapped - flipped) - self._disputed)

    def swapped_share(self) -> np.ndarray:
        """The weight of the estimate from swaps, beside that from flips. Both are unbiased.

        Flips say only 0 or 1 of a term that has substitutes, where swaps give it its share. Of
        other terms flips say more.
        """
        share = 1 - 2 * (self._undecided + 1e-3) / np.maximum(self._disputed, 1e-3)
        return np.rint(16 * np.maximum(share, 0)) / 17


def draws_to_scan(tuned: int) -> int:
    """How many more draws come before the terms are next scanned. The gaps grow from 1 to 64."""
    gap = min(1 << max(tuned.bit_length() - 2, 0), 64)
    return -tuned % gap


def joining_chances(expected: np.ndarray, terms: float) -> np.ndarray:
    """Each term's chance of joining a working set, from how often it is expected in the model."""
    eagerness = _EAGERNESS
    while np.minimum(eagerness * expected, 1).sum() > _BUDGET + 3 * terms:
        eagerness /= 1.5
    chance = np.minimum(eagerness * expected + _EXPLORERS / len(expected) + _EXPLORED, 1)
    # Rounded, so that the last bits of a threaded matrix product cannot change the chain.
    return np.minimum(np.exp2(np.rint(4 * np.log2(chance)) / 4), 1 - 1e-9)
