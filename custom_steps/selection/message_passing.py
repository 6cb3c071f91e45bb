"""Approximate inclusion probabilities when many effects leave little noise.

This is vector approximate message passing. It alternates two estimates of the coefficients: ridge
regression round the other's guess, and each coefficient's posterior mean under a sparse prior. Each
takes out of its answer what it was told, so that what the other receives acts as the truth plus
independent Gaussian noise. It weighs all the columns at once, and so sees effects that a greedy
path or a chain, which commit to columns one by one, do not.
"""

import numpy as np

# The priors tried: the number of effects, over about the most that the rows can resolve; and how
# alike their sizes are, from 0 (normal) to 1 (equal).
_PRIORS = np.array([(0.75, 0.0), (0.8, 0.9), (1.2, 0.9), (1.0, 0.98)])
_STEPS, _DAMPING, _FAVOUR = 50, 0.6, 0.7
# The share of the response that is taken for noise.
_NOISE = 0.005
# Nothing is tried if it would take more multiplications than this.
_MOST_WORK = 4e10


def likely_columns(columns: np.ndarray, y: np.ndarray, attempt: int = 0) -> np.ndarray:
    """Each column's chance of having an effect, a row for each prior. ``columns`` is (p, n).

    Every ``attempt`` but the first gives the columns random prior odds, to settle elsewhere.
    """
    p, n = columns.shape
    if p * n * (n + _STEPS * 8) > _MOST_WORK or not y.any():
        return np.empty((0, p))
    # Single precision halves the memory that each step reads.
    X = columns.astype(np.float32)
    values, vectors = np.linalg.eigh((X.T @ X).astype(float))
    values, y = np.maximum(values, 0), y / np.linalg.norm(y)
    count, alike = _PRIORS[:, :1] * n / (np.log(p / n) + 2), _PRIORS[:, 1:]
    centres, slab = np.sqrt(alike / count) * np.array([1, -1])[:, None, None], (1 - alike) / count
    # The prior chances of a positive and of a negative effect. Their ratio is learnt.
    rates = np.stack([count / (2 * p)] * 2)
    guess, spread = np.zeros((len(count), p)), np.full(count.shape, 1 / p)
    favour = np.random.default_rng(attempt).normal(0, _FAVOUR * (attempt > 0), guess.shape)
    for _ in range(_STEPS):
        gain = spread / (spread * values + _NOISE / n)
        seen = (gain * values).sum(axis=1, keepdims=True) / p
        residual = (y - guess.astype(np.float32) @ X) @ vectors
        message = guess + (X @ (vectors @ (gain * residual).T).astype(np.float32)).T / seen
        noise = spread * (1 / seen - 1)

        logs = favour + np.log(rates / (1 - count / p)) - np.log1p(slab / noise) / 2
        logs = logs + message**2 / (2 * noise) - (message - centres) ** 2 / (2 * (noise + slab))
        chances = np.exp(np.clip(logs, -100, 100))
        chances /= 1 + chances.sum(axis=0)
        means = (message * slab + centres * noise) / (slab + noise)
        mean = (chances * means).sum(axis=0)
        square = (chances * (means**2 + slab * noise / (slab + noise))).sum(axis=0)
        kept = np.clip((square - mean**2).mean(axis=1, keepdims=True) / noise, 1e-9, 0.9)

        guess += _DAMPING * ((mean - kept * message) / (1 - kept) - guess)
        spread += _DAMPING * (noise * kept / (1 - kept) - spread)
        signs = chances.sum(axis=2, keepdims=True) + 1
        rates = count / p * signs / signs.sum(axis=0)
    return chances.sum(axis=0)
