"""From the text of a formula to its terms.

formulaic parses, and supplies the transforms. The expansion of its syntax tree and the building of
the columns are ours, for three reasons: on 4,000 columns they are 32 times as fast as formulaic's,
the expansion can stop at a limit, and a saved design is data, so loading it evaluates no code.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from bayesift.data.errors import DataError
from bayesift.data.source import suggestion
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.formula_names import Names
from bayesift.data.tables.special_terms import arguments_of, split_special, survival_arguments

MAX_COLUMNS = 50_000
MAX_ORDER = 8

# A term is a product of factors, each named by its text with columns replaced by placeholders.
_Terms = dict[frozenset[str], tuple[str, ...]]

_SIGNED = re.compile(r"\s*([+-])\s*(_c\d+_|\.)\s*")
_SMOOTH_DOT = "s(_dot_)"
_INTERCEPT = "The intercept is in every model. Remove '- 1' or '+ 0' from the formula."


@dataclass(frozen=True)
class Formula:
    """The response, the distinct factors, and each term as indices into the factors.

    ``groups`` has the columns of each grouping. ``time`` has that of the times, then those of
    their series. ``dotted`` says whether the terms came from a dot, and ``subtracted`` has the
    columns that a minus took out. ``event`` and ``entry`` are from ``Surv``, and ``strata`` has the
    columns whose combinations are the strata. ``space`` has those of the coordinates.
    """

    response: Factor
    factors: list[Factor]
    terms: list[tuple[int, ...]]
    trials: Factor | None = None
    offset: Factor | None = None
    groups: list[tuple[str, ...]] = field(default_factory=list)
    time: tuple[str, ...] = ()
    dotted: bool = True
    subtracted: tuple[str, ...] = ()
    event: Factor | None = None
    entry: Factor | None = None
    strata: tuple[str, ...] = ()
    space: tuple[str, ...] = ()


def parse_formula(
    text: str,
    columns: Sequence[str],
    reserved: Iterable[str] = (),
    is_numeric: Callable[[str], bool] = lambda name: True,
    can_bend: Callable[[str], bool] = lambda name: True,
) -> Formula:
    """Parse ``response ~ terms``.

    A dot is every column but ``reserved`` and those of the response, the offset, the groupings,
    the strata, the series and the coordinates. The times of ``ar`` are in it if they are numbers.
    ``s(.)`` is a dot with a bend for each column that ``can_bend``.
    """
    try:
        return _Parser(columns, is_numeric, can_bend).parse(text, set(reserved))
    except RecursionError:
        raise DataError("The formula is nested too deeply. Write it as a sum of terms.") from None


def parse_expression(text: str, columns: Sequence[str], argument: str) -> Factor:
    """Parse an argument that is a column or arithmetic on columns, such as ``log(area)``."""
    if text in columns:
        return Factor(text, {"column": text})
    parser = Names(columns, argument)
    return parser.factor(parser.disguised(text).strip())


def parse_grouping(text: str, columns: Sequence[str]) -> list[tuple[str, ...]]:
    """Parse ``site``, ``site:plot`` or ``site/plot`` into the columns of each grouping."""
    if text in columns:
        return [(text,)]
    parser = Names(columns, "groups")
    return parser.groupings(parser.disguised(text))


def too_large(size: str) -> DataError:
    """The refusal of a formula past the limit."""
    return DataError(
        f"The formula expands to {size}, past the limit of {MAX_COLUMNS:,} columns. Lower the "
        "order of the interactions, or cross fewer variables: screen the main effects first."
    )


class _Parser(Names):
    def __init__(
        self,
        columns: Sequence[str],
        is_numeric: Callable[[str], bool],
        can_bend: Callable[[str], bool],
    ) -> None:
        super().__init__(columns)
        self.is_numeric, self.can_bend = is_numeric, can_bend
        #: For the code of each s(x), that of x.
        self.straight: dict[str, str] = {}
        # Columns that the data already hold are no expansion.
        self.limit = max(MAX_COLUMNS, len(columns))
        self.dot: _Terms = {}
        self.dotted = False
        # What a minus may name though it is not among the terms: it is out already.
        self.removed: set[frozenset[str]] = set()
        self.subtracted: set[tuple[str, ...]] = set()

    def parse(self, text: str, reserved: set[str]) -> Formula:
        head, tilde, tail = text.partition("~")
        if head.strip() in self.placeholder:
            left, right = self.placeholder[head.strip()], self.disguised(tail)
        else:
            left, tilde, right = self.disguised(text).partition("~")
        if not (tilde and left.strip() and right.strip()):
            raise DataError(
                f"The formula {text!r} must have the form 'response ~ terms', such as 'y ~ .'."
            )
        response, roles = self._response(left)
        plain, special = split_special(right, self.reveal)
        offset = self._sum([self.factor(code) for code in special.offsets])
        groups = [columns for code in special.groups for columns in self.groupings(code)]
        time = tuple(self.resolve(code) for code in special.time)
        strata = [name for code in special.strata for name in self.groupings(code)[-1]]
        space = tuple(map(self.resolve, special.space))
        for factor in filter(None, (response, offset, *roles.values())):
            reserved |= set(columns_of(factor.expression))
        reserved |= {*chain.from_iterable(groups), *time[1:], *strata, *space}
        reserved |= {name for name in time[:1] if not self.is_numeric(name)}
        self.dot = {frozenset([p]): (p,) for p, n in self.column.items() if n not in reserved}
        self.removed = {frozenset([p]) for p, n in self.column.items() if n in reserved}
        # formulaic reads what is inside a call as Python, where a dot is no name.
        expanded = self._side(re.sub(r"\bs\(\s*\.\s*\)", _SMOOTH_DOT, plain)).values()
        terms = sorted(filter(None, map(self._without_implied, expanded)), key=len)
        number = {code: i for i, code in enumerate(dict.fromkeys(chain.from_iterable(terms)))}
        factors = [self.factor(code) for code in number]
        numbered = [tuple(number[code] for code in term) for term in terms]
        subtracted = tuple(n for p, n in self.column.items() if (p,) in self.subtracted)
        return Formula(
            response,
            factors,
            numbered,
            roles.get("trials"),
            offset,
            groups,
            time,
            self.dotted,
            subtracted,
            roles.get("event"),
            roles.get("start"),
            tuple(dict.fromkeys(strata)),
            space,
        )

    def _response(self, code: str) -> tuple[Factor, dict[str, Factor | None]]:
        """The response, and what ``cbind(successes, failures)`` or ``Surv(...)`` adds to it."""
        if counts := arguments_of("cbind", code):
            if len(counts) != 2:
                raise DataError("cbind takes two counts: cbind(successes, failures) ~ terms.")
            both = [self.factor(count) for count in counts]
            return both[0], {"trials": self._sum(both)}
        if follow_up := survival_arguments(code):
            roles = {role: self.factor(text) for role, text in follow_up.items()}
            return roles.pop("stop"), {"event": Factor("event", {"value": 1.0}), **roles}
        responses = list(self._side(code).values())
        if [len(term) for term in responses] != [1]:
            raise DataError(
                "The left of the formula must be one response. Put arithmetic inside I(...), and "
                "a name with spaces or signs between backticks."
            )
        response = self.factor(responses[0][0])
        # C(y, levels=...) only orders the classes, so the response is still called y.
        return replace(response, label=response.expression.get("column", response.label)), {}

    @staticmethod
    def _sum(factors: Sequence[Factor]) -> Factor | None:
        total = factors[0] if factors else None
        for factor in factors[1:]:
            assert total is not None
            tree = {"call": "Add", "args": [total.expression, factor.expression]}
            total = Factor(f"{total.label} + {factor.label}", tree)
        return total

    def _side(self, code: str) -> _Terms:
        if not _SIGNED.sub("", f"+{code}"):
            # A plain sum needs no parser, whose import would be most of a small fit's time.
            terms: _Terms = {}
            for sign, name in _SIGNED.findall(f"+{code}"):
                self._combine(sign, terms, self._single(name))
            return terms
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        try:
            tree = DefaultFormulaParser(include_intercept=False).get_ast(code)
        except (FormulaicError, SyntaxError, ValueError) as error:
            reason = self.reveal(str(getattr(error, "msg", error)).splitlines()[0])
            raise DataError(
                f"The formula cannot be read at {self.reveal(code.strip())[:200]!r}: "
                f"{reason.rstrip('.')}. A name with spaces or signs goes between backticks."
            ) from None
        return self._expand(tree)

    def _single(self, code: str) -> _Terms:
        if code == ".":
            self.dotted = True
            return dict(self.dot)
        if code == "0":
            raise DataError(_INTERCEPT)
        if code == _SMOOTH_DOT:
            terms: _Terms = {}
            for (name,) in self._single(".").values():
                terms |= self._single(f"s({name})" if self.can_bend(self.column[name]) else name)
            return terms
        if len(inner := arguments_of("s", code)) == 1:
            # The bend's key holds x, so that x:s(x) is s(x), and x is among its parents.
            self.straight[code] = line = inner[0]
            return {frozenset([line]): (line,), frozenset([line, code]): (code,)}
        return {frozenset(): ()} if code == "1" else {frozenset([code]): (code,)}

    def _without_implied(self, term: tuple[str, ...]) -> tuple[str, ...]:
        implied = {self.straight.get(code) for code in term}
        return tuple(code for code in term if code not in implied)

    def _expand(self, node: Any) -> _Terms:
        # A long sum leans left: walking that edge in a loop keeps the recursion shallow.
        pending = []
        while len(getattr(node, "args", ())) == 2:
            pending.append((node.operator.symbol, node.args[1]))
            node = node.args[0]
        if not hasattr(node, "args"):
            terms = self._single(node.token)
        elif not node.args:
            terms = self._single(".")
        else:
            terms = self._combine(node.operator.symbol, {}, self._expand(node.args[0]))
        for symbol, right in reversed(pending):
            if symbol == "**":
                terms = self._power(terms, getattr(right, "token", ""))
            else:
                terms = self._combine(symbol, terms, self._expand(right))
        return terms

    def _combine(self, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        """Apply an operator, reusing ``left`` for the result."""
        if symbol in (":", "*", "/"):
            self._check_not_squared(left, right)
        if symbol == ":":
            return self._product(left, right)
        if symbol == "in":
            return self._combine("/", right, left)
        if symbol == "-":
            if frozenset() in right:
                raise DataError(_INTERCEPT)
            # Taking out s(x) leaves the straight line, and taking out x leaves neither.
            bent = {key - {c} for key in right for c in key if c in self.straight}
            for key, term in right.items():
                if key in bent:
                    continue
                if left.pop(key, None) is None and key not in self.removed:
                    raise self._not_there(term, left)
                for code, line in self.straight.items():
                    if line in key:
                        left.pop(key | {code}, None)
                self.removed.add(key)
                self.subtracted.add(term)
            return left
        if symbol == "*":
            right = right | self._product(left, right)
        elif symbol == "/":
            outer = tuple(dict.fromkeys(chain.from_iterable(left.values())))
            right = self._product({frozenset(outer): outer}, right)
        elif symbol != "+":
            raise DataError(
                f"The formula cannot use {symbol!r} there. Join terms with + - : * / or **. "
                "A grouping is a term of its own, in brackets: y ~ x + (1 | site)."
            )
        for key, term in right.items():
            left.setdefault(key, term)
        if len(left) > self.limit:
            raise too_large(f"more than {self.limit:,} terms")
        return left

    def _not_there(self, term: tuple[str, ...], terms: _Terms) -> DataError:
        name = self.reveal(":".join(term))
        known = [self.reveal(":".join(other)) for other in terms.values() if other]
        return DataError(
            f"The formula removes {name!r}, which is not among the terms before it. "
            f"{suggestion(name, known) if known else 'Leave it out.'} A name with spaces or signs "
            "goes between backticks, and arithmetic inside I(...)."
        )

    def _check_not_squared(self, left: _Terms, right: _Terms) -> None:
        """Refuse a product that names a number twice. In a product of sums that is no mistake."""
        for one, other in ((left, right), (right, left)):
            if len(one) != 1 or len(single := next(iter(one))) != 1:
                continue
            crossed = frozenset().union(*other)
            if single <= crossed and crossed in other:
                factor = self.factor(*single)
                column = factor.expression.get("column")
                if factor.levels is None and (column is None or self.is_numeric(column)):
                    raise DataError(
                        f"The formula crosses {factor.label} with itself, which adds nothing. "
                        f"For the square, write I({factor.label}**2)."
                    )

    def _product(self, left: _Terms, right: _Terms) -> _Terms:
        terms: _Terms = {}
        for first, factors in left.items():
            for second, others in right.items():
                if (key := first | second) in terms:
                    continue
                if len(key) > MAX_ORDER:
                    raise DataError(
                        f"The formula crosses more than {MAX_ORDER} variables in one term, which "
                        "is the limit. Lower the order, as in (a + b + c)**2."
                    )
                terms[key] = tuple(dict.fromkeys(factors + others))
                if len(terms) > self.limit:
                    raise too_large(f"more than {self.limit:,} terms")
        return terms

    def _power(self, base: _Terms, exponent: str) -> _Terms:
        if not exponent.isdecimal() or int(exponent) < 1:
            raise DataError("In a formula, ** takes a whole number from 1 up: (a + b + c)**2.")
        if len(base) == 1 and int(exponent) > 1:
            name = self.reveal(":".join(*base.values()))
            raise DataError(
                f"In a formula, {name}**{exponent} crosses {name} with itself and adds nothing. "
                f"For the power, write I({name}**{exponent})."
            )
        terms = base
        for _ in range(min(int(exponent) - 1, MAX_ORDER)):
            terms = terms | self._product(terms, base)
        return terms
