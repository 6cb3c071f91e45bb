from .functional.declaration import add_histogram as add_histogram
from .functional.declaration import histogram as histogram
from .selection.declaration import add_zellner as add_zellner
from .selection.declaration import zellner as zellner
