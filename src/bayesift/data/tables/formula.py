"""From the text of a formula to its terms.

formulaic parses. Its syntax tree is expanded here, where the expansion can stop at a limit.
"""

import ast
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from bayesift.data.errors import DataError
from bayesift.data.source import suggestion
from bayesift.data.tables.expression import build, columns_of, function_name, literal
from bayesift.data.tables.factors import Factor

MAX_COLUMNS = 50_000
MAX_ORDER = 8

# A term is a product of factors, each named by its text with columns replaced by placeholders.
_Terms = dict[frozenset[str], tuple[str, ...]]

_WORD = r"(?:[\w.]|[^\x00-\x7f\s])+"
_PIECE = re.compile(
    rf"""`(?P<quoted>[^`]*)`|\bQ\(\s*(?P<mark>["'])(?P<called>.*?)(?P=mark)\s*\)"""
    rf"""|"[^"]*"|'[^']*'|%in%|(?P<word>{_WORD})(?P<used>\s*(?:\(|=(?!=)))?|\^"""
)
_PLACEHOLDER = re.compile(r"_c\d+_")
_SIGNED = re.compile(r"\s*([+-])\s*(_c\d+_|\.)\s*")
_INTERCEPT = "The intercept is in every model. Remove '- 1' or '+ 0' from the formula."


@dataclass(frozen=True)
class Formula:
    """The response, the distinct factors, and each term as indices into the factors."""

    response: Factor
    factors: list[Factor]
    terms: list[tuple[int, ...]]


def parse_formula(text: str, columns: Sequence[str], reserved: Iterable[str] = ()) -> Formula:
    """Parse ``response ~ terms``. A dot is every column but the response's and ``reserved``."""
    try:
        return _Parser(columns).parse(text, set(reserved))
    except RecursionError:
        raise DataError("The formula is nested too deeply. Write it as a sum of terms.") from None


def too_large(size: str) -> DataError:
    """The refusal of a formula past the limit."""
    return DataError(
        f"The formula expands to {size}, past the limit of {MAX_COLUMNS:,} columns. Lower the "
        "order of the interactions, or cross fewer variables: screen the main effects first."
    )


class _Parser:
    def __init__(self, columns: Sequence[str]) -> None:
        self.column = {f"_c{j}_": name for j, name in enumerate(dict.fromkeys(columns))}
        self.placeholder = {unicodedata.normalize("NFC", n): p for p, n in self.column.items()}
        self.placeholder.update({name: p for p, name in self.column.items()})
        # Columns that the data already hold are no expansion.
        self.limit = max(MAX_COLUMNS, len(columns))
        self.dot: _Terms = {}

    def parse(self, text: str, reserved: set[str]) -> Formula:
        head, tilde, tail = text.partition("~")
        if head.strip() in self.placeholder:
            left, right = self.placeholder[head.strip()], _PIECE.sub(self._disguise, tail)
        else:
            left, tilde, right = _PIECE.sub(self._disguise, text).partition("~")
        if not (tilde and left.strip() and right.strip()):
            raise DataError(
                f"The formula {text!r} must have the form 'response ~ terms', such as 'y ~ .'."
            )
        responses = list(self._side(left).values())
        if [len(term) for term in responses] != [1]:
            raise DataError(
                "The left of the formula must be one response. Put arithmetic inside I(...), and "
                "a name with spaces or signs between backticks."
            )
        response = self._factor(responses[0][0])
        reserved |= set(columns_of(response.expression))
        self.dot = {frozenset([p]): (p,) for p, n in self.column.items() if n not in reserved}
        terms = sorted(filter(None, self._side(right).values()), key=len)
        number = {code: i for i, code in enumerate(dict.fromkeys(chain.from_iterable(terms)))}
        return Formula(
            response,
            [self._factor(code) for code in number],
            [tuple(number[code] for code in term) for term in terms],
        )

    def _disguise(self, match: re.Match[str]) -> str:
        """Swap column names for plain identifiers, so that any name can stand anywhere."""
        if match[0] == "^":
            return "**"
        name = match["quoted"] if match["quoted"] is not None else match["called"]
        if name is not None:
            return f" {self._find(name) or self._resolve(name)} "
        if match["word"] and not match["used"] and not re.fullmatch(r"[\d.]+", match["word"]):
            return self._find(match["word"]) or match[0]
        return match[0]

    def _find(self, name: str) -> str | None:
        return self.placeholder.get(name) or self.placeholder.get(
            unicodedata.normalize("NFC", name)
        )

    def _reveal(self, code: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self.column.get(match[0], match[0]), code)

    def _resolve(self, name: str) -> str:
        if name not in self.column:
            raise DataError(
                f"The formula names {name!r}, which is not a column of the data. "
                f"{suggestion(name, self.column.values())} "
                "A name with spaces or signs goes between backticks."
            )
        return self.column[name]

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
            reason = self._reveal(str(getattr(error, "msg", error)).splitlines()[0])
            raise DataError(
                f"The formula cannot be read at {self._reveal(code.strip())[:200]!r}: "
                f"{reason.rstrip('.')}. A name with spaces or signs goes between backticks."
            ) from None
        return self._expand(tree)

    def _single(self, code: str) -> _Terms:
        if code == ".":
            return dict(self.dot)
        return {frozenset(): ()} if code == "1" else {frozenset([code]): (code,)}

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
        if symbol == ":":
            return self._product(left, right)
        if symbol == "in":
            return self._combine("/", right, left)
        if symbol == "-":
            if frozenset() in right:
                raise DataError(_INTERCEPT)
            for key in right:
                left.pop(key, None)
            return left
        if symbol == "*":
            right = right | self._product(left, right)
        elif symbol == "/":
            outer = tuple(dict.fromkeys(chain.from_iterable(left.values())))
            right = self._product({frozenset(outer): outer}, right)
        elif symbol != "+":
            raise DataError(
                f"The formula cannot use {symbol!r} there. Join terms with + - : * / or **. "
                "For random effects, see bayesift.models.add_zellner."
            )
        for key, term in right.items():
            left.setdefault(key, term)
        if len(left) > self.limit:
            raise too_large(f"more than {self.limit:,} terms")
        return left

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
            name = self._reveal(":".join(*base.values()))
            raise DataError(
                f"In a formula, {name}**{exponent} crosses {name} with itself and adds nothing. "
                f"For the power, write I({name}**{exponent})."
            )
        terms = base
        for _ in range(min(int(exponent) - 1, MAX_ORDER)):
            terms = terms | self._product(terms, base)
        return terms

    def _factor(self, code: str) -> Factor:
        if code in self.column:
            return Factor(self.column[code], {"column": self.column[code]})
        if re.fullmatch(_WORD, code):
            self._resolve(code)
        label = self._reveal(code)
        try:
            node = ast.parse(code, mode="eval").body
            if isinstance(node, ast.Call) and function_name(node.func) in ("C", "factor"):
                factor = self._categorical(label, node)
            else:
                factor = Factor(label, build(node, self._resolve))
            if not any(True for _ in columns_of(factor.expression)):
                raise ValueError("it uses no column")
        except DataError:
            raise
        except (ValueError, SyntaxError) as error:
            raise DataError(
                f"The formula cannot use {label}: {self._reveal(str(error))}. "
                "Anything else can be computed as a column of the data first."
            ) from None
        return factor

    def _categorical(self, label: str, node: ast.Call) -> Factor:
        if not 1 <= len(node.args) <= 2:
            raise ValueError("C takes a column and, optionally, its contrasts")
        options = {str(keyword.arg): keyword.value for keyword in node.keywords}
        contrasts = node.args[1] if len(node.args) == 2 else options.pop("contrasts", None)
        reference = literal(options.pop("reference")) if "reference" in options else None
        levels = literal(options.pop("levels")) if "levels" in options else []
        if options or not isinstance(levels, list):
            raise ValueError("the options of C are contrasts, reference and a list of levels")
        coding = "treatment"
        if isinstance(contrasts, ast.Call):
            for value in [*contrasts.args, *(keyword.value for keyword in contrasts.keywords)]:
                reference = literal(value)
            contrasts = contrasts.func
        if contrasts is not None:
            coding = self._reveal(ast.unparse(contrasts)).removeprefix("contr.").lower()
        if coding not in ("treatment", "sum"):
            raise ValueError("the contrasts are contr.treatment and contr.sum")
        return Factor(
            label, build(node.args[0], self._resolve), tuple(levels), reference, coding == "sum"
        )
