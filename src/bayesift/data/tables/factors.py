"""The factors that terms are products of, and how categories are coded in columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.source import Source, check_not_numbers_as_text, listing, where
from bayesift.data.tables.expression import Reader, Tree, evaluate

# A block of columns is the row-wise product of factors, each given as (index, coding).
Block = tuple[tuple[int, str], ...]


@dataclass(frozen=True, eq=False)
class Factor:
    """A column or an expression: numeric when ``levels`` is None, categorical otherwise."""

    label: str
    expression: Tree
    levels: tuple[object, ...] | None = None
    reference: object = None
    sum_to_zero: bool = False

    @property
    def is_bend(self) -> bool:
        """Whether it is ``s(x)``."""
        return self.expression.get("call") == "s"

    @property
    def is_basis(self) -> bool:
        """Whether it is a spline or a polynomial."""
        return self.expression.get("call") in ("s", "bs", "cr", "cc", "poly")

    def numbers(self, source: Source) -> np.ndarray:
        """The finite values of a numeric factor, (n, k)."""
        return self._computed(source).reshape(len(source.index), -1).astype(np.float64, copy=False)

    def evaluated(self, column: Reader) -> np.ndarray:
        """The values of the expression, whether or not they are finite."""
        try:
            with np.errstate(all="ignore"):
                return np.asarray(evaluate(self.expression, column))
        except DataError:
            raise
        except (ValueError, TypeError, ArithmeticError) as error:
            raise DataError(f"{self.label} cannot be computed: {error}") from error

    def _computed(self, source: Source) -> np.ndarray:
        values = self.evaluated(source.column)
        undefined = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        if undefined.any():
            raise DataError(
                f"{self.label} is infinite or undefined in {where(source.index, undefined)}. "
                "Correct those values, remove the rows, or choose another transform."
            )
        return values

    def categories(self, source: Source) -> pd.Series:
        """The values as they are, in one column."""
        if "column" in self.expression:
            return source.column(self.expression["column"])
        values = self._computed(source)
        if values.ndim != 1:
            raise DataError(f"{self.label} must be a single column.")
        return pd.Series(values)

    def learn(self, source: Source, crossed: bool) -> "Factor":
        """Decide whether the factor is categorical, and find its levels.

        A boolean is a 0/1 column, unless it is ``crossed`` with another factor: then which of its
        values counts as zero would matter.
        """
        if self.levels is None:
            name = self.expression.get("column")
            if name is not None and not source.holds_numbers(name):
                check_not_numbers_as_text(source.column(name), f"Column {name!r}")
            elif not crossed or not self._is_boolean(source):
                return self
        values = self.categories(source)
        seen = values.unique()
        if len(seen) > 0.9 * len(values):
            raise DataError(
                f"{self.label!r} has {len(seen):,} levels in {len(values):,} rows, so it is an "
                "identifier and can explain nothing. Leave it out, or make it the index."
            )
        if isinstance(values.dtype, pd.CategoricalDtype):
            found = [_plain(level) for level in seen.sort_values()]
        else:
            found = sorted(map(_plain, seen), key=lambda level: (isinstance(level, str), level))
        present = set(found)
        levels = [level for level in self.levels if level in present] if self.levels else found
        if len(found) < 2:
            raise DataError(
                f"{self.label!r} is constant: its only level is {listing(found)}. Leave it out."
            )
        if set(levels) != present or self.reference not in [None, *levels]:
            raise DataError(
                f"The levels named in {self.label} do not match the data, which hold "
                f"{listing(found, 10)}. Name those."
            )
        # As in formulaic and R, sum contrasts leave out the last level, and others the first.
        omitted = levels[-1] if self.sum_to_zero else levels[0]
        reference = omitted if self.reference is None else self.reference
        return replace(self, levels=tuple(levels), reference=reference)

    def _is_boolean(self, source: Source) -> bool:
        if "column" in self.expression:
            return pd.api.types.infer_dtype(self.categories(source)) == "boolean"
        return self._computed(source).dtype == bool

    def codes(self, source: Source) -> np.ndarray:
        """The position of each row's level, (n,)."""
        assert self.levels is not None
        codes, seen = pd.factorize(self.categories(source))
        # A file of new rows may give as the number 1 what the fit knew as the text "1".
        known: dict[object, int] = {str(level): i for i, level in enumerate(self.levels)}
        known.update({level: i for i, level in enumerate(self.levels)})
        found = [known.get(level, known.get(str(level), -1)) for level in map(_plain, seen)]
        if -1 in found:
            unseen = [level for level, i in zip(seen, found, strict=True) if i < 0]
            raise DataError(
                f"{self.label!r} has a level that the fit has not seen: {listing(unseen)}. "
                f"Its levels are {listing(self.levels, 10)}. Recode or remove those rows."
            )
        return np.array(found, dtype=np.intp)[codes]

    def coded_levels(self, coding: str) -> list[int]:
        """The positions of the levels that get a column under this coding."""
        assert self.levels is not None
        omitted = -1 if coding == "full" else self.levels.index(self.reference)
        return [i for i in range(len(self.levels)) if i != omitted]

    def column_names(self, coding: str, values: np.ndarray) -> list[str]:
        """Name the columns as formulaic does: ``g[T.b]``, ``g[S.b]``, ``g[b]``, ``bs(x)[1]``."""
        if self.levels is None:
            width = values.shape[1]
            return [self.label] if width == 1 else [f"{self.label}[{j + 1}]" for j in range(width)]
        mark = {"full": "", "treatment": "T.", "sum": "S."}[coding]
        return [f"{self.label}[{mark}{self.levels[i]}]" for i in self.coded_levels(coding)]

    def columns(self, coding: str, values: np.ndarray) -> list[np.ndarray]:
        """The columns for ``values``, which ``numbers`` or ``codes`` gave."""
        if self.levels is None:
            return list(values.T)
        columns = [(values == i).view(np.int8) for i in self.coded_levels(coding)]
        if coding == "sum":
            omitted = (values == self.levels.index(self.reference)).view(np.int8)
            return [column - omitted for column in columns]
        return columns


def _plain(level: object) -> object:
    """A level as JSON can hold it."""
    if isinstance(level, np.number | np.bool_ | np.str_):
        return level.item()
    return level if isinstance(level, str | int | float) else str(level)


def find_parents(
    terms: Sequence[tuple[int, ...]], factors: Sequence[Factor]
) -> list[tuple[int, ...]]:
    """For each term, the terms whose factors are a proper subset of its own. s(x) implies x."""
    bends = {i: f.expression["args"] for i, f in enumerate(factors) if f.is_bend}
    number = {repr([f.expression]): i for i, f in enumerate(factors)} if bends else {}
    line = {i: number[repr(args)] for i, args in bends.items() if repr(args) in number}
    whole = [(*term, *(line[i] for i in term if i in line)) for term in terms]
    place = {frozenset(term): i for i, term in enumerate(whole)}
    return [
        tuple(sorted(place[key] for key in map(frozenset, _subsets(term)[:-1]) if key in place))
        if len(term) > 1
        else ()
        for term in whole
    ]


def _subsets(items: Sequence[int]) -> list[tuple[int, ...]]:
    return [part for size in range(len(items) + 1) for part in combinations(items, size)]


class Coder:
    """Chooses the columns of each term in turn, lower orders first.

    Crossing categories A and B spans the pieces 1, A, B and A·B, each a product of contrasts. A
    term takes the pieces that no earlier term took. Treatment contrasts span a space that depends
    on the reference level unless the other pieces are in the model too. So they are used only
    where heredity ensures that, and sum-to-zero contrasts, whose span is the same for every
    reference, elsewhere.
    """

    def __init__(self, factors: Sequence[Factor], heredity: str) -> None:
        self._factors = factors
        self._strong = heredity == "strong"
        self._owner: dict[frozenset[int], frozenset[int]] = {frozenset(): frozenset()}

    def blocks(self, term: tuple[int, ...]) -> tuple[Block, ...]:
        """The blocks of columns of the next term."""
        whole = frozenset(term)
        categories = [i for i in term if self._factors[i].levels is not None]
        numeric = whole.difference(categories)
        pieces: list[dict[int, str]] = []
        ensured = True
        for part in _subsets(categories):
            owner = self._owner.setdefault(numeric.union(part), whole)
            if owner == whole:
                pieces.append(dict.fromkeys(part, "contrast"))
            elif owner and not (self._strong and owner < whole):
                ensured = False
        # A piece with and without the contrasts of A is that piece with every level of A.
        for i in categories:
            for piece in [piece for piece in pieces if i not in piece]:
                if (partner := {**piece, i: "contrast"}) in pieces:
                    pieces.remove(partner)
                    piece[i] = "full"

        def coding(i: int, piece: dict[int, str]) -> str:
            if piece.get(i) != "contrast":
                return piece.get(i, "numeric")
            return "treatment" if ensured and not self._factors[i].sum_to_zero else "sum"

        return tuple(
            tuple((i, coding(i, piece)) for i in term if i in numeric or i in piece)
            for piece in pieces
        )
