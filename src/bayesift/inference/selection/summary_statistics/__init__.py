"""A selection from each column's own regression and the columns' correlations, with no rows."""
