"""Models that the user names: by their terms, or by a formula."""

from collections.abc import Iterable, Mapping, Sequence

from bayesift.data.errors import DataError
from bayesift.data.tables.building import terms_of
from bayesift.data.tables.design import Design
from bayesift.data.tables.table import Table

#: A model: the names of its terms, one such name, or a formula.
Terms = str | Iterable[str]
Models = Iterable[Terms] | Mapping[str, Terms]


def term_numbers(table: Table, terms: Terms, argument: str) -> list[int]:
    """The positions among the design's terms, sorted."""
    design = table.design
    if isinstance(terms, str) and "~" in terms and terms not in design.terms:
        terms = terms_of(design, terms, table.rows)
    elif isinstance(terms, str) or not isinstance(terms, Iterable):
        terms = [terms]
    return sorted({design.term_index(name, argument) for name in terms})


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
    table: Table, parents: Sequence[Sequence[int]], forced: list[int], models: Models, most: int
) -> list[tuple[int, ...]]:
    """Each model's terms besides the ``forced``, in the order given."""
    if isinstance(models, str) or not isinstance(models, Iterable):
        models = []
    chosen = []
    for model in models.values() if isinstance(models, Mapping) else models:
        terms = set(term_numbers(table, model, "models")).difference(forced)
        check_heredity(table.design, parents, [*terms, *forced], "models")
        if len(terms) > most:
            raise DataError(f"models: one has {len(terms)} terms, more than max_size. Raise that.")
        chosen.append(tuple(sorted(terms)))
    if not chosen:
        raise DataError(
            "models must be a list of models, such as [['a'], ['a', 'b']] or ['~ a', '~ a + b'], "
            "or a dict of them by name."
        )
    return chosen
