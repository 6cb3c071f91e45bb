"""The types of the data that a functional regression takes."""

from collections.abc import Hashable, Mapping

import pandas as pd
from numpy.typing import ArrayLike

from bayesift.data.curves.grid import Curves
from bayesift.data.curves.records import Recorded

OneCurve = ArrayLike | pd.DataFrame | Recorded | Curves
#: A row for each curve, or curves as they were recorded; or several kinds of curve by name.
CurveData = OneCurve | Mapping[str, OneCurve]
TableData = ArrayLike | pd.DataFrame | Mapping[str, ArrayLike]
#: A value for each row, one for all, or the name of a column.
RowData = TableData | Hashable
