"""Least squares for a list of models, and the list of all models that the restrictions allow.

A list is a 2-D array with a row of term numbers for each model, padded with −1.
"""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import FAST


class Space(NamedTuple):
    """The candidate terms and the prior over their subsets."""

    #: Term j has the columns ``starts[j]:starts[j + 1]``.
    starts: np.ndarray
    #: Term j needs the terms ``parents[parent_starts[j]:parent_starts[j + 1]]``.
    parent_starts: np.ndarray
    parents: np.ndarray
    log_odds: np.ndarray
    #: By number of terms, from 0 to all of them.
    size_log_prior: np.ndarray
    max_terms: int
    max_columns: int


@inner_kernel(inline="always")
def may_enter(space: Space, gamma: np.ndarray, term: int, terms: int, columns: int) -> bool:
    """Whether a model of so many terms and columns is still allowed with ``term`` added."""
    width = space.starts[term + 1] - space.starts[term]
    allowed = (terms < space.max_terms) & (columns + width <= space.max_columns)
    for i in range(space.parent_starts[term], space.parent_starts[term + 1]):
        allowed &= gamma[space.parents[i]] != 0
    return allowed


@kernel()
def next_models(space: Space, order: np.ndarray, path: np.ndarray, models: np.ndarray) -> int:
    """Write the next allowed subsets of ``order`` to ``models``, depth first, and count them.

    ``order`` has parents before children. ``path`` carries the walk between calls: its last entry
    is the depth, 0 at the start and −1 at the end, and the others are positions in ``order``.
    """
    gamma = np.zeros(space.log_odds.shape[0], np.int8)
    depth, columns, count = path[-1], 0, 0
    for i in range(depth):
        gamma[order[path[i]]] = 1
        columns += space.starts[order[path[i]] + 1] - space.starts[order[path[i]]]
    while depth >= 0 and count < models.shape[0]:
        for i in range(models.shape[1]):
            models[count, i] = order[path[i]] if i < depth else -1
        count += 1
        position = path[depth - 1] + 1 if depth else 0
        while depth >= 0:
            if (
                position < order.shape[0]
                and depth < models.shape[1]
                and columns < space.max_columns
            ):
                term = order[position]
                if may_enter(space, gamma, term, depth, columns):
                    path[depth], gamma[term] = position, 1
                    depth += 1
                    columns += space.starts[term + 1] - space.starts[term]
                    break
            else:
                depth -= 1
                if depth >= 0:
                    position = path[depth]
                    gamma[order[position]] = 0
                    columns -= space.starts[order[position] + 1] - space.starts[order[position]]
            position += 1
    path[-1] = depth
    return count


@kernel(error_model="numpy", fastmath=FAST)
def fit_models(
    columns: np.ndarray,
    responses: np.ndarray,
    base: np.ndarray,
    starts: np.ndarray,
    models: np.ndarray,
    members: np.ndarray,
    sums: np.ndarray,
    solved: np.ndarray,
    inverses: np.ndarray,
) -> None:
    """Fit each model by Gram-Schmidt, keeping the work on the columns it shares with the last.

    ``columns``, ``responses`` (deviation, y) and ``base`` are those of a reduced regression. For
    each model, ``members`` gets the q base columns, then its own counted from q, and ``sums`` its
    number of columns, residual and explained sums of squares, and smallest pivot. If they are not
    empty, ``solved`` (4, models, width) gets the coefficients of both responses, then the squared
    norms of each row of R⁻¹ over its free and its base entries, and ``inverses`` gets R⁻¹.
    """
    q, width, rows = base.shape[0], members.shape[1], columns.shape[1]
    basis = np.empty((width, rows))
    # Entry j + 1 of these holds the state after column j.
    residual = np.empty((width + 1, rows))
    running = np.zeros((width + 1, 3))
    solution = np.zeros((width + 1, 4, width))
    inverse = np.zeros((width, width))
    above = np.empty(width)
    current = np.empty(width, np.int64)
    for j in range(width):
        current[j] = -1
    running[q, 2] = 1.0
    for i in range(rows):
        residual[q, i] = responses[1, i]
        running[q, 0] += responses[1, i] * responses[1, i]

    for model in range(models.shape[0]):
        count = q
        for j in range(q):
            members[model, j] = j
        for slot in range(models.shape[1]):
            term = models[model, slot]
            if term >= 0:
                for column in range(starts[term], starts[term + 1]):
                    members[model, count] = q + column
                    count += 1
        shared = 0
        while shared < count and current[shared] == members[model, shared]:
            shared += 1
        for j in range(shared, width):
            current[j] = members[model, j] if j < count else -1

        for j in range(shared, count):
            for i in range(j):
                above[i] = base[i, current[j]] if i < q else 0.0
            if j < q:
                pivot, deviation, y = base[j, j], base[j, -2], base[j, -1]
            else:
                for i in range(rows):
                    basis[j, i] = columns[current[j] - q, i]
                pivot = 0.0
                # A second pass restores orthogonality when the first cancels much of the column.
                for _ in range(2):
                    for k in range(q, j):
                        dot = 0.0
                        for i in range(rows):
                            dot += basis[k, i] * basis[j, i]
                        for i in range(rows):
                            basis[j, i] -= dot * basis[k, i]
                        above[k] += dot
                    pivot = 0.0
                    for i in range(rows):
                        pivot += basis[j, i] * basis[j, i]
                    if pivot > 0.1:
                        break
                pivot = max(np.sqrt(pivot), 1e-17)
                deviation = y = rss = 0.0
                for i in range(rows):
                    basis[j, i] *= 1.0 / pivot
                    deviation += basis[j, i] * responses[0, i]
                    y += basis[j, i] * residual[j, i]
                for i in range(rows):
                    residual[j + 1, i] = residual[j, i] - y * basis[j, i]
                    rss += residual[j + 1, i] * residual[j + 1, i]
                running[j + 1, 0] = rss
                running[j + 1, 1] = running[j, 1] + deviation * deviation
                running[j + 1, 2] = min(running[j, 2], pivot)
            if solved.shape[1] == 0:
                continue
            for i in range(j + 1):
                entry = 1.0 if i == j else 0.0
                for k in range(i, j):
                    entry -= inverse[i, k] * above[k]
                entry /= pivot
                inverse[i, j] = entry
                solution[j + 1, 0, i] = solution[j, 0, i] + entry * deviation
                solution[j + 1, 1, i] = solution[j, 1, i] + entry * y
                solution[j + 1, 2, i] = solution[j, 2, i] + (entry * entry if j >= q else 0.0)
                solution[j + 1, 3, i] = solution[j, 3, i] + (entry * entry if j < q else 0.0)

        sums[0, model] = count - q
        for k in range(3):
            sums[k + 1, model] = running[count, k]
        if solved.shape[1]:
            for k in range(4):
                for i in range(count):
                    solved[k, model, i] = solution[count, k, i]
        if inverses.shape[0]:
            for i in range(count):
                for j in range(i, count):
                    inverses[model, i, j] = inverse[i, j]
