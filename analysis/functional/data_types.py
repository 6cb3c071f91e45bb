"""The types of the data that a functional regression takes."""

from collections.abc import Hashable, Mapping
from typing import TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.curves.grid import Curves
from bayesift.data.curves.resampling import Recorded

OneCurve: TypeAlias = ArrayLike | pd.DataFrame | Recorded | Curves
#: A row for each curve, or curves as they were recorded; or several kinds of curve by name.
CurveData: TypeAlias = OneCurve | Mapping[str, OneCurve]
TableData: TypeAlias = ArrayLike | pd.DataFrame | Mapping[str, ArrayLike]
#: A value for each row, one for all, or the name of a column.
RowData: TypeAlias = TableData | Hashable
