"""The error that bad input raises, and the warning about groups that a fit has not seen."""


class DataError(ValueError):
    """Input that cannot be analysed. The message names the column or argument, and the way out."""


class MissingValuesError(DataError):
    """Values are missing. The message ends in ``WAY_OUT``, which a caller may improve on."""

    WAY_OUT = "Fill them in, or remove those rows."


class NewGroupWarning(UserWarning):
    """Some rows to be predicted are of groups that the fit has not seen."""
