from .binary_gibbs import BinaryGibbs as BinaryGibbs
from .chain_step import ChainStep as ChainStep
from .functional_step import HistogramGibbsStep as HistogramGibbsStep
from .functional_step import HistogramStep as HistogramStep
from .grid_gibbs import GridGibbs as GridGibbs
from .parts import StepDeclined as StepDeclined
from .selection_step import ZellnerStep as ZellnerStep
from .stock import stock_steps as stock_steps
