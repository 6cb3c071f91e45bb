from .functional_model import add_histogram as add_histogram
from .functional_model import histogram as histogram
from .selection_model import add_zellner as add_zellner
from .selection_model import zellner as zellner
