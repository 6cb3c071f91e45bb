"""The one error that bad input raises."""


class DataError(ValueError):
    """Input that cannot be analysed. The message names the column or argument, and the way out."""
