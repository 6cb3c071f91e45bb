"""Fits, estimators, prediction, summaries, plots and studies."""
