"""A formula read as one of the models of a design."""

from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.data.tables.design import Design, spelling
from bayesift.data.tables.formula import parse_formula


def terms_of(design: Design, text: str, rows: Rows | None = None) -> list[str]:
    """The terms that a formula such as ``"y ~ a * b"`` names, as the design spells them.

    The response may be left out, ``"y ~ 1"`` has no terms, and a dot is every plain column among
    the terms. A grouping, an ``ar`` or an offset may be repeated if ``rows`` has it, since all the
    models share those.
    """
    rows = rows or Rows()
    head, tilde, right = text.partition("~")
    stated = str(rows.recipe.get("formula", "")).partition("~")[0]
    if not tilde:
        right = head
    elif head.strip() and spelling(head) not in (spelling(design.response), spelling(stated)):
        raise DataError(
            f"The model {text!r} has another response than the fit, {design.response!r}. "
            "The models compared must share one."
        )
    columns = list(dict.fromkeys([*design.inputs, *rows.columns]))
    response = "y" * (1 + max(map(len, columns)))
    reserved = set(columns).difference(design.terms)
    formula = parse_formula(f"{response} ~ {right}", [response, *columns], reserved)
    offsets = [role[2] for role in rows.roles if role[0] == "offset"]
    if (
        not {":".join(names) for names in formula.groups} <= {g.name for g in rows.groups}
        or (formula.time and formula.time[0] != (rows.time and rows.time.name))
        or (formula.offset and formula.offset.expression not in offsets)
    ):
        raise DataError(
            f"The model {text!r} has a grouping, an ar or an offset that the fit lacks. All the "
            "models share those: put it in the main formula."
        )
    names = [":".join(formula.factors[i].label for i in term) for term in formula.terms]
    return [design.terms[design.term_index(name, "models")] for name in names]
