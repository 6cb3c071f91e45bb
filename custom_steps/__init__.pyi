from .base.chain_step import ChainStep as ChainStep
from .base.parts import StepDeclined as StepDeclined
from .functional.step import HistogramGibbsStep as HistogramGibbsStep
from .functional.step import HistogramStep as HistogramStep
from .generic.binary_gibbs import BinaryGibbs as BinaryGibbs
from .generic.grid_gibbs import GridGibbs as GridGibbs
from .generic.stock import stock_steps as stock_steps
from .selection.step import ZellnerStep as ZellnerStep
