"""Signs that went astray: reversed in some scores, or lost from R."""

import numpy as np

from bayesift.inference.selection.summary_statistics.agreement import (
    Spectrum,
    likeliest_noise,
    price_among,
    robust_misfit,
)

# The signs of up to so many scores are confirmed one by one.
_MOST_CONFIRMED = 12
# A sign is clear at these log odds, with this variance allowed for an inexact R.
_CLEAR, _SLACK = 3.0, 0.1
# Fewer wrong signs than this are taken for slips, however few signs are clear.
_FEW = 4


def flipped(R: np.ndarray, spectrum: Spectrum, scores: np.ndarray) -> np.ndarray:
    """Which scores have the wrong sign, if reversing some explains the others much better.

    Quick searches propose signs. A real effect can look like a reversed sign, so the proposals
    are judged by what a few effects then leave, with a price on each effect and each reversal.
    """
    price, lead = price_among(len(R)), np.abs(scores).argmax()
    # Neighbours reversed together vouch for each other, but not against the strongest score.
    expected = R[lead] * scores[lead]
    against = (expected * scores < 0) & (np.abs(expected) > 3) & (np.abs(scores) > 2)
    along = (expected * scores > 0) & (np.abs(expected) > 3) & (np.abs(scores) > 2)
    starts = [np.zeros(len(R), bool), *([against, along] if against.any() else [])]
    proposals = {
        tuple(np.flatnonzero(_settled(R, spectrum, scores, start, learns)).tolist())
        for start in starts
        for learns in (False, True)
    }

    def cost(wrong: tuple[int, ...]) -> float:
        signs = np.ones(len(R))
        signs[list(wrong)] = -1
        return robust_misfit(spectrum, signs * scores).cost + price * len(wrong)

    best: tuple[int, ...] = ()
    if any(proposals):
        least, best = min((cost(wrong), wrong) for wrong in proposals | {()})
        for j in best if len(best) <= _MOST_CONFIRMED else ():
            fewer = tuple(i for i in best if i != j)
            least, best = min((least, best), (cost(fewer), fewer))
    return np.isin(np.arange(len(R)), best)


def _settled(
    R: np.ndarray, spectrum: Spectrum, scores: np.ndarray, start: np.ndarray, learns: bool
) -> np.ndarray:
    """Reverse scores, alone or with their closest partner, while that lowers w'Ωw by its price.

    Ω is the precision of scores from R's own rows with no effect, or one that it ``learns``.
    """
    (d, vectors, _), everyone = spectrum, np.arange(len(R))
    parts = spectrum.parts()
    signs, price = np.where(start, -1.0, 1.0), price_among(len(R))
    partner = np.abs(R - np.eye(len(R))).argmax(axis=1)
    for _ in range(10 if learns else 1):
        before, w = signs.copy(), signs * scores
        along = w @ vectors
        noise = likeliest_noise(parts, along, (0.0, 0.0, 1e-6)) @ parts if learns else d + 1e-3
        scaled = vectors / noise
        solved, diagonal = scaled @ along, np.einsum("ij,ij->i", scaled, vectors)
        between = np.einsum("ij,ij->i", scaled, vectors[partner])
        for _ in everyone:
            alone = 4 * w * (solved - w * diagonal) - price * signs
            both = (alone + alone[partner] - 8 * w * w[partner] * between) * (partner != everyone)
            if max(alone.max(), both.max()) <= 1e-6:
                break
            first = alone.argmax() if alone.max() >= both.max() else both.argmax()
            for j in [first] if alone.max() >= both.max() else [first, partner[first]]:
                solved -= 2 * w[j] * (scaled @ vectors[j])
                w[j], signs[j] = -w[j], -signs[j]
        if np.array_equal(signs, before):
            break
    return signs < 0


def unaligned(R: np.ndarray, scores: np.ndarray, wrong: np.ndarray) -> bool:
    """Whether so large a share of the signs is wrong that they seem never to have been aligned.

    Only a score that is about as large as its closest partner's, and far from 0, shows its sign. To
    those found ``wrong`` are added the pairs that still disagree once those are reversed.
    """
    i, j = _closest_pairs(np.abs(R - np.eye(len(R))), 0.5)
    r, w = R[i, j], np.where(wrong, -scores, scores)
    variance = 1 - r**2 + _SLACK
    log_odds = 2 * r * w[i] * w[j] / variance
    alike = (np.abs(w[i]) - np.abs(w[j])) ** 2 < 9 * variance + (1 - r**2) * w[i] * w[i]
    clear = alike & (np.abs(log_odds) > _CLEAR)
    shown = np.union1d(np.r_[i[clear], j[clear]], np.flatnonzero(wrong))
    count = wrong.sum() + np.sum(clear & (log_odds < 0))
    return bool(count >= max(_FEW, len(shown) / 5))


def _closest_pairs(closeness: np.ndarray, least: float) -> np.ndarray:
    """Each column with its closest partner, if they are closer than ``least``: (2, pairs)."""
    ends = np.sort([np.arange(len(closeness)), closeness.argmax(axis=1)], axis=0)
    return np.unique(ends[:, closeness.max(axis=1) > least], axis=1)


def looks_squared(R: np.ndarray, scores: np.ndarray) -> bool:
    """Whether R holds the squares, or the sizes, of correlations."""
    if len(R) < 2 or R.min() < 0:
        return False
    # In any sample, correlations near 0 have both signs. A formula's tend to repeat.
    faint = R[np.triu((R > 0) & (R < 0.01))]
    distinct = len(np.unique(faint))
    if distinct > max(len(R), 10) or distinct == len(faint) >= 10:
        return True
    # Otherwise ask each column's closest partner whether it follows R or ±√R.
    i, j = _closest_pairs(np.where(R < 0.98, R, 0.0), 0.1)
    r, root = R[i, j], np.sqrt(R[i, j])

    def log_density(slope: np.ndarray) -> np.ndarray:
        # Of the pair's difference along its short axis, where an effect hardly shows.
        gap, variance = scores[j] - np.sign(slope) * scores[i], 2 * (1 - np.abs(slope))
        return np.asarray(-(gap**2 / variance + np.log(variance)) / 2)

    def either_sign(slope: np.ndarray) -> np.ndarray:
        return np.asarray(np.logaddexp(log_density(slope), log_density(-slope)) - np.log(2))

    # Reversed scores also break R's signs, but they keep its sizes.
    ratio = max(
        min(np.clip(squared - plain, -4, 4).sum() for plain in (log_density(r), either_sign(r)))
        for squared in (log_density(root), either_sign(root))
    )
    return bool(ratio > (5 if len(faint) >= 10 else 10))
