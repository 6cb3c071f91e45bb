"""The names in a formula, and the factors that they make."""

import ast
import re
import unicodedata
from collections.abc import Sequence

from bayesift.data.errors import DataError
from bayesift.data.source import suggestion
from bayesift.data.tables.expression import build, columns_of, function_name, literal
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.special_terms import grouping_terms

_WORD = r"(?:[\w.]|[^\x00-\x7f\s])+"
_PIECE = re.compile(
    rf"""`(?P<quoted>[^`]*)`|\bQ\(\s*(?P<mark>["'])(?P<called>.*?)(?P=mark)\s*\)"""
    rf"""|"[^"]*"|'[^']*'|%in%|(?P<word>{_WORD})(?P<used>\s*(?:\(|=(?!=)))?|\^"""
)
_PLACEHOLDER = re.compile(r"_c\d+_")


class Names:
    """Reads the columns of one table in pieces of a formula. Messages begin with ``subject``."""

    def __init__(self, columns: Sequence[str], subject: str = "The formula") -> None:
        self.subject = subject
        self.column = {f"_c{j}_": name for j, name in enumerate(dict.fromkeys(columns))}
        self.placeholder = {unicodedata.normalize("NFC", n): p for p, n in self.column.items()}
        self.placeholder.update({name: p for p, name in self.column.items()})

    def groupings(self, code: str) -> list[tuple[str, ...]]:
        """``a/b`` is the groupings a and a:b."""
        return [tuple(dict.fromkeys(map(self.resolve, names))) for names in grouping_terms(code)]

    def disguised(self, text: str) -> str:
        """The text with a plain identifier for each column, so that any name can stand anywhere."""
        return _PIECE.sub(self._disguise, text)

    def _disguise(self, match: re.Match[str]) -> str:
        if match[0] == "^":
            return "**"
        name = match["quoted"] if match["quoted"] is not None else match["called"]
        if name is not None:
            return f" {self._find(name) or self.resolve(name)} "
        if match["word"] and not match["used"] and not re.fullmatch(r"[\d.]+", match["word"]):
            return self._find(match["word"]) or match[0]
        return match[0]

    def _find(self, name: str) -> str | None:
        return self.placeholder.get(name) or self.placeholder.get(
            unicodedata.normalize("NFC", name)
        )

    def reveal(self, code: str) -> str:
        """Undo ``disguised``."""
        return _PLACEHOLDER.sub(lambda match: self.column.get(match[0], match[0]), code)

    def resolve(self, name: str) -> str:
        """The column that an identifier stands for."""
        if name not in self.column:
            name = self.reveal(name)
            raise DataError(
                f"{self.subject} names {name!r}, which is not a column of the data. "
                f"{suggestion(name, self.column.values())} "
                "A name with spaces or signs goes between backticks."
            )
        return self.column[name]

    def factor(self, code: str) -> Factor:
        """A column, a category or an expression."""
        if code in self.column:
            return Factor(self.column[code], {"column": self.column[code]})
        if re.fullmatch(_WORD, code):
            self.resolve(code)
        label = self.reveal(code)
        try:
            node = ast.parse(code, mode="eval").body
            if isinstance(node, ast.Call) and function_name(node.func) in ("C", "factor"):
                factor = self._categorical(label, node)
            else:
                factor = Factor(label, build(node, self.resolve))
            if not any(True for _ in columns_of(factor.expression)):
                raise ValueError("it uses no column")
        except DataError:
            raise
        except (ValueError, SyntaxError) as error:
            raise DataError(
                f"{self.subject} cannot use {label}: {self.reveal(str(error))}. "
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
            coding = self.reveal(ast.unparse(contrasts)).removeprefix("contr.").lower()
        if coding not in ("treatment", "sum"):
            raise ValueError("the contrasts are contr.treatment and contr.sum")
        return Factor(
            label, build(node.args[0], self.resolve), tuple(levels), reference, coding == "sum"
        )
