"""Drawing the missing predictors along with the posterior of either method."""
