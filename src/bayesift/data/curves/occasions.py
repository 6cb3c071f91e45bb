"""When and where each row's curve ends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesift.data.calendars import YEAR, common_days

#: A pause of this many days in the observations of every year divides one season from the next.
PAUSE = 60


@dataclass(frozen=True, eq=False)
class Occasions:
    """Each row's last day, in days since 1970, and its site as text, which is "" if unknown."""

    days: np.ndarray
    sites: np.ndarray

    @classmethod
    def of(cls, dates: pd.DatetimeIndex, sites: pd.Series | None = None) -> "Occasions":
        labels = np.full(len(dates), "") if sites is None else sites.to_numpy(dtype=str)
        return cls(day_numbers(dates), labels)

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.days.astype("datetime64[D]"))

    @property
    def n_distinct(self) -> int:
        """How many pairs of a day and a site there are, and so how many different curves."""
        return len(set(zip(self.days.tolist(), self.sites.tolist(), strict=True)))

    def take(self, rows: np.ndarray) -> "Occasions":
        return replace(self, days=self.days[rows], sites=self.sites[rows])

    def to_dict(self) -> dict[str, list[object]]:
        return {"days": self.days.tolist(), "sites": self.sites.tolist()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, list[object]]) -> "Occasions":
        return cls(np.array(stored["days"], np.int64), np.array(stored["sites"], str))


def day_numbers(dates: pd.DatetimeIndex) -> np.ndarray:
    """Days since 1970."""
    return dates.to_numpy().astype("datetime64[D]").astype(np.int64)


def season_start(dates: pd.DatetimeIndex) -> int | None:
    """The day of the year in the middle of the longest pause, or None if there is no pause."""
    seen = np.unique(common_days(dates) % YEAR)
    pauses = np.diff(seen, append=seen[0] + YEAR)
    longest = pauses.argmax()
    return int(seen[longest] + pauses[longest] // 2) % YEAR if pauses[longest] >= PAUSE else None


def day_of_season(dates: pd.DatetimeIndex, start: int | None) -> np.ndarray:
    """Days since the last ``season_start``, or since 1 January if that is None."""
    return (common_days(dates) - (1 if start is None else start)) % YEAR
