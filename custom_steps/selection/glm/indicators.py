"""The columns of factors as they were given, before centring filled in their zeros."""

import numpy as np
from scipy import sparse

#: A model with more indicators than this is fitted on its sparse design.
MANY = 32
# An indicator is 1 in at most this share of the rows, and 0 in the rest.
_SHARE = 0.25


class Indicators:
    """Those among ``X[:, order]`` that are ``eligible``. All else is by column of the kernels.

    A candidate in the kernels is ``scale`` times its column in :meth:`design`, plus some base.
    """

    def __init__(
        self, X: np.ndarray, order: np.ndarray, eligible: np.ndarray, scale: np.ndarray
    ) -> None:
        self._rows: dict[int, np.ndarray] = {}
        for j in np.flatnonzero(eligible).tolist():
            rows = np.flatnonzero(column := X[:, order[j - 1]])
            if 0 < len(rows) <= _SHARE * len(X) and (column[rows] == 1).all():
                self._rows[j] = rows
        #: Whether each column is an indicator. The last entry is for the padding of a model.
        self.found = np.isin(np.arange(len(scale) + 1), list(self._rows))
        self.scale = np.where(self.found[:-1], scale, 1.0)

    @classmethod
    def none(cls, columns: int) -> "Indicators":
        """For so many columns, of which none is to be kept sparse."""
        return cls(np.empty((0, 0)), np.empty(0), np.zeros(columns, bool), np.ones(columns))

    def design(
        self, values: np.ndarray, members: np.ndarray
    ) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Columns that span the same as ``values[members]``, and combinations of them.

        Each combination is the indicator of a level, which may be a reference level.
        """
        n, m = values.shape[1], len(members)
        rows = [self._rows.get(j, np.arange(n)) for j in members]
        entries = [
            np.ones(len(held)) if j == 0 or self.found[j] else values[j]
            for j, held in zip(members, rows, strict=True)
        ]
        starts = np.r_[0, np.cumsum([len(held) for held in rows])]
        columns = sparse.csr_array((np.concatenate(entries), np.concatenate(rows), starts), (m, n))

        # A factor is a run of indicators that share no row. Its reference is the ones less those.
        levels, references, covered = np.flatnonzero(self.found[members]), [], np.ones(n, bool)
        for a in levels:
            if covered[rows[a]].any():
                references.append(1.0 * (np.arange(m) == 0))
                covered[:] = False
            references[-1][a], covered[rows[a]] = -1.0, True
        sizes = np.diff(starts)
        small = [line for line in references if 0 < line @ sizes <= _SHARE * n]
        return columns, sparse.csr_array(np.vstack([np.eye(m)[levels], *small]))
