"""The parts of a formula that are no candidates: offsets, groupings, series, strata and space."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from bayesift.data.errors import DataError

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[][(){}+,|:/-]""")
_CALLS = ("offset", "ar", "strata", "space")
_SPECIAL = re.compile(rf"\||\b(?:{'|'.join(_CALLS)})\s*\(")


@dataclass
class Special:
    """The text inside each special term. ``time`` is the times, then their series."""

    offsets: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    strata: list[str] = field(default_factory=list)
    space: list[str] = field(default_factory=list)


def split_special(code: str, reveal: Callable[[str], str]) -> tuple[str, Special]:
    """Take the special terms out of the right side. ``reveal`` gives code as the user wrote it."""
    special = Special()
    if not _SPECIAL.search(code):
        return code, special
    plain = []
    for piece in _split(code, "+-"):
        body = piece.strip().lstrip("+-").strip()
        bar = _split(body[1:-1], "|") if _is_bracketed(body) else []
        offset, time, strata, space = (arguments_of(name, body) for name in _CALLS)
        if len(bar) < 2 and not (offset or time or strata or space):
            plain.append(piece)
        elif piece.lstrip().startswith("-"):
            raise DataError(f"{reveal(body)} cannot be subtracted. Add it, or leave it out.")
        elif offset:
            special.offsets.append(", ".join(offset))
        elif strata:
            special.strata += strata
        elif space:
            if special.space or len(set(space)) < len(space) or not all(space):
                raise DataError(
                    "A formula takes one space, with a column for each coordinate: space(x, y)."
                )
            special.space = space
        elif time:
            if special.time or len(time) > 2 or time[0].isdecimal():
                raise DataError(
                    "A formula takes one ar, with the column of times and, optionally, that of "
                    "their series: ar(year) or ar(year, site)."
                )
            special.time = [time[0], *(p.strip() for t in time[1:] for p in re.split("[:/]", t))]
        elif any(part != "|" for part in bar[1:-1]):
            raise DataError(
                f"{reveal(body)} has more than one bar. Write (1 | a) + (1 | b) for two groupings, "
                "or (1 | a/b) for b within a."
            )
        elif bar[0].strip() == "1":
            special.groups.append(bar[-1][1:])
        else:
            raise DataError(
                f"{reveal(body)} asks for random slopes, and a formula takes only random "
                f"intercepts, such as (1 |{reveal(bar[-1][1:])}). For slopes, write a PyMC model "
                "and put the selection in it with bayesift.models.add_zellner(..., offset=...)."
            )
    return "".join(plain).strip().removeprefix("+") or "1", special


def survival_arguments(code: str) -> dict[str, str] | None:
    """The ``stop`` and any ``start`` and ``event``, if ``code`` is a call of R's ``Surv``."""
    if not (arguments := arguments_of("Surv", code)):
        return None
    named = [re.fullmatch(r"(\w+)\s*=(?!=)\s*(.*)", text, re.DOTALL) for text in arguments]
    given = {match[1]: match[2] for match in named if match}
    places = ["time", "time2", "event"] if len(arguments) > 2 else ["time", "event"]
    unnamed = (text for text, match in zip(arguments, named, strict=True) if not match)
    given |= dict(zip((name for name in places if name not in given), unnamed, strict=False))
    if (
        given.keys() != set(places[: len(arguments)])
        or len(arguments) > 3
        or not all(given.values())
    ):
        raise DataError(
            "Write Surv(time, event), or Surv(start, stop, event) for rows that enter late. Only "
            "right censoring is supported."
        )
    roles = ["start", "stop", "event"][len(arguments) < 3 :]
    return {role: given[name] for role, name in zip(roles, places, strict=True) if name in given}


def grouping_terms(code: str) -> list[tuple[str, ...]]:
    """The names in each grouping. ``a/b`` is a and a:b, and ``factor(a)`` is a."""
    code = code.strip()
    for mark in "/:":
        *before, last = _split(code, mark)
        if before:
            left, right = grouping_terms("".join(before)), grouping_terms(last[1:])
            if mark == ":":
                return [first + second for first in left for second in right]
            return left + [sum(left, ()) + second for second in right]
    inner = re.sub(r"^(C|factor|as\.factor)\s*", "", code)
    return grouping_terms(inner[1:-1]) if _is_bracketed(inner) else [(code,)]


def arguments_of(function: str, code: str) -> list[str]:
    """The arguments, if the whole of ``code`` is a call of this function."""
    code = code.strip()
    rest = code.removeprefix(function).lstrip()
    if rest == code or not _is_bracketed(rest):
        return []
    return [part.removeprefix(",").strip() for part in _split(rest[1:-1], ",")]


def _is_bracketed(code: str) -> bool:
    """Whether the first bracket is closed by the last character."""
    depth = 0
    for token in _TOKEN.finditer(code if code.startswith("(") else ""):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0:
            return token.end() == len(code)
    return False


def _split(code: str, marks: str) -> list[str]:
    """Cut before each mark that is outside brackets and quotes."""
    depth, cuts = 0, [0]
    for token in _TOKEN.finditer(code):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 and token[0] in marks:
            cuts.append(token.start())
    return [code[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
