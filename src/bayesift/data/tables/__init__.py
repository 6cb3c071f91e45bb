"""Formulas and tables of predictors."""
