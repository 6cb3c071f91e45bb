"""Labels that are one group written in two ways, such as "001" and 1, or two forms of a day."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from typing import TypeAlias

import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.points import possible_dates

_DECIMAL = re.compile(r"[-+]?\d{1,15}(\.\d{0,15})?")

# A number is compared by its value, a time by its instant, and a day as the number 20230128.
Meaning: TypeAlias = Decimal | pd.Timestamp | str


def check_one_spelling(labels: Sequence[str], name: str) -> None:
    """Refuse distinct labels that are the same day or the same whole number."""
    meanings = _meanings(labels)
    for meaning, alike in _by_meaning(labels, meanings).items():
        for first, second in combinations(alike if _is_sure(meaning) else (), 2):
            if not _are_swapped(meanings[first], meanings[second]):
                raise DataError(
                    f"The groups of {name!r} include {first!r} and {second!r}, which look like "
                    "one group spelt in two ways. Spell them alike or, if they differ, rename one."
                )


def respelt(labels: Sequence[str], fitted: Sequence[str], name: str) -> list[str]:
    """The labels of new rows, each as the fit spells it if it is the same day or whole number.

    Another near match, such as "Oak" for "oak" or 1.1 for "1.10", is refused: it may be a new
    group. It is taken for one if the fit itself tells such labels apart.
    """
    if not (unseen := sorted(set(labels).difference(fitted))):
        return list(labels)
    meanings = _meanings([*fitted, *unseen])
    known, spelling = _by_meaning(fitted, meanings), {}
    told_apart = any(len(alike) > 1 and not _is_sure(key) for key, alike in known.items())
    for label in unseen:
        own = meanings[label]
        near = [match for meaning in own for match in known.get(meaning, ())]
        near = [match for match in near if not _are_swapped(own, meanings[match])]
        sure = _is_sure(own[0])
        if sure and len(set(near)) == 1 and meanings[near[0]] == own:
            spelling[label] = near[0]
        elif near and (sure or not told_apart):
            raise DataError(
                f"The new rows have the group {label!r} of {name!r}, which may be the fit's "
                f"{near[0]!r}. Spell it as the fit does or, if it is a new group, rename it."
            )
    return [spelling.get(label, label) for label in labels]


def _meanings(labels: Sequence[str]) -> dict[str, list[Meaning]]:
    """What each label stands for. A date such as 01/02/2023 may stand for two days."""
    dates = possible_dates(labels)
    meanings: dict[str, list[Meaning]] = {}
    for label in labels:
        if label in dates:
            meanings[label] = [
                Decimal(f"{date:%Y%m%d}") if date == date.normalize() else date
                for date in dates[label]
            ]
        elif _DECIMAL.fullmatch(label):
            meanings[label] = [Decimal(label)]
        else:
            meanings[label] = [" ".join(label.casefold().split())]
    return meanings


def _by_meaning(
    labels: Sequence[str], meanings: Mapping[str, list[Meaning]]
) -> dict[Meaning, list[str]]:
    alike = defaultdict(list)
    for label in labels:
        for meaning in meanings[label]:
            alike[meaning].append(label)
    return alike


def _are_swapped(first: list[Meaning], second: list[Meaning]) -> bool:
    """Whether two dates are a pair like 01/02/2023 and 02/01/2023, distinct under any reading."""
    return len(first) == 2 and first == second[::-1]


def _is_sure(meaning: Meaning) -> bool:
    """Whether two labels with this meaning must be one group. The plots 1.1 and 1.10 are not."""
    return isinstance(meaning, pd.Timestamp) or (isinstance(meaning, Decimal) and meaning % 1 == 0)
