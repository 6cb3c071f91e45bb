"""The one error that bad input raises, and the warning about groups that a fit has not seen."""


class DataError(ValueError):
    """Input that cannot be analysed. The message names the column or argument, and the way out."""


class NewGroupWarning(UserWarning):
    """Some rows to be predicted are of groups that the fit has not seen."""
