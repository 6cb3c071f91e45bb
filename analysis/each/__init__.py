"""Many responses on one table of predictors."""
