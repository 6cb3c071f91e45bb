"""Models that the user names: by their terms, or by a formula."""

from collections.abc import Iterable, Mapping, Sequence

from bayesift.data.errors import DataError
from bayesift.data.tables.design import Design
from bayesift.data.tables.formula import parse_formula

#: A model: the names of its terms, one such name, or a formula.
Terms = str | Iterable[str]
Models = Iterable[Terms] | Mapping[str, Terms]


def term_numbers(design: Design, terms: Terms, argument: str) -> list[int]:
    """The positions among the design's terms, sorted."""
    if isinstance(terms, str) and terms not in design.terms:
        terms = _formula_terms(design, terms, argument)
    elif isinstance(terms, str) or not isinstance(terms, Iterable):
        terms = [terms]
    return sorted({design.term_index(name, argument) for name in terms})


def _formula_terms(design: Design, text: str, argument: str) -> list[str]:
    head, tilde, tail = text.partition("~")
    if not tilde:
        return [text]
    if _bare(head) not in ("", _bare(design.response)):
        raise DataError(
            f"{argument}: {text!r} has another response than the fit's, {design.response!r}. "
            "Models are compared on one response."
        )
    response = "_" * max(map(len, design.inputs)) + "y"
    formula = parse_formula(f"{response} ~ {tail}", [response, *design.inputs])
    return [":".join(formula.factors[i].label for i in term) for term in formula.terms]


def _bare(name: str) -> str:
    return "".join(name.replace("`", "").split())


def check_heredity(
    design: Design, parents: Sequence[Sequence[int]], terms: Sequence[int], argument: str
) -> None:
    for term in terms:
        if lacking := set(parents[term]).difference(terms):
            raise DataError(
                f"{argument}: {design.terms[term]!r} needs {design.terms[min(lacking)]!r} beside "
                "it. Add that term, or pass heredity='none'."
            )


def listed_models(
    design: Design, parents: Sequence[Sequence[int]], forced: list[int], models: Models, most: int
) -> list[tuple[int, ...]]:
    """Each model's terms besides the ``forced``, in the order given."""
    if isinstance(models, str) or not isinstance(models, Iterable):
        models = []
    chosen = []
    for model in models.values() if isinstance(models, Mapping) else models:
        terms = set(term_numbers(design, model, "models")).difference(forced)
        check_heredity(design, parents, [*terms, *forced], "models")
        if len(terms) > most:
            raise DataError(f"models: one has {len(terms)} terms, more than max_size. Raise that.")
        chosen.append(tuple(sorted(terms)))
    if not chosen:
        raise DataError(
            "models must be a list of models, such as [['a'], ['a', 'b']] or ['~ a', '~ a + b'], "
            "or a dict of them by name."
        )
    return chosen
