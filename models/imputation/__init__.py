"""The model of the predictors themselves, from which their missing cells are drawn."""
