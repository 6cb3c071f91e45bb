from .binary_gibbs import BinaryGibbs as BinaryGibbs
from .functional_step import HistogramGibbsStep as HistogramGibbsStep
from .functional_step import HistogramStep as HistogramStep
from .grid_gibbs import GridGibbs as GridGibbs
from .selection_step import ZellnerStep as ZellnerStep
