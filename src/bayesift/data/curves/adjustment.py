"""Columns for the site, the trend and the season, which weather shares with most responses.

They are in every model, so a window has to explain how the response departs from its site's usual
course by how the weather departs from its own.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag

from bayesift.data.arguments import Json
from bayesift.data.calendars import YEAR, common_days
from bayesift.data.curves.occasions import Occasions, day_of_season, season_start
from bayesift.data.least_squares import residuals

TERMS = ("site", "trend", "season")
TREND = "trend per year"
#: Up to this many sites get a column each. More are a grouping, with columns for their climate.
MAX_SITE_COLUMNS = 30
_MAX_CLIMATE_COLUMNS = 3
_DAYS_PER_KNOT, _CURVES_PER_KNOT = 45, 10
# A term must leave this many distinct curves to compare, beyond one for each column.
_SPARE_CURVES = 4
# A column is held by others if they leave less than this share of its spread. It is not far
# smaller because one date can be counted with or without leap days.
_HELD = 0.02


@dataclass(frozen=True, eq=False)
class Adjustment:
    """How the occasions of rows become columns.

    Attributes
    ----------
    asked, terms : tuple of str
        The terms that were asked for, and those that the columns or the covariates now hold.
    sites : tuple of str
    grouped : bool
        Whether the sites are a grouping, so that their columns describe only their climate.
    start : int or None
        The day of the year on which a season starts. None if the rows cover the whole year.
    knots : tuple of float
        Those of the season's cubic spline, in days from that start.
    last_day : int
        The latest day of the fit, from which the trend is measured.
    columns : tuple of str
    mixing : ndarray, shape (sites + knots + 1, columns)
        From the indicators of the sites, the spline's basis and the time, to the columns.
    """

    asked: tuple[str, ...]
    terms: tuple[str, ...]
    sites: tuple[str, ...]
    grouped: bool
    start: int | None
    knots: tuple[float, ...]
    last_day: int
    columns: tuple[str, ...]
    mixing: np.ndarray

    def matrix(self, occasions: Occasions) -> np.ndarray:
        """The columns, (rows, columns). An unseen site is the average of the known ones."""
        return np.hstack(list(self._bases(occasions).values())) @ self.mixing

    def basis(self, occasions: Occasions) -> np.ndarray:
        """Columns that span the terms, with what the covariates hold of them."""
        bases = self._bases(occasions)
        return np.hstack([bases[term] for term in self.terms])

    def latest(self, count: int) -> Occasions:
        """What is assumed of rows that have no occasion: the fit's last day, at a new site."""
        return Occasions(np.full(count, self.last_day), np.full(count, ""))

    def unseen(self, occasions: Occasions) -> np.ndarray:
        """Which rows are of a site that the columns have no effect for."""
        return ~np.isin(occasions.sites, self.sites) & self.mixing[: len(self.sites)].any()

    def site_effects(self, slopes: np.ndarray) -> np.ndarray:
        """Each site's effect, (site, draw), from the columns' coefficients, (column, draw)."""
        return self.mixing[: len(self.sites)] @ slopes

    def _bases(self, occasions: Occasions) -> dict[str, np.ndarray]:
        site = 1.0 * (occasions.sites[:, None] == np.array(self.sites))
        site[~site.any(axis=1)] = 1 / len(self.sites)
        values, day = np.eye(len(self.knots)), day_of_season(occasions.dates, self.start)
        if len(self.knots) == 1:
            season = np.ones((len(day), 1))
        elif self.start is None:
            closed = np.r_[self.knots, self.knots[0] + YEAR], np.r_[values, values[:1]]
            season = CubicSpline(*closed, bc_type="periodic")(day)
        else:
            spline = CubicSpline(self.knots, values, bc_type="natural")
            season = spline(day.clip(self.knots[0], self.knots[-1]))
        years = (common_days(occasions.dates) - common_days(self.latest(1).dates)) / YEAR
        return {"site": site, "season": season, "trend": years[:, None]}

    def to_dict(self) -> Json:
        return asdict(self) | {"mixing": self.mixing.tolist()}

    @classmethod
    def from_dict(cls, stored: Json) -> "Adjustment":
        fields: Json = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
        }
        fields["mixing"] = np.array(stored["mixing"], float)
        return cls(**fields)


def learn_adjustment(
    asked: Collection[str],
    occasions: Occasions,
    curves: Sequence[np.ndarray],
    scalars: np.ndarray,
    grouped: bool,
) -> Adjustment:
    """The columns of the terms that were `asked` for, less what the caller's `scalars` hold.

    A term that does not vary is left out, and so is one that would leave the curves nothing to
    explain, such as the site in a study of one spring.
    """
    sites, codes = np.unique(occasions.sites, return_inverse=True)
    start, distinct = season_start(occasions.dates), occasions.n_distinct
    knots = _knots(day_of_season(occasions.dates, start), start is None, distinct)
    last_day, own = int(occasions.days.max()), tuple(sites.tolist())
    found = Adjustment(tuple(asked), (), own, grouped, start, knots, last_day, (), np.empty(0))
    candidates = {
        "site": _climates(curves, codes) if grouped else np.eye(len(sites))[:, 1:],
        "season": np.eye(len(knots))[:, 1:],
        "trend": np.eye(1)[:, : int(np.ptp(occasions.days) >= YEAR)],
    }
    held, room = scalars, min(distinct, len(scalars) - scalars.shape[1]) - 1 - _SPARE_CURVES
    terms, names, blocks = [], [], []
    for term, basis in found._bases(occasions).items():
        whole = candidates[term]
        block = whole[:, :0]
        if term in asked and whole.size:
            novel = whole @ _not_held(basis @ whole, held)
            if (len(sites) - 1 if term == "site" else novel.shape[1]) <= room:
                block, room = novel, room - novel.shape[1]
                terms.append(term)
        labels = range(1, block.shape[1] + 1)
        if term == "site" and block.shape[1] == len(sites) - 1 and not grouped:
            names += [f"site[{site}]" for site in own[1:]]
        else:
            names += [TREND if term == "trend" else f"{term} {k}" for k in labels]
        held = np.c_[held, basis @ block]
        blocks.append(block)
    kept = tuple(term for term in TERMS if term in terms)
    return replace(found, terms=kept, columns=tuple(names), mixing=block_diag(*blocks))


def _knots(days: np.ndarray, circular: bool, n_curves: int) -> tuple[float, ...]:
    """About one in 45 days, and fewer if there are few curves."""
    seen = np.unique(days)
    count = min(3 + int(np.ptp(seen)) // _DAYS_PER_KNOT, 2 + n_curves // _CURVES_PER_KNOT)
    count = min(max(count, 3 * circular), len(seen))
    return tuple(np.quantile(seen, np.linspace(0, 1, count, endpoint=not circular)).tolist())


def _climates(curves: Sequence[np.ndarray], codes: np.ndarray) -> np.ndarray:
    """The leading principal components of the sites' mean curves, (site, component)."""
    shares = (codes == np.arange(codes.max() + 1)[:, None]) / np.bincount(codes)[:, None]
    means = np.hstack([shares @ values / (values.std(axis=0).max() or 1.0) for values in curves])
    scores = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0]
    return scores[:, : min(_MAX_CLIMATE_COLUMNS, (len(means) + 3) // 5)]


def _not_held(columns: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The combinations of `columns` that add to `held`: the identity if they all do.

    They are orthogonal to what the two share, so a covariate such as the site's altitude keeps the
    slope that it has across all sites.
    """
    basis, sizes, directions = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    varies = sizes > 1e-9 * sizes[0]
    _, left, turns = np.linalg.svd(residuals(basis[:, varies], held), full_matrices=False)
    if np.count_nonzero(left > _HELD) == columns.shape[1]:
        return np.eye(columns.shape[1])
    return (directions[varies].T / sizes[varies]) @ turns[left > _HELD].T * np.sqrt(len(columns))
