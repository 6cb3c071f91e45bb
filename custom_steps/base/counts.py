"""How many events a method can take before rounding matters."""

from bayesift.data.errors import DataError

#: The functional regression works from cross-products, which lose digits sooner.
MOST_FOR_SELECTION, MOST_FOR_CURVES = 1e15, 1e12


def check_total(total: float, most: float) -> None:
    """Refuse a response whose ``Family.n_events`` is more than ``most``."""
    if total > most:
        raise DataError(
            f"The response counts {total:.2g} events in all, and this family can take {most:.0e}: "
            "beyond that, rounding error is as large as the sampling error. Use "
            "family='negative-binomial', or fit the logarithms or logits with family='gaussian'."
        )
